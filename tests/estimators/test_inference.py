import copy

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

import lincls_jax as lc
from lincls_jax.estimators import solved
from lincls_jax.fitting import auto

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 4)) @ np.tri(4) * [1, 30, 0.01, 5] + [0, 100, 0, -20]
scores = (X - X.mean(0)) / X.std(0) @ rng.normal(size=(4, 3)) / 2 + rng.gumbel(size=(120, 3))
y3, y2 = scores.argmax(1), (scores[:, 1] > scores[:, 0]) * 1


@pytest.mark.parametrize("errors", ["hessian", "sandwich"])
@pytest.mark.parametrize(
    ("estimator", "peer", "y"),
    [
        (lc.LogisticRegression(), sm.Logit, y2),
        (lc.LikelihoodClassifier("probit"), sm.Probit, y2),
        (lc.LogisticRegression(), sm.MNLogit, y3),
        (lc.LogisticRegression(solver="newton"), sm.Logit, y2),
        (lc.LogisticRegression(fit_intercept=False), sm.Logit, y2),
    ],
    ids=["logit", "probit", "mnlogit", "named solver", "no intercept"],
)
def test_the_summary_agrees_with_statsmodels(estimator, peer, y, errors):
    counts = np.arange(120) % 2 + 1
    fitted = estimator.set_params(errors=errors).fit(X, y, counts)
    design = sm.add_constant(X) if estimator.fit_intercept else X
    kind = "HC0" if errors == "sandwich" else "nonrobust"
    theirs = peer(y.repeat(counts), design.repeat(counts, 0)).fit(disp=0, tol=1e-12, cov_type=kind)
    summary = fitted.summary(level=0.9)
    columns = [a.T.ravel() for a in (theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues)]
    expected = np.c_[np.transpose(columns), np.reshape(theirs.conf_int(0.1), (-1, 2))]
    assert_allclose(summary.table.iloc[:, :6], expected, rtol=1e-7)
    assert_allclose(
        [summary.log_likelihood, summary.aic, summary.bic], [theirs.llf, theirs.aic, theirs.bic]
    )
    assert_allclose(fitted.stderr_[:, -design.shape[1] :], np.atleast_2d(theirs.bse.T), rtol=1e-7)
    if peer is not sm.Probit:
        assert_allclose(summary.table["odds ratio"], np.exp(columns[0]), rtol=1e-7)


def test_spector_and_mazzeos_logit_has_its_well_known_values():
    data = sm.datasets.spector.load_pandas()
    table = lc.LogisticRegression().fit(data.exog, data.endog).summary().table
    assert list(table.index) == ["intercept", "GPA", "TUCE", "PSI"]
    assert_allclose(table["coef"], [-13.021, 2.826, 0.095, 2.379], atol=5e-4)
    assert_allclose(table["std err"], [4.931, 1.263, 0.142, 1.065], atol=5e-4)


def test_a_summary_keeps_names_as_text_in_a_notebook():
    frame = pd.DataFrame(X, columns=["<b>", "$x$", "c", "d"])
    summary = lc.LogisticRegression().fit(frame, np.array(["<i>", "no"])[y2]).summary()
    assert "&lt;b&gt;" in summary._repr_html_() and "<i>" not in summary._repr_html_()
    assert all(
        word in str(summary) for word in ["<b>", "std err", "97.5%", "odds ratio", "AIC", "BIC"]
    )


def test_firth_on_a_two_by_two_table_adds_a_half_to_each_cell():
    x, y, counts = np.array([[0], [0], [1], [1]]), [0, 1, 0, 1], [12, 5, 0, 7]
    fitted = lc.LogisticRegression(firth=True).fit(x, y, counts)
    assert fitted.status_ == "converged"
    assert_allclose(
        [*fitted.intercept_, *fitted.coef_[0]],
        np.log([5.5 / 12.5, 7.5 / 0.5 * 12.5 / 5.5]),
        rtol=1e-9,
    )
    p = np.array([5.5 / 18, 7.5 / 8])
    assert_allclose(fitted.stderr_[0] ** 2, np.cumsum(1 / ([17, 7] * p * (1 - p))), rtol=1e-8)


@pytest.mark.parametrize("weight", [1, 1000, 1e8])
def test_firths_modified_score_is_zero_on_separated_data(weight):
    y, A = (X[:, 0] > 0) * 1, sm.add_constant(X)
    fitted = lc.LogisticRegression(firth=True).fit(X, y, weight)
    miss, h = fitted.predict_proba(X).T
    leverage = (np.linalg.qr(A * np.sqrt(h * miss)[:, None])[0] ** 2).sum(1)
    score = weight * np.where(y, miss, -h) + leverage * (0.5 - h)
    assert fitted.status_ == "converged"
    # The tolerance is per unit of weight, so in standard errors it grows with the weight's root.
    assert_allclose(score @ A / abs(A).sum(0), 0, atol=1e-10 * weight**0.5)


def test_multiclass_firth_maximises_the_penalised_likelihood():
    x, y = X[:30, :1], np.digitize(X[:30, 0], [-0.3, 0.4])
    A = sm.add_constant(x)

    def loss(theta):
        log_p = log_softmax(np.c_[np.zeros(30), A @ theta.reshape(2, 2).T], axis=1)
        rows = zip(A, np.exp(log_p[:, 1:]), strict=True)
        information = sum(np.kron(np.diag(p) - np.outer(p, p), np.outer(a, a)) for a, p in rows)
        return -log_p[np.arange(30), y].sum() - np.linalg.slogdet(information)[1] / 2

    found = lc.LogisticRegression(firth=True).fit(x, y).summary().table["coef"]
    assert_allclose(found, minimize(loss, np.zeros(4), jac="3-point", tol=1e-9).x, rtol=1e-5)


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(solved, "_EAGER_WORK", 0)
    data = lc.data.logistic_truth(rows=150_000, features=4)
    return data, lc.LogisticRegression().fit(data.X, data.y)


def test_a_large_fit_finds_its_errors_on_first_use_and_not_for_display(large):
    data, fitted = large
    fitted._repr_html_(), dir(fitted), repr(fitted)
    assert "stderr_" not in vars(fitted)
    A = sm.add_constant(data.X)
    h = expit(A @ np.r_[fitted.intercept_, fitted.coef_[0]])
    assert_allclose(
        fitted.stderr_[0] ** 2, np.diag(np.linalg.inv(A.T * (h * (1 - h)) @ A)), rtol=1e-9
    )


def test_late_errors_are_refused_once_a_single_cell_has_changed(monkeypatch):
    monkeypatch.setattr(solved, "_EAGER_WORK", 0)
    data = lc.data.logistic_truth(rows=150_000, features=4)
    fitted = lc.LogisticRegression().fit(data.X, data.y)
    data.X[50_000, 1] += 0.1
    with pytest.raises(ValueError, match="data has changed"):
        fitted.summary()


def test_a_copy_holds_no_rows_and_a_saved_file_holds_the_errors(large, tmp_path):
    _, fitted = large
    with pytest.raises(ValueError, match="holds no rows"):
        copy.deepcopy(fitted).summary()
    fitted.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 10_000
    assert_allclose(lc.load(tmp_path / "model").stderr_, fitted.stderr_, rtol=0)


@pytest.mark.parametrize(
    ("rows", "features", "correlation"), [(5000, 4, 0.5), (8000, 40, 0.0), (40_000, 40, 0.9)]
)
def test_a_fit_guided_by_a_subsample_agrees_with_statsmodels(rows, features, correlation):
    data = lc.data.logistic_truth(0, rows, features, signal=2, correlation=correlation, shift=50)
    fitted, theirs = (
        lc.LogisticRegression().fit(data.X, data.y),
        sm.Logit(data.y, sm.add_constant(data.X)).fit(disp=0),
    )
    copied = copy.deepcopy(fitted)
    data.X[:] = 0  # A fit of this size does not depend on the caller's array afterwards.
    assert_allclose([*fitted.intercept_, *fitted.coef_[0]], theirs.params, rtol=1e-6)
    assert_allclose([fitted.stderr_[0], copied.stderr_[0]], [theirs.bse] * 2, rtol=1e-7)
    assert_allclose(fitted.log_likelihood_, theirs.llf, rtol=1e-12)


@pytest.mark.parametrize("l2", [0.0, 1.0])
def test_too_many_parameters_for_a_hessian_still_give_the_optimum(l2, monkeypatch):
    expected = lc.LogisticRegression(l2).fit(X, y2)
    monkeypatch.setattr(auto, "LARGEST_HESSIAN", 2)
    fitted = lc.LogisticRegression(l2).fit(X, y2)
    assert fitted.status_ == "converged"
    assert_allclose(fitted.coef_, expected.coef_, rtol=1e-6)
    if not l2:
        with pytest.warns(lc.SeparationWarning, match="'x3'"):
            fitted.fit(np.c_[X[:, :3], y2 * (X[:, 3] > -15)], y2)
