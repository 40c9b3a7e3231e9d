"""Any matrix, cut into runs of rows, for an algorithm that visits each row in turn."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np

from lincls_jax.aliases import Scalar
from lincls_jax.backend.threads import prefetched
from lincls_jax.data.matrices import LazyMatrix, Matrix, blocks, is_sparse, take, without_offsets
from lincls_jax.rows.block import buffer_rows, power_of_two
from lincls_jax.rows.linear import Linear
from lincls_jax.rows.readers import MARGIN, OVERRUN, Cells, DenseReader, SparseReader, filled

_RUN_CELLS = 2**20  # Few enough that a run which is a copy stays in the cache.


class Scaling(NamedTuple):
    """How to standardise: each column's c and s², as the readers take them."""

    center: np.ndarray
    gains: np.ndarray
    intercept: bool


class Run(NamedTuple):
    reader: DenseReader | SparseReader
    y: Any
    weight: Any  # None means 1.
    count: Scalar
    order: Any = None  # In which to visit the rows. None means as they lie.


class Turns:
    """The runs of each pass. A subclass makes their readers, whose rows start from `origin`."""

    def __init__(self, X: Matrix, y: Any, weight: Any, origin: Any, intercept: bool) -> None:
        self._X, self._y, self._weight, self._intercept = X, y, weight, intercept
        self._origin = origin
        self._width = X.nnz // len(y) + 1 if is_sparse(X) else X.shape[1]
        self._margin = -(-MARGIN // self._width)  # In rows.
        # Each run copies the parameters, so it must be long beside them.
        cells = max(_RUN_CELLS, 8 * X.shape[1])
        self._size = min(buffer_rows(len(y)), power_of_two(cells // self._width))

    @staticmethod
    def of(X: Matrix, y: Any, weight: Any, scaling: Scaling, shuffled: bool) -> "Turns":
        if is_sparse(X):
            return _Sparse(X, y, weight, scaling)
        return _Dense(
            X if isinstance(X, LazyMatrix) else np.asarray(X), y, weight, scaling, shuffled
        )

    def from_user(self, params: Linear) -> Linear:
        """The parameters that the readers take."""
        intercept, coef, _ = params
        level = intercept + self._origin @ coef if self._intercept else np.zeros(coef.shape[1:])
        return Linear(level, coef)

    def to_user(self, params: Linear) -> Linear:
        intercept, coef, _ = params
        return Linear(intercept - self._origin @ coef if self._intercept else None, coef)

    def _reader(self, block: Matrix, rows: slice, index: Any) -> DenseReader | SparseReader:
        raise NotImplementedError

    def one_pass(self, order: np.ndarray | None) -> Iterable[Run]:
        """A `LazyMatrix` takes no order."""
        if len(self._y) > self._size or isinstance(self._X, LazyMatrix):
            return prefetched(self._in_order() if order is None else self._gathered(order))
        run = self._only_run
        return [run if order is None else run._replace(order=filled(order, self._size, np.int32))]

    @cached_property
    def _only_run(self) -> Run:
        order = np.arange(self._size, dtype=np.int32)
        return jax.device_put(self._run(self._X, 0, slice(None))._replace(order=order))

    def _in_order(self) -> Iterator[Run]:
        lazy = isinstance(self._X, LazyMatrix)
        for place, block in blocks(self._X) if lazy else [(slice(0, None), self._X)]:
            n = block.shape[0]
            # The few rows at each end are copied, so that the others need not be.
            end = self._margin if n > self._size else 0
            for start, stop in pairwise(sorted({0, *range(end, n - end, self._size), n - end, n})):
                yield self._run(block, start, slice(place.start + start, place.start + stop))

    def _gathered(self, order: np.ndarray) -> Iterator[Run]:
        for start in range(0, len(order), self._size):
            index = order[start : start + self._size]
            yield self._run(take(self._X, np.pad(index, self._margin)), self._margin, index)

    def _run(self, block: Matrix, start: int, index: Any) -> Run:
        """The rows at `index`, which lie in the block from `start` on."""
        y = self._y[index]
        weight = None if self._weight is None else filled(self._weight[index], self._size, float)
        reader = self._reader(block, slice(start, start + len(y)), index)
        return Run(reader, filled(y, self._size, np.int32), weight, len(y))


class _Dense(Turns):
    def __init__(self, X: Matrix, y: Any, weight: Any, scaling: Scaling, shuffled: bool) -> None:
        (center, gains, intercept), (n, p) = scaling, X.shape
        super().__init__(X, y, weight, center, intercept)
        if not shuffled and isinstance(X, np.ndarray) and X.flags.c_contiguous:
            self._size *= 4 if n > 32 * self._size else 1  # These are views, and each costs a call.
        # LLVM vectorises no shorter loop, and a last partial vector is slow.
        self._filler = 0 if p <= 10 else max(OVERRUN - p, -p % 16)
        self._center = self._widened(center) if center.any() else None
        self._gains = self._widened(gains)

    def from_user(self, params: Linear) -> Linear:
        intercept, coef, _ = super().from_user(params)
        return Linear(intercept, self._widened(coef).T)

    def to_user(self, params: Linear) -> Linear:
        return super().to_user(params._replace(coef=params.coef.T[: self._width]))

    def _widened(self, array: np.ndarray) -> np.ndarray:
        return np.concatenate([array, np.zeros((self._filler, *array.shape[1:]))])

    def _reader(self, block: Matrix, rows: slice, index: Any) -> DenseReader:
        cells = Cells.of(block, rows, self._size * self._width)
        return DenseReader(cells, self._width, self._center, self._gains, float(self._intercept))


class _Sparse(Turns):
    def __init__(self, X: Matrix, y: Any, weight: Any, scaling: Scaling) -> None:
        (center, gains, intercept), origin = scaling, np.zeros(X.shape[1])
        if (center**2 * gains > 1000).any():
            X, origin = without_offsets(X)
        super().__init__(X, y, weight, origin, intercept)
        self._gains, self._drift = filled(gains, len(gains), float), (center - origin) * gains
        self._overlaps = X @ self._drift if self._drift.any() else np.zeros(len(y))
        self._one = intercept + (self._drift * (center - origin)).sum()

    def from_user(self, params: Linear) -> Linear:
        return super().from_user(params)._replace(extra=np.zeros(params.coef.shape[1:]))

    def to_user(self, params: Linear) -> Linear:
        coef = params.coef + np.multiply.outer(self._drift, params.extra)
        return super().to_user(params._replace(coef=coef))

    def _reader(self, block: Matrix, rows: slice, index: Any) -> SparseReader:
        starts = block.indptr[rows.start : rows.stop + 1]
        stored = slice(int(starts[0]), int(starts[-1]))
        # Only a run with far more cells than the average needs longer buffers, and so compiles.
        most = buffer_rows(max(self._size * self._width * 5 // 4, stored.stop - stored.start))
        columns = block.indices.view(f"u{block.indices.itemsize}")
        return SparseReader(
            Cells.of(block.data, stored, most),
            Cells.of(columns, stored, most),
            filled(starts - starts[0], self._size + 1, int),
            filled(self._overlaps[index], self._size, float),
            self._gains,
            self._one,
        )
