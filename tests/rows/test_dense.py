import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lincls_jax as lc
from lincls_jax.backend.arrays import aligned, is_jax
from lincls_jax.rows.block import portable
from lincls_jax.rows.sources import dense, place

pytestmark = pytest.mark.usefixtures("x64")


def totals(block):
    return block.weight @ block.X, block.weight @ (block.y * block.per_row["z"])


def cells(block):
    return block.X


@portable(fuse=True)
def totals_anywhere(block):
    return *totals(block), block.weight.sum() * is_jax(block.X)


@portable(fuse=True)
def cells_anywhere(block):
    return block.X


@pytest.fixture
def small_pieces(monkeypatch):
    for name, cells in {"FUSED_CELLS": 0, "BLOCK_CELLS": 2**16, "PIECE_CELLS": 2**18}.items():
        monkeypatch.setattr(dense, name, cells)


def offset_by(X, cells):
    out = aligned(X.size + cells, X.dtype)[cells:].reshape(X.shape)
    out[:] = X
    return out


LAYOUTS = {
    **{f"{k} cells past alignment": lambda X, k=k: offset_by(X, k) for k in (0, 1, 7)},
    "float32": lambda X: offset_by(X.astype("float32"), 15),
    "by column": np.asfortranarray,
    "by column, off alignment": lambda X: offset_by(X.T.astype("float32"), 1).T,
    "by column, three of them": lambda X: np.asfortranarray(np.tile(X[:, :3], (33, 1))),
    "some rows of one by column": lambda X: np.asfortranarray(X)[1:],
    "strided": lambda X: np.c_[X, X][::-1, ::2],
    "integers": lambda X: X.astype("int16"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_rows", [4096, 4097, 4127, 4128, 4144, 9000])
def test_every_row_is_seen_exactly_once(layout, n_rows, small_pieces):
    rng = np.random.default_rng(n_rows)
    X = LAYOUTS[layout](rng.integers(99, size=(n_rows, 301)) * 1.0)
    y, z, weight = rng.integers(1, 5, size=(3, len(X)))
    rows, expected = place(X, y, weight * 1.0, {"z": z}), [*weight @ X, weight @ (y * z)]
    for long in False, True:
        assert_array_equal(np.hstack(rows.reduce(totals, long=long)), expected)
    *found, compiled = np.hstack(rows.reduce(totals_anywhere))
    assert_array_equal(found, expected)
    assert (compiled > 0.8 * weight.sum()) == (X.flags.c_contiguous and X.dtype.kind == "f")
    assert_array_equal(rows.map(cells), X)
    assert_array_equal(rows.map(cells_anywhere), X)


@pytest.mark.parametrize("cells", [0, 1, 7])
def test_a_large_array_is_shared_with_jax_not_copied(cells):
    X = offset_by(np.ones((200_000, 10)), cells)
    buffer = dense._Piece.of(None, X, slice(1001, 9001)).cells
    assert np.shares_memory(np.asarray(jax.device_put(buffer)), X)


@pytest.mark.parametrize("estimator", [lc.LogisticRegression(), lc.GaussianNB()], ids=str)
def test_the_compiled_pass_gives_the_fit_of_the_numpy_one(estimator, request):
    data = lc.data.logistic_truth(rows=40_000, features=30, shift=50)
    expected = estimator.fit(data.X, data.y).predict_proba(data.X)
    request.getfixturevalue("small_pieces")
    assert_allclose(estimator.fit(data.X, data.y).predict_proba(data.X), expected, atol=1e-11)


@pytest.mark.parametrize("order", ["C", "F"])
def test_rows_of_weight_0_in_a_large_array_may_hold_anything(order):
    data = lc.data.logistic_truth(rows=150_000, features=30)
    kept = (np.arange(150_000) % 3 > 0) & (np.arange(150_000) > 5000)
    X = np.asarray(np.where(kept[:, None], data.X, np.nan), order=order)
    for estimator in lc.LogisticRegression(), lc.GDA():
        expected = estimator.fit(data.X[kept], data.y[kept]).coef_
        assert_allclose(estimator.fit(X, data.y, kept).coef_, expected, rtol=1e-9)


@pytest.mark.parametrize("estimator", [lc.LogisticRegression(firth=True), lc.QDA()], ids=str)
def test_many_pieces_give_the_fit_of_one(estimator):
    data = lc.data.gaussian_classes(rows=100, features=4)
    many = estimator.fit(np.tile(data.X, (800, 1)), np.tile(data.y, 800)).predict_proba(data.X)
    one = estimator.fit(data.X, data.y, np.full(100, 800)).predict_proba(data.X)
    assert_allclose(many, one, rtol=1e-9)


def test_many_classes_give_numpys_covariances():
    rng = np.random.default_rng(0)
    X, y, weight = (
        rng.normal(size=(140_000, 3)),
        rng.geometric(0.5, 140_000) % 4,
        rng.random(140_000),
    )
    fitted = lc.QDA().partial_fit(X, y, range(5), weight)
    expected = [np.cov(X[y == k].T, aweights=weight[y == k], ddof=0) for k in range(4)]
    assert_allclose(fitted.covariance_[:4], expected, atol=1e-13)
    assert fitted.class_count_[4] == 0
