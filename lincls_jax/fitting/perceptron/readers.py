"""Rows in buffers of a fixed shape, from which compiled code reads one at a time.

A reader multiplies a row into parameters, or adds it to them. It treats a row x as standardised,
to (x − c) s, but keeps the coefficients in the units of x, so that they change by (x − c) s².
Here the parameters always have an intercept.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from lincls_jax.aliases import Array, Scalar
from lincls_jax.backend.arrays import ALIGNMENT, aligned
from lincls_jax.rows.block import window
from lincls_jax.rows.linear import Linear

OVERRUN = 64  # A reader takes whole vectors, so up to this many cells past a row. They count as 0.
MARGIN = OVERRUN + ALIGNMENT // 4  # With this many cells on each side, rows need no copy.
_GROUP = 4  # Sparse cells that are read at once, so that their sum stays in a register.
_AS_GIVEN = [np.dtype(code) for code in ("f4", "f8", "i8", "u4", "u8")]


def item(array: Any, i: Scalar) -> Array:
    """`array[i]`, without the test for a negative index."""
    return lax.dynamic_index_in_dim(array, i, keepdims=False, allow_negative_indices=False)


def filled(values: np.ndarray, length: int, dtype: Any) -> np.ndarray:
    """A buffer with these values, then a few zeros. The rest is never read, so costs no memory."""
    out = aligned(length, dtype)
    out[: values.size].reshape(values.shape)[:] = values
    out[values.size :][:OVERRUN] = 0
    return out


class Cells(NamedTuple):
    """Numbers that lie end to end in a buffer, from `offset` on."""

    buffer: Any
    offset: Scalar

    @staticmethod
    def of(array: np.ndarray, rows: slice, most: int) -> "Cells":
        """Those of `array[rows]`, at most `most`: a view, if JAX can share the memory there."""
        part, length = array[rows], most + MARGIN
        dtype = array.dtype if array.dtype in _AS_GIVEN else np.dtype(float)
        if array.flags.c_contiguous and array.flags.aligned and array.dtype == dtype:
            start = rows.start * math.prod(array.shape[1:])
            first = min(start, array.size - length)
            first -= (array.ctypes.data + first * array.itemsize) % ALIGNMENT // array.itemsize
            if first >= 0 and start + part.size + OVERRUN <= first + length:
                return Cells(array.reshape(-1)[first : first + length], start - first)
        return Cells(filled(part, length, dtype), 0)

    def read(self, start: Scalar, size: int) -> Array:
        return window(self.buffer, self.offset + start, size)


class DenseReader(NamedTuple):
    """Rows of `width` cells. The other vectors may be wider, and are 0 beyond that."""

    cells: Cells
    width: Scalar
    center: Any  # None means 0.
    gains: Any  # s² for each column.
    one: Scalar  # The intercept's column: 0 if there is none.

    def scores(self, i: Scalar, each: list[Linear]) -> list[Array]:
        """The coefficients are transposed, so that each class's are contiguous."""
        return [params.coef @ self._row(i) + params.intercept for params in each]

    def added(self, i: Scalar, params: Linear, step: Array) -> Linear:
        """θ + step ⊗ x."""

        def add() -> Linear:
            coef = params.coef + jnp.tensordot(step, self._row(i) * self.gains, 0)
            return Linear(params.intercept + step * self.one, coef)

        return lax.cond(step.any(), add, lambda: params)

    def _row(self, i: Scalar) -> Array:
        x = self.cells.read(i * self.width, len(self.gains)).astype(float)
        return x if self.center is None else x - self.center


class SparseReader(NamedTuple):
    """The rows of a CSR matrix, each of which costs only its stored cells.

    Centred, a row would change every coefficient. So they are held as coef + extra · c s², and a
    score is x·coef + extra · (x·c s²) + intercept.
    """

    values: Cells
    columns: Cells
    starts: Any
    overlaps: Any  # x·c s² for each row.
    gains: Any  # s² for each column.
    one: Scalar  # The intercept's column, 1 or 0, plus c·c s².

    def scores(self, i: Scalar, each: list[Linear]) -> list[Array]:
        start, stop = item(self.starts, i), item(self.starts, i + 1)

        def gather(group: Scalar, sums: list[Array]) -> list[Array]:
            first = start + group * _GROUP
            j, x = self.columns.read(first, _GROUP), self.values.read(first, _GROUP)
            x = jnp.where(first + jnp.arange(_GROUP) < stop, x, 0).astype(float)
            return [
                z + sum(x[k] * item(params.coef, j[k]) for k in range(_GROUP))
                for z, params in zip(sums, each, strict=True)
            ]

        rest = [params.intercept + params.extra * item(self.overlaps, i) for params in each]
        return lax.fori_loop(0, lax.div(stop - start + _GROUP - 1, _GROUP), gather, rest)

    def added(self, i: Scalar, params: Linear, step: Array) -> Linear:
        def scatter(k: Scalar, coef: Array) -> Array:
            j, x = self.columns.read(k, 1)[0], self.values.read(k, 1)[0].astype(float)
            new = item(coef, j) + x * item(self.gains, j) * step
            return lax.dynamic_update_index_in_dim(coef, new, j, 0, allow_negative_indices=False)

        start = item(self.starts, i)
        stop = jnp.where(step.any(), item(self.starts, i + 1), start)
        return Linear(
            params.intercept + step * (self.one - item(self.overlaps, i)),
            lax.fori_loop(start, stop, scatter, params.coef),
            params.extra - step,
        )
