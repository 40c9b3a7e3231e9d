"""How a piece's cells lie in flat buffers that JAX shares with NumPy: by row, or by column."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lincls_jax.aliases import Array, Scalar
from lincls_jax.rows.blocks import ALIGNMENT, dot, window

SLACK = 16  # Cells, and so rows, within which an aligned address can be found.


class ByRow(NamedTuple):
    cells: Any
    offset: Scalar

    @staticmethod
    def length(X: np.ndarray, size: int, shared: bool) -> int:
        """Of the buffers for a piece of `size` rows, together."""
        return size * X.shape[1] + SLACK

    @staticmethod
    def view(X: np.ndarray, start: int, length: int) -> "ByRow":
        cells, first = _aligned_view(X.reshape(-1), start * X.shape[1], length)
        return ByRow(cells, start * X.shape[1] - first)

    @staticmethod
    def copy(X: np.ndarray, buffer: np.ndarray, n_filled: int) -> "ByRow":
        fill(buffer[: n_filled * X.shape[1]].reshape(n_filled, -1), X)
        return ByRow(buffer, 0)

    def read(self, start: Scalar, size: int, p: int) -> Array:
        return window(self.cells, self.offset + start * p, size * p).reshape(size, p)


class ByColumn(NamedTuple):
    """Each half of the columns has a buffer, whose length need then not follow the row count."""

    halves: Any
    offsets: Any  # For each half, where its columns start.

    @staticmethod
    def length(X: np.ndarray, size: int, shared: bool) -> int:
        step = max(1 << max(X.size.bit_length() - 3, 0), SLACK)
        return 2 * ((X.size - SLACK) // step * step if shared else size * -(-X.shape[1] // 2))

    @staticmethod
    def view(X: np.ndarray, start: int, length: int) -> "ByColumn":
        starts = np.array_split(start + len(X) * np.arange(X.shape[1]), 2)
        views = [_aligned_view(X.T.reshape(-1), each[0], length // 2) for each in starts]
        offsets = [each - first for each, (_, first) in zip(starts, views, strict=True)]
        return ByColumn([cells for cells, _ in views], offsets)

    @staticmethod
    def copy(X: np.ndarray, buffer: np.ndarray, n_filled: int) -> "ByColumn":
        halves, parts = np.split(buffer, 2), np.array_split(X, 2, axis=1)
        for half, part in zip(halves, parts, strict=True):
            fill(half[: n_filled * part.shape[1]].reshape(-1, n_filled).T, part)
        return ByColumn(halves, [n_filled * np.arange(part.shape[1]) for part in parts])

    def read(self, start: Scalar, size: int, p: int) -> Array:
        """Transposed."""
        of_half = jax.vmap(lambda cells, offset: window(cells, offset + start, size), (None, 0))
        return jnp.concatenate(list(map(of_half, self.halves, self.offsets)))


@dataclass(frozen=True)
class Transposed:
    """The matrix Tᵀ, for products. XLA would otherwise move its cells, which takes five times as long."""

    T: Array

    def __matmul__(self, coef: Array) -> Array:
        return dot(coef.T, self.T).T

    def __rmatmul__(self, weights: Array) -> Array:
        return dot(self.T, weights.T).T

    def squares(self, weights: Array) -> Array:
        return weights @ Transposed(self.T**2)


def fill(out: np.ndarray, values: np.ndarray) -> None:
    """The values, and then copies of the first."""
    out[: len(values)], out[len(values) :] = values, values[0]


def _aligned_view(cells: np.ndarray, start: int, length: int) -> tuple[np.ndarray, int]:
    """A window that starts at `start` or before, and where it starts."""
    start = min(start, len(cells) - length)
    start -= (cells.ctypes.data + start * cells.itemsize) % ALIGNMENT // cells.itemsize
    return cells[start : start + length], start
