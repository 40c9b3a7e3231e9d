import copy
import dataclasses
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

import lincls_jax as lc
from lincls_jax.estimators import solved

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
        odds = summary.table[["odds ratio", "OR 5%", "OR 95%"]]
        assert_allclose(odds, np.exp(expected[:, [0, 4, 5]]), rtol=1e-7)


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


def test_late_errors_are_the_same_from_several_threads(large):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: str(large[1].summary()), range(4)))) == 1


def test_saving_warns_if_the_errors_can_no_longer_be_had(large, tmp_path):
    data, fitted = large
    expected = fitted.predict_proba(X)
    data.X[:] = 0
    with pytest.warns(UserWarning, match="will hold no standard errors.*has changed"):
        fitted.save(tmp_path / "model")
    assert_allclose(lc.load(tmp_path / "model").predict_proba(X), expected, rtol=0)


def sandwich(fitted, X, y, weight=1, meat=1, l2=0):
    A, p = sm.add_constant(X), fitted.predict_proba(X)[:, 1]
    bread = np.linalg.inv(
        A.T * (weight * p * (1 - p)) @ A + l2 * np.diag(np.arange(A.shape[1]) > 0)
    )
    return np.linalg.norm(A * (np.sqrt(meat) * (y - p))[:, None] @ bread, axis=0)


@pytest.mark.parametrize(
    ("errors", "rounded"), [("hessian", False), ("sandwich", False), ("survey", True)]
)
def test_sampling_weights_get_design_based_errors_and_no_aic(errors, rounded):
    weight = np.random.default_rng(1).lognormal(7, 0.7, 120).round(0 if rounded else 5)
    fitted = lc.LogisticRegression(errors=errors).fit(X, y2, weight)
    assert_allclose(fitted.stderr_[0], sandwich(fitted, X, y2, weight, weight**2), rtol=1e-7)
    summary = fitted.summary()
    assert np.isnan([summary.aic, summary.bic]).all() and "design-based" in str(summary)
    assert np.isnan(lc.GDA().fit(X, y2, weight).summary().aic) != rounded


def test_a_whole_class_weight_makes_no_copies_but_a_whole_sample_weight_does():
    counts, factor = np.arange(120) % 3 + 1, np.where(y2, 5, 1)
    fitted = lc.LogisticRegression(class_weight={1: 5}).fit(X, y2, counts)
    expected = sandwich(fitted, X, y2, counts * factor, counts * factor**2)
    assert_allclose(fitted.stderr_[0], expected, rtol=1e-7)


def test_the_sandwich_keeps_its_digits_in_any_units():
    graded = (X - X.mean(0)) * [1, 1e-12, 1e-6, 1]
    fitted = lc.LogisticRegression(l2=1, errors="sandwich").fit(graded, y2)
    assert_allclose(fitted.stderr_[0], sandwich(fitted, graded, y2, l2=1), rtol=1e-7)


@pytest.mark.parametrize("column", [1, 2])
@pytest.mark.parametrize("size", [1e6, 1e13])
def test_one_huge_value_beside_a_close_pair_of_columns_is_no_singularity(column, size):
    rng = np.random.default_rng(3)
    plain = rng.normal(size=(3100, 4))
    y = (plain[:, 0] - plain[:, 1] - plain[:, 2] + rng.logistic(size=3100) > 0) * 1
    X, far = np.c_[plain[:, :3], plain[:, 0] + 1e-5 * plain[:, 3]], np.flatnonzero(y == 0)[5]
    X[far, column] = size  # On the side of its class, so the row adds nothing.
    expected = sm.Logit(np.delete(y, far), sm.add_constant(np.delete(plain, far, 0))).fit(disp=0)
    assert_allclose(lc.LogisticRegression().fit(X, y).stderr_[0, 2:4], expected.bse[2:4], rtol=1e-6)


@pytest.mark.parametrize("n_words", [300, 1100])
def test_two_close_timestamps_in_a_sparse_fit_keep_their_signal_and_errors(n_words):
    rng = np.random.default_rng(0)
    words = sparse.random_array((6000, n_words), density=0.02, rng=rng)
    start, duration = 1.7e9 + (1e7 * rng.normal(size=6000)).round(), rng.integers(60, size=6000)
    y = duration / 20 + rng.logistic(size=6000) > 1.5
    fits = [
        lc.LogisticRegression(l2=1).fit(sparse.hstack([words, np.c_[start, last]]), y)
        for last in (start + duration, duration)
    ]
    # The penalty on the duration's coefficient is twice as large in the first, and slight in both.
    assert_allclose(*(fit.coef_[0, -1] for fit in fits), rtol=1e-4)
    assert_allclose(*(np.delete(fit.stderr_[0], -2) for fit in fits), rtol=1e-4)


def test_a_loss_that_is_not_normalised_gets_the_sandwich_and_no_likelihood():
    def focal(z, y):
        return jax.nn.sigmoid((1 - 2 * y) * z) ** 2 * jax.nn.log_sigmoid((2 * y - 1) * z)

    model = lc.Model.linear(focal)
    fitted = lc.LikelihoodClassifier(model).fit(X, y2)
    robust = lc.LikelihoodClassifier(model, errors="sandwich").fit(X, y2)
    assert fitted.summary().log_likelihood is None and np.isnan(fitted.summary().aic)
    assert_allclose(fitted.summary().table, robust.summary().table)


@pytest.mark.parametrize(
    ("model", "y", "order"),
    [("logistic", y2, [1, 0]), ("probit", y2, [1, 0]), ("logistic", y3, [2, 0, 1])],
)
def test_the_first_category_of_y_is_the_summarys_reference(model, y, order):
    fitted = lc.LikelihoodClassifier(model).fit(X, pd.Categorical(y, order))
    renamed = lc.LikelihoodClassifier(model).fit(X, np.argsort(order)[y])
    assert list(fitted.classes_) == sorted(order)
    assert fitted.summary().title.endswith(f"against {order[0]}")
    assert_allclose(fitted.summary().table, renamed.summary().table, rtol=1e-7)


def against_the_first(z, y):
    return jax.nn.log_softmax(jax.numpy.append(0, z))[y]


@pytest.mark.parametrize("firth", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        dataclasses.replace(lc.models.softmax.model, discriminant=None),
        lc.Model.linear(against_the_first, n_scores=lambda n_classes: n_classes - 1),
    ],
    ids=["a copy", "in other coordinates"],
)
def test_a_users_softmax_gets_all_that_the_built_in_gets(model, firth):
    own, built_in = (lc.LikelihoodClassifier(m, firth=firth).fit(X, y3) for m in (model, "softmax"))
    assert_allclose(
        np.c_[own.intercept_, own.coef_], np.c_[built_in.intercept_, built_in.coef_], rtol=1e-7
    )
    pd.testing.assert_frame_equal(own.summary().table, built_in.summary().table, rtol=1e-6)
    assert_allclose(own.summary().aic, built_in.summary().aic)
    with pytest.warns(lc.SeparationWarning, match="'x0'.*firth"):
        lc.LikelihoodClassifier(model).fit(X, np.where(X[:, 0] > 1, 2, y2))
