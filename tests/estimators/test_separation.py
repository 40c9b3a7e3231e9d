import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lincls_jax.inference import separation
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.special import expit

import lincls_jax as lc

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
    with pytest.warns(lc.SeparationWarning, match=message + ".*overconfident.*l2.*firth"):
        lc.LogisticRegression().fit(table, labels)


def test_a_separated_fit_is_the_optimum_under_the_stated_penalty():
    labels, weight = (X.a + X.b > 0) * 1, np.arange(100) % 3 + 1
    with pytest.warns(lc.SeparationWarning):
        fitted = lc.LogisticRegression().fit(X * [1, 1e6, 1e-6, 3], labels, weight)
    variance = np.cov(X.T, fweights=weight, ddof=0).diagonal()
    coef, z = fitted.coef_[0] * [1, 1e6, 1e-6, 3], fitted.decision_function(X * [1, 1e6, 1e-6, 3])
    residual = weight * np.where(labels, expit(-z), -expit(z))
    assert_allclose(residual @ (X - X.mean()), 1e-6 * variance * coef, rtol=1e-6)


@pytest.mark.parametrize("overlap", [1e-3, 1e-6, 1e-9, 1e-11])
def test_data_that_is_only_nearly_separated_raises_no_alarm(overlap):
    x = np.r_[np.linspace(-3, -0.5, 10), overlap, 0, np.linspace(0.5, 3, 10)]
    labels = np.arange(22) > 10
    fitted = lc.LogisticRegression().fit(x[:, None], labels)
    z = fitted.decision_function(x[:, None])
    pulls = np.where(labels, expit(-z), -expit(z)) * (x - overlap / 2)
    assert fitted.status_ == "converged"
    assert abs(pulls.sum()) < 1e-4 * abs(pulls).sum()


def test_a_fit_that_plainly_converged_runs_no_linear_programme(monkeypatch):
    monkeypatch.delattr(separation, "linprog")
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
    with pytest.warns(lc.SeparationWarning, match="by column 'rare'"):
        lc.LogisticRegression().fit(dummies, y * ~dummies.rare)
