import warnings

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit
from sklearn import datasets, linear_model
from sklearn.model_selection import StratifiedKFold, cross_val_score

import lincls_jax as lc
from lincls_jax.fitting import certify

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(100, 4)), columns=list("abcd"))
y = (X.a + rng.logistic(size=100) > 0).to_numpy() * 1


def separable(X, y):
    """By one dense linear programme over all pairs of a row and a rival class."""
    A, eye = np.c_[np.ones(len(X)), X], np.eye(y.max() + 1)
    pairs = np.array(
        [np.kron(a, eye[own] - rival) for a, own in zip(A, y, strict=True) for rival in eye]
    )
    return linprog(-pairs.sum(0), -pairs, np.zeros(len(pairs)), bounds=(-1, 1)).fun < -1e-6


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_status_agrees_with_a_linear_programme_in_any_units(n_classes):
    seen = set()
    for seed in range(40):
        rng = np.random.default_rng(seed)
        n = rng.integers(10, 16) * n_classes
        cells = np.c_[rng.integers(-2, 3, size=(n, 2)), rng.random((n, 2)) < 0.25]
        y = np.r_[
            np.arange(n_classes),
            (cells @ rng.normal(size=(4, n_classes)) + rng.gumbel(size=(n, n_classes))).argmax(1)[
                n_classes:
            ],
        ]
        with warnings.catch_warnings(action="ignore"):
            status = (
                lc.LogisticRegression()
                .fit(np.add(cells, [0, 1e6, 0, -7]) * [1e-9, 0.1, 1e12, 1 / 3], y)
                .status_
            )
        assert status == ("separated" if separable(cells, y) else "converged"), seed
        seen.add(status)
    assert len(seen) == 2


@pytest.mark.parametrize(
    ("table", "labels", "message"),
    [
        (X, X.c > 0, r"by column 'c' \(complete"),
        (X, X.b + X.d > 0, r"by columns '[bd]' and '[bd]' \(complete"),
        (
            X.assign(b=y * (X.b > 1), d=(1 - y) * (X.d > 1)),
            y,
            r"by columns '[bd]' and '[bd]' \(quasi",
        ),
        (X.assign(c=X.c.round()), np.where(X.c.round() == 0, y, X.c > 0), r"by column 'c' \(quasi"),
        (X, np.where(X.d > 1, 2, y), r"by column 'd' \(quasi"),
    ],
)
def test_the_warning_names_just_the_columns_involved(table, labels, message):
    with pytest.warns(lc.SeparationWarning, match=message + ".*no estimate.*l2.*firth"):
        lc.LogisticRegression().fit(table, labels)


quiet = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::lincls_jax.DegenerateDataWarning"
)


@quiet
def test_a_separated_fit_is_the_optimum_under_the_stated_ridge():
    labels, weight, units = (X.a + X.b > 0) * 1, np.arange(100) % 3 + 1, [1, 1e6, 1e-6, 3]
    fitted = lc.LogisticRegression().fit(X * units, labels, weight)
    stated = float(str(fitted.summary()).split("a ridge of ")[1].split()[0])
    variance = np.cov(X.T, fweights=weight, ddof=0).diagonal()
    z = fitted.decision_function(X * units)
    residual = weight * np.where(labels, expit(-z), -expit(z))
    ridges = residual @ (X - X.mean()) / (variance * fitted.coef_[0] * units)
    assert_allclose(ridges, ridges.iloc[0], rtol=1e-6)
    assert_allclose(ridges, stated, rtol=5e-3)  # It is printed to three digits.


def log_loss(estimator, X, y):
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return -cross_val_score(estimator, X, y, scoring="neg_log_loss", cv=folds).mean()


@quiet
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_held_out_rows_of_a_separable_set_are_predicted_as_well_as_by_scikit_learn(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X, y = (X[y < 4], y[y < 4]) if name == "digits" else (X, y)
    assert log_loss(lc.LogisticRegression(), X, y) <= log_loss(
        linear_model.LogisticRegression(), X, y
    )


@quiet
@pytest.mark.parametrize(("n_words", "route"), [(300, "newton"), (1200, "hessian_free")])
def test_word_counts_are_predicted_within_a_tenth_of_scikit_learn(n_words, route):
    rng = np.random.default_rng(0)
    topics = rng.lognormal(0, 0.4, (2, n_words)) / np.arange(1, n_words + 1)
    y = np.arange(500) % 2
    counts = rng.multinomial(50, (topics / topics.sum(1, keepdims=True))[y])
    fits = [lc.LogisticRegression().fit(kind(counts), y) for kind in (np.array, sparse.csr_array)]
    assert [(fit.status_, fit.route_) for fit in fits] == [("separated", route)] * 2
    assert_allclose(fits[0].predict_proba(counts), fits[1].predict_proba(counts), atol=1e-4)
    words = sparse.csr_array(counts)
    assert log_loss(fits[1], words, y) < 1.1 * log_loss(linear_model.LogisticRegression(), words, y)


CLOGLOG = lc.Model.linear(lambda z, y: jnp.where(y, jnp.log(-jnp.expm1(-jnp.exp(z))), -jnp.exp(z)))


@quiet
@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("model", "n_classes"), [("logistic", 2), ("logistic", 3), ("probit", 2), (CLOGLOG, 2)]
)
def test_a_rare_level_leaves_the_other_coefficients_their_errors(model, n_classes, kind):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(4000, 2))
    y = (X[:, :1] * np.arange(n_classes) + rng.gumbel(size=(4000, n_classes))).argmax(1)
    rare, y[:2] = np.arange(4000) < 2, 0
    fitted = lc.LikelihoodClassifier(model).fit(kind(np.c_[X, rare]), y)
    table, rest = (
        fitted.summary().table,
        lc.LikelihoodClassifier(model).fit(X[2:], y[2:]).summary().table,
    )
    blank = np.array([np.ravel(name)[-1] == "x2" for name in table.index])
    assert fitted.status_ == "separated" and table[blank].isna().all(axis=None)
    assert_allclose(table[~blank]["std err"], rest["std err"], rtol=2e-3)  # 2 rows in 4,000.
    assert (abs(table[~blank]["coef"] - rest["coef"]) < 0.05 * rest["std err"]).all()
    # Two rows are evidence, but no proof.
    plain, marked = fitted.predict_proba([[0, 0, 0], [0, 0, 1]])[:, 0]
    assert plain < marked < 0.95


@quiet
def test_a_rare_reference_level_takes_the_intercept_and_the_other_levels_with_it():
    shop = np.where(np.arange(100) < 3, "a", np.where(X.c > 0, "b", "c"))
    table = (
        lc.LogisticRegression().fit(X[["a"]].assign(shop=shop), y * (shop != "a")).summary().table
    )
    assert list(table.dropna().index) == ["a"]


@quiet
@pytest.mark.parametrize("labels", [X.a + X.b > 0, np.where(X.d > 1, 2, y), y * (X.c < 1.2)])
def test_separated_predictions_depend_on_no_unit_order_or_scale_of_sampling_weights(labels):
    cells, labels = np.c_[X.drop(columns="c"), X.c >= 1.2], np.asarray(labels)
    counts, order = np.arange(100) % 3 + 1, np.arange(100)[::-1]

    def predicted(X, y, weight=None, change=lambda X: X):
        return lc.LogisticRegression().fit(change(X), y, weight).predict_proba(change(cells))

    expected = predicted(cells.repeat(counts, 0), labels.repeat(counts))
    found = predicted(
        cells[order], labels[order], counts[order], lambda X: (X + 7) * [1e-9, -1, 1e8, 3]
    )
    assert_allclose(found, expected, atol=1e-6)
    shares = counts / np.pi
    assert_allclose(
        predicted(cells, labels, shares * 1e4), predicted(cells, labels, shares), atol=1e-6
    )


@quiet
def test_a_redundant_column_is_left_out_of_a_separated_fit_too():
    fitted = lc.LogisticRegression().fit(X.assign(total=X.a + X.c), X.a + X.b > 0)
    assert (fitted.status_, fitted.left_out_, fitted.coef_[0, -1]) == ("separated", ["total"], 0)
    assert fitted.summary().table.isna().all(axis=None)


@pytest.mark.parametrize("overlap", [1e-3, 1e-6, 1e-9, 1e-11])
def test_data_that_is_only_nearly_separated_raises_no_alarm(overlap):
    x = np.r_[np.linspace(-3, -0.5, 10), overlap, 0, np.linspace(0.5, 3, 10)]
    labels = np.arange(22) > 10
    fitted = lc.LogisticRegression().fit(x[:, None], labels)
    z = fitted.decision_function(x[:, None])
    pulls = np.where(labels, expit(-z), -expit(z)) * (x - overlap / 2)
    assert fitted.status_ == "converged"
    assert abs(pulls.sum()) < 1e-4 * abs(pulls).sum()


def test_a_fit_that_plainly_converged_does_not_look_for_separation(monkeypatch):
    monkeypatch.delattr(certify, "from_hessian")
    for estimator in lc.LogisticRegression(), lc.LogisticRegression(solver="newton"):
        assert estimator.fit(X, y).status_ == "converged"


@pytest.mark.parametrize(
    "estimator",
    [
        lc.LikelihoodClassifier("probit"),
        lc.LogisticRegression(solver="newton"),
        lc.LogisticRegression(solver="gradient_ascent"),
    ],
    ids=str,
)
def test_other_models_and_solvers_name_separation_too(estimator):
    with pytest.warns(lc.SeparationWarning, match="'c'"):
        assert estimator.fit(X, X.c > 0).status_ == "separated"


N = 400_000


def spoil(kind):
    data = lc.data.logistic_truth(1, rows=N, features=4)
    X, y = data.X, data.y
    rare = np.arange(7) * 50_021 + 13
    if kind == "sorted by label":
        return X[np.argsort(y)], np.sort(y)
    if kind == "a class of 25 rows":
        y[np.arange(25) * 15_013] = 2
    elif kind == "one huge value":
        X[rare[1], 0], y[rare[1]] = 1e9, 0
    elif kind == "one huge value that agrees":
        X[0, 0], y[0] = 1e12, 1
    else:
        X[:, 3] = np.isin(np.arange(N), rare[: 7 if kind == "a flag in 7 rows" else 5])
        y[rare] = [1, 1, 1, 1, 1, 0, 0]
    return X, y


@pytest.mark.parametrize(
    "kind",
    [
        "sorted by label",
        "a flag in 7 rows",
        "a class of 25 rows",
        "one huge value",
        "one huge value that agrees",
    ],
)
def test_large_inputs_that_fool_a_subsample_get_the_optimum(kind):
    X, y = spoil(kind)
    fitted = lc.LogisticRegression().fit(X, y)
    assert fitted.status_ == "converged"
    A, p = sm.add_constant(X), fitted.predict_proba(X)[:, 1:]
    gradient = (A.T @ (np.eye(y.max() + 1)[y][:, 1:] - p)).T.ravel()
    k = range(p.shape[1])
    information = np.block([[A.T * (p[:, i] * ((i == j) - p[:, j])) @ A for j in k] for i in k])
    scale = information.diagonal() ** -0.5
    step = scale * np.linalg.solve(information * np.outer(scale, scale), scale * gradient)
    # One more Newton step would move the estimate by under a thousandth of a standard error.
    assert gradient @ step < 1e-6


def test_five_rows_in_400_000_are_enough_for_quasi_separation():
    with pytest.warns(
        lc.SeparationWarning, match="'x3' .quasi-complete separation, for 5 of 400,000"
    ):
        lc.LogisticRegression().fit(*spoil("a flag in 5 rows, all of one class"))


def test_among_a_full_set_of_dummies_the_separating_one_is_named():
    dummies = pd.get_dummies(np.repeat(["a", "b", "c", "rare"], [30, 30, 30, 10]))
    with (
        pytest.warns(lc.DegenerateDataWarning, match="'rare' is a combination"),
        pytest.warns(lc.SeparationWarning, match="by column 'rare'"),
    ):
        lc.LogisticRegression().fit(dummies, y * ~dummies.rare)
