"""A sweep's run is the estimator's fit: the same status, parameters and predictions."""

import warnings
from unittest import mock

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

import lincls_jax as lc
from lincls_jax.fitting.certify import Referee


def draw(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    return X, (rng.random(rows) < expit(X @ [1, -1, 0.5])).astype(int)


X, Y = draw(60)
DATA = {"clean": (X, Y), "separated": (X, (X[:, 0] > 0) * 1), "redundant": (X[:, [0, 1, 1]], Y)}


def fitted(model, X, y, **options):
    with warnings.catch_warnings(action="ignore"):
        return lc.LikelihoodClassifier(model, **options).fit(X, y)


@pytest.mark.parametrize(
    ("model", "solver", "options"),
    [
        ("logistic", "auto", {}),
        ("logistic", "gradient_ascent", {"learning_rate": 1.0}),
        ("logistic", "damped_newton", {}),
        ("sigmoid_squares", "auto", {}),
        ("sigmoid_squares", "bfgs", {}),
    ],
)
def test_a_run_has_the_status_of_the_estimator(model, solver, options):
    data = [{"X": X, "y": y} for X, y in DATA.values()]
    config = {"data": data, "model": model, "solvers": {solver: options}, "l2": [0, 1]}
    statuses = lc.sweep(config | {"steps": 200}).runs.status.tolist()
    own = {} if solver == "auto" else {"solver": solver, "max_iter": 200, **options}
    assert statuses == [
        fitted(model, X, y, l2=l2, **own).status_ for X, y in DATA.values() for l2 in (0, 1)
    ]
    assert statuses[2] == "separated"


@pytest.mark.parametrize("model", ["logistic", "sigmoid_squares"])
def test_runs_that_end_alike_are_judged_once(model):
    solvers = {"gradient_ascent": {"learning_rate": {"linear": [3, 4, 1000]}}}
    config = {"data": {"X": X, "y": Y}, "model": model, "solvers": solvers, "steps": 3000}
    with mock.patch.object(Referee, "of_run", autospec=True, side_effect=Referee.of_run) as of_run:
        runs = lc.sweep(config | {"trace": {"log": 2}}).runs
    assert set(runs.status) == {"converged"}
    assert of_run.call_count < 20


def test_runs_that_converge_to_different_points_each_get_their_own_status():
    # Even in z, so zero is stationary. The labels depend on |x|, so it is no maximum.
    model = lc.Model.linear(lambda z, y: lc.models.logistic.log_prob(z**2 - 1, y))
    y = np.random.default_rng(1).random(60) < expit(4 * X[:, 0] ** 2 - 1)
    config = {"data": {"X": X[:, :1], "y": y}, "model": model, "solvers": "bfgs", "l2": 0.1}
    runs = lc.sweep(config | {"start": ["init", [0, 1], [0, -1]]}).runs
    assert runs.status.tolist() == ["saddle", "converged", "converged"]


@pytest.mark.parametrize(("rows", "separated"), [(400, True), (400, False), (33_000, False)])
def test_auto_gives_the_estimators_parameters_at_every_penalty(rows, separated):
    X, y = draw(rows)
    if separated:  # By a rare level.
        X = np.c_[X, np.isin(np.arange(rows), np.flatnonzero(y)[:3])]
    result = lc.sweep({"data": {"X": X, "y": y}, "l2": [0, 1e-10, 1e-6, 1, 1e4]})
    for i, run in result.runs.iterrows():
        fit = fitted("logistic", X, y, l2=run.l2)
        assert run.status == fit.status_
        # Each stops within about 1e-8 of the optimum's scores.
        np.testing.assert_allclose(result.params[i]["coef"], fit.coef_[0], rtol=1e-6, atol=1e-7)


def test_a_separated_run_is_scored_as_the_calibrated_fit():
    result = lc.sweep({"data": "iris", "holdout": 0.3})
    (train, test), run = result.sample(0), result.runs.iloc[0]
    fit = fitted("logistic", train.X, train.y)
    assert run.status == "separated"
    loss = log_loss(test.y, fit.predict_proba(test.X))
    assert -run.test_log_likelihood == pytest.approx(loss, rel=1e-9)
    assert run.test_error == pytest.approx(1 - fit.score(test.X, test.y))
    assert loss < 0.3  # A blind guess has 1.1.
