"""A sequential dataset: any matrix, as a series of buffers of one shape."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np

from lincls_jax.aliases import Scalar
from lincls_jax.backend.threads import prefetched
from lincls_jax.data.matrices import LazyMatrix, Matrix, blocks, take, without_offsets
from lincls_jax.fitting.perceptron.readers import (
    MARGIN,
    OVERRUN,
    Cells,
    DenseReader,
    SparseReader,
    filled,
)
from lincls_jax.fitting.problem import Problem
from lincls_jax.rows.block import buffer_rows, power_of_two, shared_size
from lincls_jax.rows.linear import Linear

_BUFFER_CELLS = 2**20  # Few enough that a buffer which is a copy stays in the cache.


class Buffer(NamedTuple):
    reader: DenseReader | SparseReader
    y: Any
    weight: Any  # None means 1.
    count: Scalar
    order: Any = None  # In which to visit the rows. None means as they lie.


class SequentialDataset:
    """A subclass makes the readers, which see each row less `origin`, and `columns` coefficients.

    Those are more than X has, so that nearby widths share compiled code.
    """

    def __init__(self, problem: Problem, X: Matrix, origin: Any, columns: int, cells: int) -> None:
        self._problem, self._X, self._origin, self._columns = problem, X, origin, columns
        # Each buffer's call copies the parameters, so it must be long beside them.
        most = power_of_two(max(_BUFFER_CELLS, 8 * columns) // cells)
        self._size, self._cells = min(buffer_rows(X.shape[0]), most), cells  # `cells` is a row's.
        self._margin = -(-MARGIN // min(cells, X.shape[1]))  # In rows.

    def from_user(self, params: Linear) -> Linear:
        """The parameters that the readers take."""
        intercept, coef, _ = params
        level = np.zeros(coef.shape[1:]) if intercept is None else intercept + self._origin @ coef
        return Linear(level, self._widened(coef))

    def to_user(self, params: Linear) -> Linear:
        coef = params.coef[: self._X.shape[1]]
        intercept = params.intercept - self._origin @ coef
        return Linear(intercept if self._problem.fit_intercept else None, coef)

    def one_pass(self, order: np.ndarray | None) -> Iterable[Buffer]:
        """A `LazyMatrix` takes no order."""
        if self._X.shape[0] > self._size or isinstance(self._X, LazyMatrix):
            return prefetched(self._in_order() if order is None else self._gathered(order))
        order = np.arange(self._size) if order is None else order
        return [self._only_buffer._replace(order=filled(order, self._size, np.int32))]

    @cached_property
    def _only_buffer(self) -> Buffer:
        return jax.device_put(self._buffer(self._X, 0, slice(None)))

    def _in_order(self) -> Iterator[Buffer]:
        lazy = isinstance(self._X, LazyMatrix)
        for place, block in blocks(self._X) if lazy else [(slice(0, None), self._X)]:
            n = block.shape[0]
            # The few rows at each end are copied, so that the others need not be.
            end = self._margin if n > self._size else 0
            for start, stop in pairwise(sorted({0, *range(end, n - end, self._size), n - end, n})):
                yield self._buffer(block, start, slice(place.start + start, place.start + stop))

    def _gathered(self, order: np.ndarray) -> Iterator[Buffer]:
        for start in range(0, len(order), self._size):
            index = order[start : start + self._size]
            yield self._buffer(take(self._X, np.pad(index, self._margin)), self._margin, index)

    def _buffer(self, block: Matrix, start: int, index: Any) -> Buffer:
        """The rows at `index`, which lie in the block from `start` on."""
        y, weight = self._problem.y[index], self._problem.weight
        weight = None if weight is None else filled(weight[index], self._size, float)
        reader = self._reader(block, slice(start, start + len(y)), index)
        return Buffer(reader, filled(y, self._size, np.int32), weight, len(y))

    def _reader(self, block: Matrix, rows: slice, index: Any) -> DenseReader | SparseReader:
        raise NotImplementedError

    def _widened(self, array: np.ndarray) -> np.ndarray:
        return np.concatenate([array, np.zeros((self._columns - len(array), *array.shape[1:]))])


class DenseDataset(SequentialDataset):
    def __init__(self, problem: Problem, center: Any, gains: Any, shuffled: bool) -> None:
        X, (n, p) = problem.X, problem.X.shape
        X = X if isinstance(X, LazyMatrix) else np.asarray(X)
        # LLVM vectorises no loop shorter than OVERRUN, and a last partial vector is slow.
        columns = p + -p % 4 if p <= 12 else max(OVERRUN, p + -p % 16)
        super().__init__(problem, X, center, columns, columns)
        if not shuffled and isinstance(X, np.ndarray) and X.flags.c_contiguous:
            self._size *= 4 if n > 32 * self._size else 1  # These are views, and each costs a call.
        self._center = self._widened(center) if center.any() else None
        self._gains = self._widened(gains)

    def from_user(self, params: Linear) -> Linear:
        intercept, coef, _ = super().from_user(params)
        return Linear(intercept, coef.T)

    def to_user(self, params: Linear) -> Linear:
        return super().to_user(params._replace(coef=params.coef.T))

    def _reader(self, block: Matrix, rows: slice, index: Any) -> DenseReader:
        cells, one = Cells.of(block, rows, self._size * self._cells), self._problem.fit_intercept
        return DenseReader(cells, block.shape[1], self._center, self._gains, float(one))


class SparseDataset(SequentialDataset):
    def __init__(self, problem: Problem, center: Any, gains: Any, shuffled: bool) -> None:
        X, (n, p) = problem.X, problem.X.shape
        X, origin = without_offsets(X) if (center**2 * gains > 1000).any() else (X, np.zeros(p))
        super().__init__(problem, X, origin, shared_size(p, 1), X.nnz // n + 1)
        self._gains = filled(self._widened(gains), self._columns, float)
        self._drift = (center - origin) * gains
        self._overlaps = X @ self._drift if self._drift.any() else np.zeros(n)
        self._one = problem.fit_intercept + (self._drift * (center - origin)).sum()

    def from_user(self, params: Linear) -> Linear:
        return super().from_user(params)._replace(extra=np.zeros(params.coef.shape[1:]))

    def to_user(self, params: Linear) -> Linear:
        coef = params.coef + np.multiply.outer(self._widened(self._drift), params.extra)
        return super().to_user(params._replace(coef=coef))

    def _reader(self, block: Matrix, rows: slice, index: Any) -> SparseReader:
        starts = block.indptr[rows.start : rows.stop + 1]
        stored = slice(int(starts[0]), int(starts[-1]))
        # Only a buffer with far more cells than the average must be longer, and so compiles.
        most = buffer_rows(max(self._size * self._cells * 5 // 4, stored.stop - stored.start))
        return SparseReader(
            Cells.of(block.data, stored, most),
            Cells.of(block.indices.view(f"u{block.indices.itemsize}"), stored, most),
            filled(starts - starts[0], self._size + 1, int),
            filled(self._overlaps[index], self._size, float),
            self._gains,
            self._one,
        )
