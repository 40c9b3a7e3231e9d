"""A sparse matrix as short runs of non-zeros, each from one row.

XLA unrolls a run, so a product takes a third of the time that single cells would.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree import static

from lincls_jax.aliases import Array, Scalar
from lincls_jax.rows.blocks import aligned, block_rows, power_of_two, shared_size, window

_UNCHECKED: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Runs:
    """Zeros fill each row's last run. Rows past `n_rows` stand for the last real one."""

    values: Any  # (runs, width)
    columns: Any  # (runs, width)
    row: Any  # (runs,)
    first: Any  # (padded rows + 1,): each row's first run
    n_rows: Scalar
    n_columns: int = static()

    @staticmethod
    def of(X: Any, padded_rows: int) -> "Runs":
        n, lengths = X.shape[0], np.diff(X.indptr)
        width = min(power_of_two(X.nnz // n // 2), 8)
        per_row = -(-lengths // width)
        first = np.r_[0, np.cumsum(per_row)]
        count = shared_size(max(int(first[-1]), 1), width)
        spans = np.c_[lengths, per_row * width - lengths].ravel()
        stored = np.repeat(np.tile([True, False], n), spans)

        def spread(cells: np.ndarray, dtype: Any) -> np.ndarray:
            out = aligned(count * width, dtype, np.zeros)
            out[: len(stored)][stored] = cells
            return out.reshape(count, width)

        row = np.pad(np.repeat(np.arange(n, dtype=np.int32), per_row), (0, count - first[-1]))
        first = np.pad(first, (0, padded_rows - n), "edge")
        cells = spread(X.data, float), spread(X.indices, np.int32)
        return Runs(*cells, row, first, np.int64(n), X.shape[1])

    def times(self, coef: Array) -> Array:
        """S @ coef."""

        def add(z: Array, values: Array, columns: Array, row: Array) -> Array:
            terms = ((values[:, i], columns[:, i]) for i in range(values.shape[1]))
            sums = sum(_scaled(v, coef.at[j].get(**_UNCHECKED)) for v, j in terms)
            return z.at[row].add(sums, **_UNCHECKED)

        z = self._fold(add, jnp.zeros((len(self.first) - 1, *coef.shape[1:]), coef.dtype))
        return z[jnp.minimum(jnp.arange(len(z)), self.n_rows - 1)]

    def transposed(self, weights: Array) -> Array:
        """Sᵀ @ weights, which must be zero past `n_rows`."""

        def add(sums: Array, values: Array, columns: Array, row: Array) -> Array:
            terms = _scaled(values, weights.at[row].get(**_UNCHECKED)[:, None])
            return sums.at[columns].add(terms, **_UNCHECKED)

        return self._fold(add, jnp.zeros((self.n_columns, *weights.shape[1:]), weights.dtype))

    def dense(self, start: Scalar, size: int) -> Array:
        """Rows `start` and on, with zeros past `n_rows`."""

        def add(X: Array, values: Array, columns: Array, row: Array) -> Array:
            cells = (row - start)[:, None], columns
            return X.at[cells].add(values, mode="drop", wrap_negative_indices=False)

        ends = self.first[start], self.first[jnp.minimum(start + size, self.n_rows)]
        step = min(_window_runs(*self.values.shape), 16 * power_of_two(size))
        return self._fold(add, jnp.zeros((size, self.n_columns)), *ends, step)

    def _fold(
        self,
        add: Callable[..., Array],
        total: Array,
        start: Any = 0,
        stop: Any = None,
        step: int = 0,
    ) -> Array:
        """Over the windows that hold these runs."""
        step = step or _window_runs(*self.values.shape)
        stop = self.first[-1] if stop is None else stop

        def body(i: Scalar, total: Array) -> Array:
            return add(
                total, *(window(a, i * step, step) for a in (self.values, self.columns, self.row))
            )

        return lax.fori_loop(start // step, -(-stop // step), body, total)


def _window_runs(count: int, width: int) -> int:
    """A power of two that divides a padded count, and keeps a window in the cache."""
    return min(4 * block_rows(width), count & -count)


def _scaled(values: Array, terms: Array) -> Array:
    """Each value times its term, which may have a further axis over scores."""
    return (values if terms.ndim == values.ndim else values[..., None]) * terms
