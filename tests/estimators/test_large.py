"""What only a large input exercises."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import lincls_jax as lc
from lincls_jax.estimators import base

rng = np.random.default_rng(0)
X = np.c_[rng.normal(size=(9000, 3)), np.ones(9000)]
y = (X[:, 0] + rng.logistic(size=9000) > 0) * 1


@pytest.mark.parametrize(
    "estimator",
    [
        lc.LogisticRegression(),
        lc.LogisticRegression(firth=True),
        lc.LogisticRegression(solver="newton"),
        lc.GDA(shrinkage=0.1),
        lc.QDA(),
        lc.GaussianNB(),
    ],
    ids=str,
)
def test_a_bad_cell_is_named_although_no_pass_looks_for_it(estimator, monkeypatch):
    monkeypatch.setattr(base, "_CHECKED_FIRST", 0)
    for cell, name in (np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity"):
        for row, column, width in (0, 0, 3), (8999, 1, 3), (4321, 3, 4):
            spoilt = X[:, :width].copy()
            spoilt[row, column] = cell
            with pytest.raises(lc.InputError, match=f"{name} in column 'x{column}', at row {row} "):
                estimator.fit(spoilt, y)


@pytest.mark.parametrize(("model", "n_classes"), [("logistic", 3), ("probit", 2)])
def test_a_subsample_on_an_endless_slope_is_not_taken_for_a_maximum(model, n_classes):
    wide = rng.normal(size=(9000, 32))
    labels = rng.integers(n_classes, size=9000)
    wide[:, 0] = (labels > 0) & (wide[:, 0] > 0)  # The flag rules out only the first class.
    with pytest.warns(lc.SeparationWarning, match="by column 'x0' "):
        lc.LikelihoodClassifier(model).fit(wide, labels)


def gap(fitted, X, y, weight):
    """How much mean log-likelihood one exact Newton step would still gain."""
    A, weight = np.c_[np.ones(len(y)), X], weight / weight.sum()
    p = expit(fitted.decision_function(X))
    gradient = weight * (y - p) @ A
    return gradient @ np.linalg.solve(A.T * (weight * p * (1 - p)) @ A, gradient) / 2


@pytest.mark.parametrize("kind", ["centred rows", "uneven weights"])
def test_with_many_columns_the_optimum_is_reached_and_has_errors(kind):
    rng = np.random.default_rng(2)
    wide = rng.normal(size=(40_000, 300))
    labels, weight = wide[:, 0] + rng.logistic(size=40_000) > 0, np.ones(40_000)
    if kind == "centred rows":  # No two columns are correlated, yet all sum to nearly 0.
        wide = (wide - wide.mean(1, keepdims=True)).round(3)
    else:
        weight = rng.lognormal(0, 2, 40_000)
    fitted = lc.LogisticRegression().fit(wide, labels, weight)
    assert gap(fitted, wide, labels, weight) < 1e-11
    assert np.isfinite(fitted.stderr_).all()


@pytest.mark.parametrize(
    ("cells", "status"), [([1, -1], "separated"), ([1e5, 1, 1, -1], "converged")], ids=str
)
def test_without_a_hessian_separation_is_told_from_an_outlier(cells, status):
    rows = np.arange(24_600)
    labels, last = rows // 4100 % 2, np.zeros(len(rows))
    last[[4100, 5, 4110, 15][: len(cells)]] = cells
    groups = sparse.csr_array((np.ones(len(rows)), (rows, rows % 4100)))[:, 1:]
    noisy = labels + np.random.default_rng(0).normal(size=len(rows))
    with warnings.catch_warnings(record=True, action="always") as caught:
        fitted = lc.LogisticRegression().fit(sparse.hstack([groups, np.c_[noisy, last]]), labels)
    assert fitted.status_ == status
    assert ["column 'x4100' " in str(w.message) for w in caught] == [True] * (status == "separated")
