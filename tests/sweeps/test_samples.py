"""Data, splits and held-out scores, against scikit-learn."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lincls_jax as lc
from lincls_jax.workflows.sweep import plan_sweep, run_plan


def peer(run):
    if run.model == "logistic":
        C = 1 / run.l2 if run.l2 else np.inf
        return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-13)
    return {
        "gda": LinearDiscriminantAnalysis(solver="lsqr"),
        "gaussian_nb": GaussianNB(var_smoothing=0),
    }[run.model]


def test_folds_score_every_model_and_penalty_as_scikit_learn_does(ascent, exam):
    models, penalties = ["logistic", "gda", "gaussian_nb"], [0, 0.1, 1, 10, 100]
    result = lc.sweep(ascent(model=models, solvers="auto", l2=penalties, folds=3, seeds=4))
    assert result.runs.model.value_counts().tolist() == [15, 3, 3]  # Only one has a penalty.
    for _, runs in result.runs.groupby(["model", "l2"]):
        pipeline = make_pipeline(StandardScaler(), peer(runs.iloc[0]))
        folds = StratifiedKFold(3, shuffle=True, random_state=4)
        scores = cross_validate(
            pipeline, exam.X, exam.y, cv=folds, scoring=["neg_log_loss", "accuracy"]
        )
        np.testing.assert_allclose(runs.test_log_likelihood, scores["test_neg_log_loss"], rtol=1e-7)
        np.testing.assert_allclose(1 - runs.test_error, scores["test_accuracy"])


def test_a_named_solver_takes_the_same_folds_in_one_batch(ascent):
    result = lc.sweep(ascent(solvers=["auto", "newton"], l2=[1, 10], folds=3, seeds=[0, 1]))
    auto, newton = (runs for _, runs in result.runs.groupby("solver"))
    assert auto.test_log_likelihood.nunique() == 12
    columns = ["l2", "seed", "fold", "objective", "test_log_likelihood", "test_error"]
    np.testing.assert_allclose(newton[columns], auto[columns], rtol=1e-7)


@pytest.mark.parametrize("split", [{"holdout": 0.3}, {"folds": 3}, {"train_size": 70}])
def test_nothing_leaks_from_held_out_rows(exam, split):
    def sweep(X, **features):
        return lc.sweep({"data": {"X": X, "y": exam.y, **features}, "l2": 1, **split})

    held_out = np.isin(exam.X[:, 0], sweep(exam.X).sample(0).test.X[:, 0])
    spoilt = np.where(held_out[:, None], 50 * exam.X - 999, exam.X)
    before, after = (sweep(X, standardize=True, degree=2) for X in (exam.X, spoilt))
    assert 30 <= held_out.sum() <= 34
    np.testing.assert_equal(after.params[0], before.params[0])
    assert after.runs.test_log_likelihood[0] < before.runs.test_log_likelihood[0] - 1


def test_a_category_that_only_held_out_rows_have_is_skipped(exam):
    config = {"model": "categorical_nb", "holdout": 0.3}
    bands = np.c_[exam.X[:, 0] > 60, np.arange(100)]
    numbers = lc.sweep(config | {"model": "gda", "data": {"X": bands, "y": exam.y}}).sample(0)
    train, test = (data.X[:, 1].astype(int) for data in numbers)
    bands[:, 1] = exam.X[:, 1] > 60
    bands[test, 1] = 2
    result = lc.sweep(config | {"data": {"X": bands, "y": exam.y}})
    both, first = (CategoricalNB().fit(bands[train, :p], exam.y[train]) for p in (2, 1))
    for score, fit, rows in ("log_likelihood", both, train), ("test_log_likelihood", first, test):
        proba = fit.predict_proba(bands[rows, : fit.n_features_in_])
        assert result.runs[score][0] == pytest.approx(-log_loss(exam.y[rows], proba), rel=1e-10)


def test_training_sets_are_nested_and_stratified_and_share_their_test_rows():
    config = {"data": "exam_scores", "model": "gaussian_nb", "holdout": 0.3}
    result = lc.sweep(config | {"train_size": [5, 20, 69, 70]})
    samples = [result.sample(i) for i in range(4)]
    for small, large in pairwise(samples):
        assert np.isin(small.train.X[:, 0], large.train.X[:, 0]).all()
        np.testing.assert_array_equal(small.test.X, large.test.X)
    assert [np.bincount(s.train.y).tolist() for s in samples] == [
        [2, 3],
        [8, 12],
        [28, 41],
        [28, 42],
    ]
    assert not np.isin(samples[-1].train.X[:, 0], samples[-1].test.X[:, 0]).any()


def test_auto_compiles_nothing_for_a_new_number_of_columns():
    traces = []

    def log_prob(z, y):
        traces.append(1)
        return lc.models.logistic.log_prob(z, y)

    config = {"model": lc.Model.linear(log_prob, concave=True), "l2": [1, 2], "holdout": 0.3}
    lc.sweep(config | {"data": {"source": "logistic_truth", "features": 2}})
    plan = plan_sweep(config | {"data": {"source": "logistic_truth", "features": [3, 4, 5]}})
    traces.clear()
    assert len(run_plan(plan, None, None).runs) == 6
    assert not traces


def test_a_models_options_are_axes(exam):
    model = {"name": "gaussian_nb", "ddof": [0, 1]}
    variances = lc.sweep({"data": "exam_scores", "model": model}).params.stack("variances")
    np.testing.assert_allclose(
        variances[:, 1], [exam.X[exam.y == 1].var(0, ddof=d) for d in (0, 1)]
    )


def test_a_singular_covariance_is_a_row(exam):
    data, model = (
        {"X": np.c_[exam.X[:, 0], exam.y], "y": exam.y},
        {"name": "gda", "shrinkage": [0, 0.1]},
    )
    result = lc.sweep({"data": data, "model": model})
    assert result.runs.status.tolist() == ["singular", "converged"]
    assert result.best().shrinkage.tolist() == [0.1]


def test_a_generators_settings_are_axes_and_its_truth_gives_the_excess_error():
    data = {"source": "gaussian_classes", "rows": 100, "distance": [1, 3], "test_rows": 500}
    result = lc.sweep({"data": data, "seeds": [0, 1]})
    for i, run in result.runs.iterrows():
        (train, test), fit = result.sample(i), result.params[i]
        np.testing.assert_array_equal(
            train.X, lc.data.gaussian_classes(run.seed, 100, 2, run.distance).X
        )
        assert not np.isin(test.X, train.X).any()
        truth = test.X @ test.coef
        wrong = (test.X @ fit["coef"] + fit["intercept"] > 0) != (truth > 0)
        assert run.excess_error == pytest.approx((wrong * abs(2 * expit(truth) - 1)).mean())


def test_two_entries_that_no_column_tells_apart_are_numbered(exam):
    data = [{"X": exam.X, "y": exam.y}, {"X": exam.X**2, "y": exam.y}]
    result = lc.sweep({"data": data})
    assert result.means().data.tolist() == ["arrays", "arrays (2)"]
    np.testing.assert_array_equal(result.sample(1).train.X, exam.X**2)


def test_gaussian_classes_have_the_stated_distance_correlation_and_posterior():
    data = lc.data.gaussian_classes(0, 200_000, 3, distance=2, correlation=0.6, prior=0.3)
    covariance = 0.6 ** abs(np.subtract.outer(range(3), range(3)))
    gap = data.X[data.y == 1].mean(0) - data.X[data.y == 0].mean(0)
    np.testing.assert_allclose(np.cov(data.X[data.y == 0].T), covariance, atol=0.015)  # 4 errors.
    np.testing.assert_allclose(gap, covariance @ data.coef, atol=0.02)
    assert data.coef @ covariance @ data.coef == pytest.approx(4)
    np.testing.assert_allclose(
        data.posterior[:, 1], expit(data.X @ data.coef + logit(0.3)), atol=1e-14
    )


def test_logistic_truth_has_the_stated_signal_and_labels():
    data = lc.data.logistic_truth(0, 200_000, 3, signal=2, correlation=0.6, shift=5)
    covariance = 0.6 ** abs(np.subtract.outer(range(3), range(3)))
    assert data.coef @ covariance @ data.coef == pytest.approx(4)
    score = (data.X - 5).T @ (data.y - expit((data.X - 5) @ data.coef))
    assert abs(score).max() < 4 * np.sqrt(200_000 / 4)  # Each row's variance is at most 1/4.
