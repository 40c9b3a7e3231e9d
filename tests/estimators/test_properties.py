"""What must not change a fit, for every estimator to which it applies."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import lincls_jax as lc

pytestmark = pytest.mark.filterwarnings("ignore:The perceptron did not converge")

# Each with its number of classes. A new estimator joins one of these.
UNIT_FREE = [
    (lc.LogisticRegression(), 2),
    (lc.LogisticRegression(), 3),
    (lc.LogisticRegression(firth=True), 2),
    (lc.LikelihoodClassifier("probit"), 2),
    (lc.GDA(ddof=1), 3),
    (lc.GDA(shrinkage="auto"), 3),
    (lc.QDA(), 3),
    (lc.QDA(shrinkage=0.3), 3),
    (lc.FisherLDA(), 3),
    (lc.GaussianNB(), 3),
    (lc.GaussianNB(shared_variance=True, ddof=1), 3),
    (lc.NaiveBayes(), 3),
]
COUNTING = [(lc.BernoulliNB(), 3), (lc.MultinomialNB(), 3), (lc.CategoricalNB(), 3)]
PERCEPTRONS = [(lc.Perceptron(max_iter=5), 2), (lc.Perceptron(max_iter=5, average=True), 3)]
ORDER_FREE = [*UNIT_FREE, *COUNTING, (lc.LogisticRegression(l2=2.0), 3)]
CLOSED = [case for case in ORDER_FREE if hasattr(case[0], "partial_fit")]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: f"{case[0]}-{case[1]}")


@pytest.fixture(params=[0, 1, 2])
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def table(case, rng):
    y = rng.permutation(np.arange(60) % case[1])
    if any(case is other for other in COUNTING):
        return rng.poisson(1 + y[:, None] * [0.3, 0, 0.2, 0.1]).clip(0, 2) * 1.0, y
    return rng.normal(size=(60, 4)) @ np.tri(4) + 0.1 * rng.normal(size=(3, 4))[y], y


def output(case, X, y, weight=None, query=None):
    return scores(clone(case[0]).fit(X, y, weight), X if query is None else query)


def scores(fitted, X):
    return (
        fitted.predict_log_proba(X)
        if hasattr(fitted, "predict_proba")
        else fitted.decision_function(X)
    )


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-8, atol=1e-9)


@each(ORDER_FREE)
def test_a_weight_of_three_equals_three_copies(case, table, rng):
    (X, y), counts = table, rng.integers(1, 4, size=60)
    close(output(case, X, y, counts), output(case, X.repeat(counts, 0), y.repeat(counts), query=X))


@each([*ORDER_FREE, *PERCEPTRONS])
def test_a_weight_of_zero_deletes_the_row_whatever_it_holds(case, table):
    X, y = table
    wild = np.insert(X, [0, 30], [[1e300], [-1e300]], 0), np.insert(y, [0, 30], [0, 7])
    close(output(case, *wild, np.insert(np.ones(60), [0, 30], 0), X), output(case, X, y))


@each(ORDER_FREE)
def test_the_order_of_the_rows_changes_nothing(case, table, rng):
    (X, y), order = table, rng.permutation(60)
    close(output(case, X[order], y[order], query=X), output(case, X, y))


@each([*ORDER_FREE, *PERCEPTRONS])
def test_the_order_of_the_columns_changes_nothing(case, table, rng):
    X, y = table
    close(output(case, np.asfortranarray(X[:, rng.permutation(4)]), y), output(case, X, y))


@each([*UNIT_FREE, *PERCEPTRONS])
def test_units_and_offsets_change_nothing(case, table, rng):
    X, y = table
    scale = rng.permutation([1e-12, -1e-3, 3e4, 1e15])
    close(output(case, (X + rng.permutation([0, 10, -1e3, 1e4])) * scale, y), output(case, X, y))


@each(ORDER_FREE)
def test_the_names_of_the_labels_change_nothing(case, table):
    X, y = table
    close(output(case, X, np.array(["c", "b", "a"])[y])[:, ::-1], output(case, X, y))


@pytest.mark.filterwarnings("ignore::lincls_jax.DegenerateDataWarning")  # Of the first few rows.
@each(CLOSED)
def test_partial_fits_equal_one_fit_on_all_rows(case, table, rng):
    (X, y), weight = table, rng.integers(0, 4, size=60)
    whole, parts = clone(case[0]).fit(X, y, weight), clone(case[0])
    for rows in np.split(np.argsort(y), [1, 2, 21, 40]):
        parts.partial_fit(X[rows], y[rows], [0, 1, 2], weight[rows])
    close(scores(parts, X), scores(whole, X))
    close(parts.log_likelihood_, whole.log_likelihood_)


@each([*ORDER_FREE, *PERCEPTRONS])
def test_saving_and_pickling_keep_every_bit(case, table, tmp_path):
    X, y = (
        pd.DataFrame(table[0], columns=["a", "=b", "ü", "d d"]),
        np.array(["x", "y", "z"])[table[1]],
    )
    fitted = clone(case[0]).fit(X, y)
    fitted.save(tmp_path / "model")
    backwards = X.iloc[:, ::-1]
    for copy in lc.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted)):
        assert_array_equal(scores(copy, X), scores(fitted, X))
        # pandas 2 changes the memory order with the columns', and so the order of each row's sum.
        assert_array_equal(scores(copy, backwards), scores(fitted, backwards))
        assert_allclose(scores(copy, backwards), scores(fitted, X), rtol=1e-13, atol=1e-14)
        assert_array_equal(copy.predict(X), fitted.predict(X), strict=True)
        assert (repr(copy), str(copy.summary())) == (repr(fitted), str(fitted.summary()))
