"""A status is never flattering."""

import numpy as np
import pytest

import lincls_jax as lc

pytestmark = pytest.mark.usefixtures("x64")
exam = lc.data.exam_scores()
Z, y = lc.data.FeatureMap.fit(exam.X, standardize=True)(exam.X), exam.y
logistic = lc.models.logistic.model
flag = (np.arange(100) < 8) * y * 1.0


def status(X, y, solver="newton", model=logistic, **options):
    objective = lc.objective(model, X, y)
    return str(lc.Status(int(lc.solve(objective, model.init(2, 2), solver, **options).status)))


@pytest.mark.parametrize("tol", [1e-2, 1e-10])
@pytest.mark.parametrize(
    ("X", "labels", "expected"),
    [
        (Z, y, "converged"),
        (Z, Z.sum(1) > 0, "separated"),
        (np.c_[Z[:, 0], flag], y, "separated"),
        (np.c_[Z[:, 0], 1 - flag], y, "separated"),
    ],
)
def test_a_small_gradient_on_separated_data_is_not_convergence(X, labels, expected, tol):
    assert status(X, labels * 1, tol=tol) == expected


def test_one_huge_step_that_saturates_every_row_is_not_convergence():
    X = np.c_[2.0 * y - 1, Z[:, 0]]
    assert status(X, y, "gradient_ascent", learning_rate=1e5) == "separated"


def test_tiny_units_do_not_pass_for_convergence():
    assert status(Z * 1e-12, y, "gradient_ascent", learning_rate=4.0) == "max_steps"


def test_duplicated_columns_are_singular():
    assert status(Z[:, [0, 0]], y, "gradient_ascent", learning_rate=2.0) == "singular"


def test_a_saddle_is_named():
    saddle = lc.FunctionObjective(lambda p: p[0] ** 2 - p[1] ** 2)
    found = lc.solve(saddle, np.array([0.0, 1.0]), "gradient_ascent", learning_rate=0.25)
    assert found.status == lc.Status.SADDLE


def test_the_perceptron_converges_only_on_separable_data():
    options = {"solver": "stochastic_ascent", "model": lc.models.perceptron.model}
    assert status(Z, (Z.sum(1) > 0) * 1, **options) == "converged"
    assert status(Z, y, **options) == "max_steps"


@pytest.mark.parametrize(
    ("X", "labels", "weight", "l2"),
    [
        (Z * [10, 1] + [2000, 0], y, np.ones(100), 0.0),
        (exam.X[::-1] / 20, y, np.where(y, 1e-5, 1), 0.0),
        (Z, Z.sum(1) > 0, np.ones(100), 1e-6),
    ],
    ids=["years", "rare events", "a slight penalty"],
)
def test_float32_raises_no_false_alarm_of_separation(X, labels, weight, l2):
    objective = lc.objective(logistic, X.astype("float32"), labels * 1, weight, l2)
    assert lc.solve(objective, logistic.init(2, 2)).status != lc.Status.SEPARATED


def test_labels_that_are_not_class_indices_are_refused():
    with pytest.raises(lc.InputError, match="class indices 0 and 1, not 2"):
        lc.objective(logistic, Z, y + 1)
