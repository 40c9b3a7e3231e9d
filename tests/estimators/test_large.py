"""What only a large input exercises."""

import numpy as np
import pytest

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
    monkeypatch.setattr(base, "_MANY_CELLS", 0)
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
