import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

import lincls_jax as lc


def words(n_rows, n_words, length, n_classes=2):
    """Word counts with Zipf's frequencies, in which some documents are empty."""
    rng = np.random.default_rng(0)
    rows = np.arange(n_rows).repeat(rng.geometric(1 / length, n_rows) - 1)
    frequency = 1 / np.arange(1, n_words + 1)
    columns = rng.choice(n_words, len(rows), p=frequency / frequency.sum())
    X = sparse.csr_array((np.ones(len(rows), int), (rows, columns)), (n_rows, n_words))
    scores = X @ rng.normal(0, 0.2, (n_words, n_classes))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(1)


def assert_same_fit(estimator, X, y, weight=None, within=1e-9):
    fitted = clone(estimator).fit(X, y, weight)
    dense = clone(estimator).fit(X.toarray(), y, weight)
    assert (fitted.status_, fitted.left_out_) == (dense.status_, dense.left_out_)
    assert_allclose(fitted.log_likelihood_, dense.log_likelihood_, rtol=within)
    assert_allclose(fitted.predict_proba(X), dense.predict_proba(X.toarray()), atol=within)
    return fitted, dense


@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (lc.LogisticRegression(), 2),
        (lc.LogisticRegression(l2=1, fit_intercept=False), 3),
        (lc.LikelihoodClassifier("probit", solver="newton"), 2),
        (lc.BernoulliNB(), 2),
        (lc.MultinomialNB(), 6),
    ],
    ids=str,
)
def test_sparse_rows_give_the_dense_answer(estimator, n_classes):
    X, y = words(2500, 12, 20, n_classes)
    fitted, dense = assert_same_fit(estimator, X, y, np.arange(2500) % 3 / 2)
    if hasattr(dense, "stderr_"):
        assert_allclose(fitted.stderr_, dense.stderr_, rtol=1e-7)


def test_without_a_hessian_the_answer_and_its_errors_are_still_the_dense_ones():
    X, y = words(12_000, 300, 15)
    X = sparse.hstack([X, sparse.csr_array((12_000, 1))])
    with pytest.warns(lc.DegenerateDataWarning, match="'x300' is constant"):
        fitted = lc.LogisticRegression(l2=1).fit(X, y)
    dense = lc.LogisticRegression(l2=1, solver="newton").fit(X.toarray(), y)
    assert_allclose(fitted.coef_, dense.coef_, atol=1e-7)
    assert_allclose(fitted.stderr_[0, :-1], dense.stderr_[0, :-1], rtol=1e-7)


def test_a_vocabulary_too_wide_to_be_dense_gives_scikit_learns_optimum():
    X, y = words(1500, 30_000, 30)
    X = X[:, np.flatnonzero(X.sum(0))]
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-12).fit(X, y)
    fitted = lc.LogisticRegression(l2=1).fit(X, y)
    tracemalloc.start()
    for estimator in fitted, lc.BernoulliNB(), lc.MultinomialNB():
        estimator.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(fitted.coef_, peer.coef_, atol=1e-5)
    assert peak < X.shape[0] * X.shape[1]  # A byte for each cell.
    with pytest.warns(lc.SeparationWarning):
        assert lc.LogisticRegression().fit(X, y).status_ == "separated"
    for estimator in lc.LogisticRegression(firth=True), lc.LogisticRegression(solver="newton"):
        with pytest.raises(lc.InputError, match="needs a matrix of"):
            estimator.fit(sparse.hstack([X, X]), y)


def test_a_column_of_timestamps_keeps_its_digits():
    X, y = words(2500, 11, 20)
    seconds = 1.7e9 + np.random.default_rng(0).normal(y, 2)
    fitted, dense = assert_same_fit(
        lc.LogisticRegression(), sparse.hstack([X, seconds[:, None]]), y, within=1e-6
    )
    assert_allclose(fitted.coef_, dense.coef_, rtol=1e-8)


@pytest.mark.parametrize("estimator", [lc.BernoulliNB(alpha=0), lc.MultinomialNB(alpha=0)], ids=str)
def test_unsmoothed_counts_rule_out_the_same_classes(estimator):
    X = sparse.csr_array([[1, 0, 2], [3, 1, 0], [0, 0, 1], [1, 0, 1], [0, 0, 4.0]])
    fitted, dense = assert_same_fit(estimator, X, [0, 0, 1, 1, 1], [0.1, 0.2, 0.3, 0.7, 0.1])
    assert_array_equal(
        np.isinf(fitted.predict_log_proba(X)), np.isinf(dense.predict_log_proba(X.toarray()))
    )


@pytest.mark.parametrize("estimator", [lc.LogisticRegression(), lc.BernoulliNB()], ids=str)
def test_cells_stored_twice_or_as_zeros_count_as_their_sum(estimator):
    X, y = words(2500, 12, 20)
    parts = np.c_[X.data - 2.0, np.full(X.nnz, 2)].ravel()
    untidy = sparse.csr_matrix((parts, X.indices.repeat(2), 2 * X.indptr), X.shape)
    assert_same_fit(estimator, untidy, y)
    assert untidy.nnz == 2 * X.nnz


@pytest.mark.parametrize("estimator", [lc.MultinomialNB(), lc.LogisticRegression(l2=1)], ids=str)
def test_text_goes_straight_from_a_vectorizer(estimator):
    texts = ["cheap pills now", "cheap watches now", "lunch at noon", "notes from lunch"]
    pipeline = make_pipeline(CountVectorizer(), estimator).fit(
        texts, ["spam", "spam", "ham", "ham"]
    )
    assert pipeline.predict(["cheap lunch pills", "noon notes"]).tolist() == ["spam", "ham"]


@pytest.mark.parametrize(
    ("estimator", "cell", "message"),
    [
        (lc.LogisticRegression(), np.nan, r"NaN in column 'x1', at row 2 "),
        (lc.MultinomialNB(), -1, r"Negative values in data in column 'x1', at row 2 "),
        (lc.GDA(), 1, "GDA needs dense data"),
        (lc.CategoricalNB(), 1, "CategoricalNB needs dense data"),
        (lc.LikelihoodClassifier("qda"), 1, "needs dense data"),
    ],
    ids=str,
)
def test_what_cannot_be_fitted_is_named(estimator, cell, message):
    with pytest.raises(lc.InputError, match=message):
        estimator.fit(sparse.csc_array([[1, 0], [0, 1], [1, cell]]), [0, 1, 1])
