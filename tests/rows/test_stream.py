import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lincls_jax as lc
from lincls_jax.rows.blocks import aligned
from lincls_jax.rows.stream import Stream

pytestmark = pytest.mark.usefixtures("x64")


def totals(block):
    return block.weight @ block.X, block.weight @ block.y


def cells(block):
    return block.X


def offset_by(X, cells):
    out = aligned(X.size + cells, X.dtype)[cells:].reshape(X.shape)
    out[:] = X
    return out


LAYOUTS = {
    **{f"{k} cells past alignment": lambda X, k=k: offset_by(X, k) for k in (0, 1, 7)},
    "float32": lambda X: offset_by(X.astype("float32"), 15),
    "by column": np.asfortranarray,
    "strided": lambda X: np.c_[X, X][::-1, ::2],
    "integers": lambda X: X.astype("int16"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_rows", [2048, 2049, 2096, 2097, 4144, 4145, 9000])
def test_every_row_is_seen_exactly_once(layout, n_rows):
    rng = np.random.default_rng(n_rows)
    X = LAYOUTS[layout](rng.integers(99, size=(n_rows, 301)) * 1.0)
    y, weight = rng.integers(3, size=n_rows), rng.integers(1, 5, size=n_rows) * 1.0
    stream = Stream(X, y, weight)
    for long in False, True:
        assert_array_equal(np.hstack(stream.reduce(totals, long=long)), [*weight @ X, weight @ y])
    assert_array_equal(stream.map(cells), X)


def test_a_large_array_is_shared_with_jax_not_copied():
    X = np.ones((200_000, 10))
    piece = Stream(X)._piece(1)
    assert np.shares_memory(np.asarray(jax.device_put(piece.cells)), X)


@pytest.mark.parametrize("estimator", [lc.LogisticRegression(firth=True), lc.QDA()], ids=str)
def test_many_pieces_give_the_fit_of_one(estimator):
    data = lc.data.gaussian_classes(rows=100, features=4)
    many = estimator.fit(np.tile(data.X, (800, 1)), np.tile(data.y, 800)).predict_proba(data.X)
    one = estimator.fit(data.X, data.y, np.full(100, 800)).predict_proba(data.X)
    assert_allclose(many, one, rtol=1e-9)
