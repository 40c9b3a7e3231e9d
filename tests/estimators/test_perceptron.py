"""The perceptron against the textbook's loop, on every kind of matrix."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import lincls_jax as lc
from lincls_jax.backend import compiler
from lincls_jax.data.matrices import LazyMatrix
from lincls_jax.errors import InputError
from lincls_jax.fitting import named
from lincls_jax.fitting.perceptron import dataset

pytestmark = pytest.mark.filterwarnings("ignore:The perceptron did not converge")

rng = np.random.default_rng(0)
X = rng.gamma(2, size=(300, 13)) * (rng.random((300, 13)) < 0.5)
X[7] = 0
X[:, 3] = 0
labels = (X[:, :3] + rng.normal(size=(300, 3))).argmax(1)
weights = rng.uniform(0.5, 2, 300)


def textbook(X, y, weight, max_iter, shuffle, average, standardize, fit_intercept, learning_rate):
    """Each class's (b, w) in the units of X, and the mean criterion after each pass."""
    center = np.average(X, 0, weight) * standardize * fit_intercept
    spread = np.average((X - center) ** 2, 0, weight) ** (standardize / 2)
    scale = 1 / np.where(spread > 0, spread, np.inf)
    A = np.c_[np.full(len(X), fit_intercept), (X - center) * scale]
    theta, seen, trace = np.zeros((y.max() + 1, A.shape[1])), [], []
    for t in range(max_iter):
        for i in np.random.default_rng([0, t]).permutation(len(y)) if shuffle else range(len(y)):
            winner = len(theta) - 1 - (theta @ A[i])[::-1].argmax()
            moves = np.eye(len(theta))[y[i]] - np.eye(len(theta))[winner]
            moves[0] *= len(theta) > 2  # Two classes have one score.
            seen.append(theta := theta + learning_rate * weight[i] * np.outer(moves, A[i]))
        answer = np.mean(seen, 0) if average else theta
        Z = A @ answer.T
        trace.append(np.average(Z[np.arange(len(y)), y] - Z.max(1), weights=weight))
    coef = answer[:, 1:] * scale
    return np.c_[answer[:, 0] - coef @ center, coef][int(len(theta) == 2) :], trace


def theta_of(fitted):
    return np.c_[fitted.intercept_, fitted.coef_]


def lazy(X, size=70):
    return LazyMatrix(X.shape, lambda: (X[i : i + size] for i in range(0, len(X), size)))


@pytest.fixture
def short_buffers(monkeypatch):
    monkeypatch.setattr(dataset, "_BUFFER_CELLS", 512)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("n_classes", "average", "weighted", "several_buffers"),
    [
        (2, False, False, True),
        (3, True, True, True),
        (2, True, True, False),
        (3, False, False, False),
    ],
)
def test_every_option_gives_the_textbooks_steps(
    kind, n_classes, average, weighted, several_buffers, request
):
    if several_buffers:
        request.getfixturevalue("short_buffers")
    y, weight = labels.clip(0, n_classes - 1), weights if weighted else np.ones(300)
    for shuffle, standardize, intercept in np.ndindex(2, 2, 2):
        options = {
            "max_iter": 3,
            "shuffle": bool(shuffle),
            "average": average,
            "standardize": bool(standardize),
            "fit_intercept": bool(intercept),
            "learning_rate": 0.5,
        }
        fitted = lc.Perceptron(**options).fit(kind(X), y, weight if weighted else None)
        theta, trace = textbook(X, y, weight, **options)
        assert_allclose(theta_of(fitted), theta, atol=1e-10)
        assert_allclose(fitted.trace_, trace, rtol=1e-10)


def shifted(X, cells):
    """The same matrix at another address, with NaN on both sides."""
    memory = np.full(X.size + 16, np.nan, X.dtype)
    memory[cells : cells + X.size] = X.ravel()
    return memory[cells : cells + X.size].reshape(X.shape)


@pytest.mark.usefixtures("short_buffers")
@pytest.mark.parametrize("shuffle", [False, True])
def test_the_kind_of_matrix_changes_nothing(shuffle, tmp_path):
    counts, y = np.round(4 * X), labels > 0  # Their sums are exact.
    estimator = lc.Perceptron(2, shuffle, standardize=False)
    expected = theta_of(estimator.fit(counts, y))
    np.save(tmp_path / "X.npy", counts)
    for matrix in [
        *(shifted(counts, cells) for cells in range(8)),
        *(shifted(counts.astype("f4"), cells) for cells in range(16)),
        np.asfortranarray(counts),
        counts.astype(np.uint8),
        counts.astype(">f8"),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        jnp.asarray(counts),
        lazy(counts),
        lazy(counts, 1),
        sparse.csr_array(counts.astype(int)),
        sparse.csc_matrix(counts.astype(np.uint8)),
    ]:
        assert_array_equal(theta_of(estimator.fit(matrix, y)), expected)


def test_rows_that_cannot_be_shuffled_in_memory_are_refused_with_advice():
    class Huge(LazyMatrix):
        def __array__(self, *_: Any, **__: Any):
            raise MemoryError

    huge = Huge(X.shape, lazy(X).read)
    with pytest.raises(InputError, match="shuffle=False, or pass shuffled batches to partial_fit"):
        lc.Perceptron().fit(huge, labels)
    assert lc.Perceptron(2, shuffle=False).fit(huge, labels).n_iter_ == 2


def test_sparse_batches_continue_like_dense_ones_beside_a_column_of_timestamps():
    stamped = np.c_[X[:, 1:], 1.7e9 + 100 * X[:, 0]]
    dense = lc.Perceptron(average=True)
    thin = clone(dense)
    for rows in np.split(np.arange(300), 3):
        dense.partial_fit(stamped[rows], labels[rows], [0, 1, 2], weights[rows])
        thin.partial_fit(sparse.csr_array(stamped[rows]), labels[rows], [0, 1, 2], weights[rows])
    # The timestamps' mean is known to 1e-7, which is 1e-9 of their spread.
    assert_allclose(thin.coef_, dense.coef_, rtol=1e-6)
    assert_allclose(thin.decision_function(stamped), dense.decision_function(stamped), atol=1e-4)


@pytest.mark.usefixtures("short_buffers")
def test_a_sparse_row_may_be_far_longer_than_the_average():
    uneven = np.zeros((300, 600))
    uneven[:, :13], uneven[100:108] = X, rng.normal(size=(8, 600))
    estimator = lc.Perceptron(2, shuffle=False)
    expected = textbook(uneven, labels, np.ones(300), 2, False, False, False, True, 1)[0]
    assert_allclose(theta_of(estimator.fit(sparse.csr_array(uneven), labels)), expected, atol=1e-10)


def test_the_average_is_exact_on_a_sparse_matrix_too_large_to_make_dense():
    n = 200_000
    one_each, y = sparse.eye_array(n, format="csr"), np.arange(n) % 2
    fitted = lc.Perceptron(shuffle=False, average=True, fit_intercept=False).fit(one_each, y)
    assert (fitted.status_, fitted.n_iter_) == ("converged", 1)
    assert_allclose(fitted.coef_[0], (y - 1) * (1 - np.arange(n) / n))


def test_wide_rows_are_summed_like_narrow_ones():
    """XLA would hand sums as long as these to a library, or to several threads."""
    wide = rng.normal(size=(12, 70_000))
    for y in labels[:12], labels[:12].clip(0, 1):
        fitted = lc.Perceptron(1, shuffle=False).fit(wide, y)
        expected = textbook(wide, y, np.ones(12), 1, False, False, False, True, 1)[0]
        assert_allclose(theta_of(fitted), expected, atol=1e-10)


def test_mistakes_that_cancel_are_not_convergence():
    """After each pass θ = 0, where the two rows of class 0 are wrong and their updates sum to 0."""
    fitted = lc.Perceptron(3, shuffle=False, fit_intercept=False)
    assert fitted.fit([[1, 0], [-1, 0], [0, 1]], [0, 0, 1]).status_ == "max_steps"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "solver",
    [
        lc.solvers.StochasticAscent(0.05),
        lc.solvers.StochasticAscent(0.05, batch_size=32, key=jax.random.key(0)),
    ],
    ids=["rows in order", "shuffled batches"],
)
def test_mini_batches_of_sparse_rows_are_the_dense_ones(solver, monkeypatch):
    monkeypatch.setattr(named, "LARGEST_HESSIAN", 0)  # Only the steps matter here.
    estimator = lc.LogisticRegression(l2=1, solver=solver, max_iter=3)
    expected = theta_of(estimator.fit(X, labels > 0))
    assert_allclose(theta_of(estimator.fit(sparse.csr_array(X), labels > 0)), expected, atol=1e-12)


def test_a_sparse_mini_batch_too_large_to_make_dense_is_refused():
    solver = lc.solvers.StochasticAscent(0.05, batch_size=256)
    with pytest.raises(InputError, match="batch_size can be at most 168"):
        lc.LogisticRegression(solver=solver).fit(sparse.eye_array(300, 100_000), labels > 0)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_nearby_widths_share_a_program(kind, monkeypatch):
    wide = np.c_[X, np.zeros((300, 50))]
    lc.Perceptron(1).fit(kind(wide[:, :20]), labels)
    monkeypatch.delattr(compiler, "_jit")
    for width in 21, 37, 63:
        assert lc.Perceptron(1).fit(kind(wide[:, :width]), labels).coef_.shape == (3, width)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [lc.Perceptron(2), lc.LogisticRegression(1.0, solver="stochastic_ascent", max_iter=2)],
    ids=["perceptron", "stochastic ascent"],
)
def test_an_option_that_xla_does_not_know_changes_no_result(estimator, monkeypatch):
    expected = estimator.fit(X, labels > 0).trace_
    compiler._slot.cache_clear()
    for table in compiler.WIDE, compiler.SMALL, compiler.NATIVE:
        monkeypatch.setitem(table, "xla_cpu_no_such_option", True)
    assert_allclose(estimator.fit(X, labels > 0).trace_, expected, rtol=1e-9)
    compiler._slot.cache_clear()
