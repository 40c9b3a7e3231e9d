"""What the estimators with a closed form have in common."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import log_softmax
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.metaestimators import available_if

import lincls_jax as lc
from lincls_jax.backend import compiler
from lincls_jax.errors import spell
from lincls_jax.fitting import predict
from lincls_jax.rows.sources import dense

NUMERIC = [
    lc.GDA(),
    lc.QDA(shrinkage="auto"),
    lc.FisherLDA(),
    lc.GaussianNB(),
    lc.GaussianNB(shared_variance=True),
    lc.BernoulliNB(),
    lc.MultinomialNB(),
]
ALL = [*NUMERIC, lc.CategoricalNB(), lc.NaiveBayes({0: "categorical"})]
rng = np.random.default_rng(0)
y = rng.integers(3, size=1200)
X = rng.normal(size=(1200, 20)) + 2 * np.eye(3, 20)[y]
counts = rng.poisson(2 + np.eye(3, 20)[y]) * 1.0


def scores(fitted, X):
    return getattr(fitted, "predict_log_proba", getattr(fitted, "decision_function", None))(X)


@pytest.fixture
def compilations():
    """A list that grows with each program that is compiled, or found in the cache on disk."""
    seen = []

    def listen(event, seconds, **_):
        seen.extend([event] * event.endswith("backend_compile_duration"))

    compiler._slot.cache_clear()
    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


def test_all_closed_forms_on_many_widths_share_three_compiled_programs(compilations):
    for width in range(2, 21, 2):
        table, labels = counts[: 100 + width, :width], y[: 100 + width]
        for estimator in ALL:
            fitted = clone(estimator).fit(table, labels).partial_fit(table, labels)
            fitted.summary()
            for use in "predict", "predict_proba", "decision_function", "transform":
                getattr(fitted, use, len)(table)
    assert len(compilations) == 3  # From scores to a class, to probabilities and to their logs.


@pytest.mark.parametrize("limit", [(dense, "FUSED_CELLS"), (predict, "COMPILED_PRODUCTS")])
@pytest.mark.parametrize(
    "estimator", [lc.GDA(), lc.QDA(), lc.GaussianNB(), lc.BernoulliNB()], ids=repr
)
def test_a_large_input_is_compiled_and_gets_the_same_scores(
    estimator, limit, monkeypatch, compilations
):
    fitted = clone(estimator).fit(X, y)
    expected, before = scores(fitted, X), len(compilations)
    monkeypatch.setattr(*limit, 0)
    monkeypatch.setattr(dense, "MOST_BLOCK_ROWS", 64)
    assert_allclose(scores(fitted, X), expected, rtol=1e-10)
    assert len(compilations) > before
    with pytest.raises(lc.InputError, match="NaN"):
        fitted.predict(np.where(np.arange(1200)[:, None] == 500, np.nan, X))


@pytest.mark.parametrize("cell", [np.nan, np.inf])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("estimator", NUMERIC, ids=repr)
def test_a_cell_that_is_not_finite_is_named_at_prediction(estimator, n_classes, cell):
    fitted, table = clone(estimator).fit(counts, y % n_classes), counts.copy()
    table[7, 4] = cell
    for form in [np.asarray] + [sparse.csr_array] * fitted._takes_sparse:
        for use in fitted.predict, lambda X: scores(fitted, X):
            with pytest.raises(lc.InputError, match=r"(NaN|infinity).*row 7"):
                use(form(table))


JOINT = replace(lc.models.gaussian_nb.model, discriminant=None, closed_form=None)


@pytest.mark.parametrize(
    "estimator",
    [
        lc.GaussianNB(),
        lc.LikelihoodClassifier("gaussian_nb"),
        lc.LikelihoodClassifier(JOINT),
        lc.LikelihoodClassifier(replace(JOINT, kind="conditional")),
    ],
    ids=["estimator", "by name", "declared joint", "not declared"],
)
@pytest.mark.filterwarnings("ignore:.*joint")
def test_multiclass_scores_are_the_log_posterior_without_the_density_of_x(estimator):
    table = X[:, :2]
    joint = [
        stats.norm.logpdf(table, own.mean(0), own.std(0)).sum(1) + np.log(len(own))
        for own in (table[y == k] for k in range(3))
    ]
    found = clone(estimator).fit(table, y).decision_function(table)
    assert_allclose(
        found, log_softmax(np.transpose(joint), axis=1), atol=1e-6
    )  # A solver's digits.


@pytest.mark.parametrize("estimator", [lc.QDA(), lc.BernoulliNB(), *ALL[-2:]], ids=repr)
def test_multiclass_scores_of_other_generative_models_are_normalised(estimator):
    found = clone(estimator).fit(counts, y).decision_function(counts)
    assert_allclose(np.exp(found).sum(1), 1)


class ScoresOnly(LinearDiscriminantAnalysis):
    """Without probabilities, like Fisher's. Newer scikit-learn would calibrate those instead."""

    predict_proba = available_if(lambda _: False)(LinearDiscriminantAnalysis.predict_proba)


@pytest.mark.parametrize(
    ("ours", "peer"),
    [
        (lc.GDA(), LinearDiscriminantAnalysis()),
        (lc.FisherLDA(), ScoresOnly()),
        (lc.GaussianNB(), GaussianNB()),
    ],
    ids=repr,
)
def test_multiclass_scores_calibrate_as_well_as_scikit_learns(ours, peer):
    def loss(estimator):
        fitted = CalibratedClassifierCV(estimator, cv=3).fit(X[:600] + 50, y[:600])
        return log_loss(y[600:], fitted.predict_proba(X[600:] + 50))

    assert loss(ours) < loss(peer) + 0.02  # About the standard error of either.


@pytest.mark.parametrize("names", [[2018, 2019], [1, 0], ["a", 2019], [0.5, ("b", 1)]])
def test_distributions_takes_a_name_that_is_not_text(names):
    table = pd.DataFrame(counts[:, :2]).set_axis(pd.Index(names, tupleize_cols=False), axis=1)
    fitted = lc.NaiveBayes({names[1]: "categorical"}).fit(table, y)
    assert list(fitted.distributions_.values()) == ["gaussian", "categorical"]


@pytest.mark.parametrize(
    ("estimator", "weight", "flag"),
    [
        (lc.GDA(shrinkage="some"), 1, "--shrinkage must be 'auto' or"),
        (lc.GDA(shrinkage=2), 1, "--shrinkage must be a finite"),
        (lc.QDA(ddof=1), 1e-4, "or set --ddof 0"),
        (lc.NaiveBayes(ddof=1), 1e-4, "or set --ddof 0"),
    ],
)
def test_messages_spell_their_options_for_the_terminal(estimator, weight, flag):
    with pytest.raises(lc.InputError) as caught:
        estimator.fit(X, y, weight)
    assert flag in spell(caught.value, "terminal")


@pytest.mark.parametrize("estimator", [*ALL, lc.QDA(), lc.QDA(ddof=1, shrinkage=0.1)], ids=repr)
def test_a_class_with_no_rows_yet_adds_nothing_and_is_never_predicted(estimator):
    table, labels = counts[y < 2], y[y < 2]
    waiting = clone(estimator).partial_fit(table, labels, [0, 1, 2])
    without = clone(estimator).fit(table, labels)
    if hasattr(waiting, "predict_proba"):  # Fisher has a criterion, with a term for each direction.
        assert_allclose(waiting.log_likelihood_, without.log_likelihood_)
    assert (waiting.predict(counts) == without.predict(counts)).all()
