"""What is particular to single estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import lincls_jax as lc

exam = lc.data.exam_scores()
rng = np.random.default_rng(0)
y = np.arange(90) % 3
X = rng.normal(size=(90, 4)) @ np.tri(4) + 0.5 * y[:, None] * [1, 0, -1, 0]
unsettled = pytest.mark.filterwarnings("ignore:The perceptron did not converge")


@unsettled
@pytest.mark.parametrize("average", [False, True])
def test_the_perceptron_in_order_is_the_textbooks(average):
    A, theta, seen = np.c_[np.ones(100), exam.X], np.zeros(3), []
    for a, label in list(zip(A, exam.y, strict=True)) * 200:
        seen.append(theta := theta + (label - (a @ theta >= 0)) * a)
    fitted = lc.Perceptron(200, shuffle=False, average=average).fit(exam.X, exam.y)
    assert_allclose(
        [*fitted.intercept_, *fitted.coef_[0]], np.mean(seen, 0) if average else theta, rtol=1e-9
    )
    assert (fitted.status_, hasattr(fitted, "predict_proba")) == ("max_steps", False)


@unsettled
def test_the_perceptrons_partial_fits_continue_its_passes():
    whole = lc.Perceptron(2, shuffle=False, average=True).fit(X, y)
    parts = clone(whole)
    for rows in np.split(np.arange(90), 3) * 2:
        parts.partial_fit(X[rows], y[rows], [0, 1, 2])
    assert_allclose(parts.coef_, whole.coef_, rtol=1e-12)


def test_the_perceptron_stops_once_it_separates_three_classes():
    apart = X + 9 * np.eye(4)[y]
    fitted = lc.Perceptron().fit(apart, y)
    assert (fitted.status_, fitted.score(apart, y)) == ("converged", 1)


def test_a_named_solver_keeps_its_trace_and_says_how_it_ended(reference):
    newton = lc.LogisticRegression(solver="newton").fit(exam.X, exam.y)
    assert_allclose(-newton.trace_, reference["newton_from_zero"]["cost"][:9])
    for rate, status in [(1e-4, "max_steps"), (1.0, "diverged")]:
        with pytest.warns(ConvergenceWarning):
            slow = lc.LogisticRegression(solver="gradient_ascent", learning_rate=rate).fit(
                exam.X, exam.y
            )
        assert (slow.status_, np.isnan(slow.stderr_).all()) == (status, True)


@pytest.mark.parametrize("estimator", [lc.LogisticRegression(), lc.GDA(), lc.FisherLDA()], ids=str)
@pytest.mark.parametrize("labels", [y, y > 0])
def test_coef_and_intercept_give_the_decision_function(estimator, labels):
    fitted = estimator.fit(X, labels)
    assert_allclose((X @ fitted.coef_.T + fitted.intercept_).squeeze(), fitted.decision_function(X))


def test_ddof_and_shrinkage_give_the_stated_covariances():
    each = np.array([np.cov(X[y == k].T) for k in range(3)])
    shrunk = 0.7 * each + 0.3 * np.diag(X.var(0))
    assert_allclose(lc.QDA(ddof=1, shrinkage=0.3).fit(X, y).covariance_, shrunk)
    assert_allclose(lc.GDA(ddof=1, shrinkage=0.3).fit(X, y).covariance_, shrunk.mean(0))


def test_automatic_shrinkage_helps_with_few_rows_and_fades_with_many():
    def draw(rows, seed):
        data = lc.data.gaussian_classes(seed, rows, features=20, distance=3, correlation=0.3)
        return data.X, data.y

    few, test = draw(26, 0), draw(2000, 1)
    assert lc.GDA(shrinkage="auto").fit(*few).score(*test) > lc.GDA().fit(*few).score(*test) + 0.05
    assert lc.GDA(shrinkage="auto").fit(*test).shrinkage_ < 0.1


@pytest.mark.parametrize(
    "estimator", [lc.GDA, lc.QDA, lc.GaussianNB, lc.BernoulliNB, lc.NaiveBayes]
)
def test_priors_reweight_the_posterior(estimator):
    expected = estimator().fit(X, y).predict_proba(X) * [0.7, 0.2, 0.1]
    found = estimator(priors={2: 0.1, 0: 0.7, 1: 0.2}).fit(X, y).predict_proba(X)
    assert_allclose(found, expected / expected.sum(1, keepdims=True))


@pytest.mark.parametrize(
    "estimator",
    [
        lc.GDA(),
        lc.QDA(),
        lc.GaussianNB(),
        lc.BernoulliNB(),
        lc.MultinomialNB(),
        lc.CategoricalNB(),
        lc.NaiveBayes(),
    ],
    ids=str,
)
def test_a_fit_to_a_models_samples_finds_the_model_again(estimator):
    table = (X + 1).round().clip(0, 2)
    fitted = estimator.fit(table, y)
    again = clone(estimator).fit(*fitted.sample(200_000))
    assert_allclose(again.predict_proba(table), fitted.predict_proba(table), atol=0.03)
    assert_array_equal(fitted.sample(3, random_state=1)[0], fitted.sample(3, random_state=1)[0])


def test_the_winners_log_probability_keeps_its_digits():
    log_proba = lc.GaussianNB().fit(exam.X, exam.y).predict_log_proba([[150, 600]])[0]
    assert_allclose(log_proba[1], -np.exp(log_proba[0]), rtol=1e-12)
    assert -1e-17 < log_proba[1] < 0


MIXED = pd.DataFrame(
    {
        "colour": np.where(X[:, 0] > 0.5, "red", np.where(X[:, 1] > 0, "green", "blue")),
        "size": X[:, 2],
        "flag": pd.array(X[:, 3] > 0, "boolean"),
    }
).mask(rng.random((90, 3)) < 0.2)


def test_naive_bayes_sums_out_missing_cells_and_unseen_categories():
    fitted = lc.NaiveBayes().fit(MIXED, y)
    assert fitted.distributions_ == {
        "colour": "categorical",
        "size": "gaussian",
        "flag": "bernoulli",
    }

    def joint(table):
        terms = []
        for _, own in MIXED.groupby(y):
            normal = stats.norm.logpdf(table["size"], own["size"].mean(), own["size"].std(ddof=0))
            counts = {
                name: pd.Series(
                    {v: (own[name] == v).sum() + 1 for v in MIXED[name].dropna().unique()}
                )
                for name in ("colour", "flag")
            }
            discrete = [
                np.log(table[name].astype(object).map(c / c.sum()).astype(float))
                for name, c in counts.items()
            ]
            terms.append(np.nansum([normal, *discrete], axis=0) + np.log(1 / 3))
        return np.array(terms).T

    query = MIXED.replace({"colour": {"red": "mauve"}})
    assert_allclose(
        fitted.predict_log_proba(query), joint(query) - logsumexp(joint(query), 1, keepdims=True)
    )
    assert_allclose(fitted.log_likelihood_, joint(MIXED)[np.arange(90), y].sum())
    assert fitted.predict(fitted.sample(5)[0]).shape == (5,)


@pytest.mark.filterwarnings("ignore::lincls_jax.DegenerateDataWarning")
def test_naive_bayes_takes_new_categories_in_later_batches():
    parts = lc.NaiveBayes()
    for _, rows in MIXED.groupby(MIXED.colour.fillna("z") < "h", sort=True):
        parts.partial_fit(rows, y[rows.index], [0, 1, 2])
    assert_allclose(parts.predict_proba(MIXED), lc.NaiveBayes().fit(MIXED, y).predict_proba(MIXED))


def test_naive_bayes_refuses_numbers_with_a_stray_word():
    with pytest.raises(lc.InputError, match=r"'size' mixes types.*'12kg'"):
        lc.NaiveBayes().fit(MIXED.assign(size=["12kg", *X[1:, 2]]), y)


def test_max_iter_limits_the_auto_solver_in_any_units(reference):
    with pytest.warns(ConvergenceWarning, match="in 3 steps"):
        fitted = lc.LogisticRegression(max_iter=3).fit(exam.X * [1, 1e-6] + [1.7e9, 0], exam.y)
    assert_allclose(
        -fitted.log_likelihood_ / 100, reference["newton_from_zero"]["cost"][3], rtol=1e-6
    )


def test_shared_variances_keep_the_scores_linear_far_from_the_data():
    scores = (
        lc.GaussianNB(shared_variance=True)
        .fit(exam.X, exam.y)
        .decision_function([[1e12, 0], [1e17, 0]])
    )
    assert_allclose(scores[1] / scores[0], 1e5, rtol=1e-9)
