"""Rows of a matrix, whether it is in NumPy, sparse, on a device or read anew in each pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

BLOCK_CELLS = 2**22  # About how many to read or copy at a time.

Matrix = Any  # A NumPy or JAX array, a SciPy CSR array, or a `LazyMatrix`.


@dataclass(frozen=True)
class LazyMatrix:
    """A matrix of floats that is never whole in memory.

    Args:
        read: starts a pass, and yields all the rows in order, a block at a time. A block is a
            non-empty NumPy matrix that nothing overwrites later.
        columns: the columns' names.
        dtypes: the type that each column is stored in.
    """

    shape: tuple[int, int]
    read: Callable[[], Iterator[np.ndarray]]
    columns: tuple[str, ...] | None = None
    dtypes: tuple[np.dtype, ...] | None = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        whole = np.empty(self.shape, dtype or float)
        for rows, block in blocks(self):
            whole[rows] = block
        return whole


def blocks(X: Matrix) -> Iterator[tuple[slice, Matrix]]:
    """Consecutive rows, and where they lie."""
    n, start = X.shape[0], 0
    size = max(BLOCK_CELLS * n // max(getattr(X, "nnz", n * X.shape[1]), 1), 1)
    for block in (
        X.read() if isinstance(X, LazyMatrix) else (X[i : i + size] for i in range(0, n, size))
    ):
        yield slice(start, start + block.shape[0]), block
        start += block.shape[0]


def take(X: Matrix, rows: np.ndarray) -> Matrix:
    """These rows, in the host's memory. They are sparse if X is."""
    if isinstance(X, np.ndarray):
        return X.take(rows, axis=0) if X.flags.c_contiguous else X[rows]
    if not isinstance(X, LazyMatrix):
        return X[rows] if hasattr(X, "nnz") else np.asarray(X[rows])
    taken = np.empty((len(rows), X.shape[1]))
    for place, block in blocks(X):
        inside = (rows >= place.start) & (rows < place.stop)
        taken[inside] = block[rows[inside] - place.start]
    return taken


def only(X: Matrix, kept: np.ndarray) -> Matrix:
    """The rows where `kept` is true. Those of a large matrix on the host are not copied."""
    large = isinstance(X, np.ndarray) and X.size > 4 * BLOCK_CELLS
    if not (large or isinstance(X, LazyMatrix)):
        return X[np.flatnonzero(kept)]

    def read() -> Iterator[np.ndarray]:
        return (block[kept[rows]] for rows, block in blocks(X) if kept[rows].any())

    shape = int(kept.sum()), X.shape[1]
    return LazyMatrix(shape, read) if large else replace(X, shape=shape, read=read)
