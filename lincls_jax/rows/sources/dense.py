"""A NumPy array's rows, in any memory order and numeric type, summed on every core.

There are three ways to apply a function to them, and none copies the whole of a large array:

- A `portable` one runs in NumPy, on slices.
- If it is also marked `fuse` and the array is large, it is compiled, and reads the array in place.
- Any other is compiled, and given copies of a fixed number of rows.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree import static

from lincls_jax.aliases import Array, Scalar
from lincls_jax.backend.arrays import ALIGNMENT
from lincls_jax.backend.compiler import Kernel
from lincls_jax.backend.devices import on_accelerator, on_cpu
from lincls_jax.backend.threads import in_parallel, n_cores, require_go_ahead
from lincls_jax.data.matrices import take
from lincls_jax.rows.block import (
    Rows,
    block_rows,
    buffer_rows,
    fitting_rows,
    fold,
    power_of_two,
    stack,
    window,
)
from lincls_jax.rows.sources.source import Job, Source
from lincls_jax.rows.standardize import Basis, Standardized

T = TypeVar("T")

BLOCK_CELLS = 2**19  # Few enough to be in the cache still when they are read a second time.
MOST_BLOCK_ROWS = 2**14
# The most that are standardised once and for all; and the most, if the basis is not mild.
COPIED_CELLS, AWKWARD_CELLS = 2**16, 2**22
FUSED_CELLS = 2**24  # The fewest for which compiling repays itself within a few fits.
PIECE_CELLS = 2**22  # The most in one compiled call.

_total, _each = Kernel(Job.traced_total), Kernel(Job.traced_each)


class Dense(Source):
    _mild = True
    _whole: Rows | None = None  # The rows as one block, if they are a small copy.

    def in_basis(self, basis: Basis | None) -> Self:
        other, X = super().in_basis(basis), self.rows.X
        other._mild = basis is None or basis.is_mild
        if basis is None or not isinstance(X, np.ndarray):
            return other
        short_rows = X.shape[1] < 32  # BLAS and NumPy are quicker on those in column-major order.
        small = X.size <= COPIED_CELLS * (4 if short_rows else 1)
        if small or (X.size <= AWKWARD_CELLS and not other._mild):
            X = basis(X, order="F" if short_rows else "K")
            other = type(self)(replace(self.rows, X=X), self.n_rows)
            other._whole = other.block_of(X, slice(0, len(X))) if small else None
        return other

    def total(self, job: Job, args: Any) -> Any:
        if self._whole and hasattr(job.f, "portable") and job.width * self.n_rows <= BLOCK_CELLS:
            require_go_ahead()
            return job.f(self._whole, *args)

        def of_share(places: list[slice]) -> Any:
            return job.join(self._apply(job, args, place, _total) for place in places)

        return job.join(self._on_every_core(of_share, job))

    def each(self, job: Job, args: Any) -> np.ndarray:
        out: list[np.ndarray] = []

        def of_share(places: list[slice]) -> None:
            for place in places:
                values = self._apply(job, args, place, _each)[: place.stop - place.start]
                if not out:  # Should two threads both append, both use the first.
                    out.append(np.empty((self.rows.X.shape[0], *values.shape[1:]), values.dtype))
                out[0][place] = values

        list(self._on_every_core(of_share, job))
        return out[0]

    def _on_every_core(self, f: Callable[[list[slice]], T], job: Job) -> list[T]:
        places = self._places(job)
        with on_cpu() if on_accelerator() else nullcontext():
            if len(places) == 1:
                return [f(places)]
            count = min(n_cores(), len(places))
            return list(in_parallel(f, [places[i::count] for i in range(count)]))

    def _places(self, job: Job) -> list[slice]:
        """The pieces that are read in place, and then equal blocks of the other rows."""
        n, size = self.rows.X.shape[0], self._block_rows(job)
        if n <= size:
            return [slice(0, n)]
        if not (piece := self._piece_rows(job)):
            return _cut(0, n, size)
        # An aligned window starts a few cells early and ends late, so the ends are left to NumPy.
        starts = range(ALIGNMENT, n - ALIGNMENT - piece, piece)
        rest = _cut(starts[-1] + piece, n, size)
        return [slice(start, start + piece) for start in starts] + rest + [slice(0, ALIGNMENT)]

    def _block_rows(self, job: Job) -> int:
        usual = min(max(BLOCK_CELLS // self.rows.X.shape[1], 32), MOST_BLOCK_ROWS)
        size = fitting_rows(usual, job.long, job.width, 4 * BLOCK_CELLS)
        return size if hasattr(job.f, "portable") else power_of_two(size)

    def _piece_rows(self, job: Job) -> int:
        """0 unless the job is compiled to read the array in place."""
        X = self.rows.X
        if not (
            isinstance(X, np.ndarray) and X.size >= FUSED_CELLS and getattr(job.f, "fuse", False)
        ):
            return 0
        rows = power_of_two(min(PIECE_CELLS // X.shape[1], len(X) // 8))
        shared = X.flags.c_contiguous and X.flags.aligned and X.dtype in (np.float32, np.float64)
        return rows * (shared and rows > max(self._block_rows(job), ALIGNMENT))

    def _apply(self, job: Job, args: Any, place: slice, kernel: Kernel[Any]) -> Any:
        require_go_ahead()
        if place.stop - place.start == self._piece_rows(job):
            rest = replace(self.rows, X=None).each(lambda array: array[place])
            return kernel.fetch(job, _Piece.of(rest, self.rows.X, place), self.basis, args)
        if hasattr(job.f, "portable"):
            return job.f(self.block_of(self._matrix(job, place), place), *args)
        block = self.block_of(self._matrix(job, place), place)
        size = min(buffer_rows(self.rows.X.shape[0]), self._block_rows(job))
        block = Rows.padded(block.X, block.y, block.weight, size, block.per_row)
        return kernel.fetch(job, block, None, args)

    def _matrix(self, job: Job, place: slice) -> Any:
        X = self.rows.X
        X = X[place] if isinstance(X, np.ndarray) else take(X, np.arange(place.start, place.stop))
        if self.basis is None:  # BLAS would copy a slice that has gaps, for every product.
            return X if X.flags.forc and X.dtype == float else X.astype(float)
        if X.flags.forc and getattr(job.f, "products", False) and self._mild:
            return Standardized(X.astype(float, copy=False), self.basis)
        return self.basis(X)


def _cut(start: int, stop: int, most: int) -> list[slice]:
    """Equal blocks of at most so many rows, as many for each core."""
    count = min(-(-(stop - start) // (most * n_cores())) * n_cores(), stop - start)
    ends = (start + (stop - start) * i // count for i in range(count + 1))
    return [slice(a, b) for a, b in pairwise(ends)]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Piece:
    """Rows whose X lies in a flat buffer that JAX shares with NumPy, from `offset` on."""

    cells: Array
    offset: Scalar
    rest: Rows
    n_rows: int = static()
    n_features: int = static()

    @staticmethod
    def of(rest: Rows, X: np.ndarray, place: slice) -> "_Piece":
        cells, p = X.reshape(-1), X.shape[1]
        offset = X[place].ctypes.data % ALIGNMENT // X.itemsize
        length = (place.stop - place.start) * p + ALIGNMENT // X.itemsize
        return _Piece(
            cells[place.start * p - offset :][:length], offset, rest, place.stop - place.start, p
        )

    def reduce(self, f: Callable[..., T], *args: Any, combine: Any, long: bool, width: int) -> T:
        size = min(fitting_rows(block_rows(self.n_features), long, width), self.n_rows)
        return fold(lambda i: f(self._block(i, size), *args), self.n_rows // size, combine)

    def map(self, f: Callable[..., Array], *args: Any, width: int) -> Array:
        size = min(fitting_rows(block_rows(self.n_features), False, width), self.n_rows)
        return stack(lambda i: f(self._block(i, size), *args), self.n_rows, size)

    def _block(self, i: Scalar, size: int) -> Rows:
        X = window(self.cells, self.offset + i * size * self.n_features, size * self.n_features)
        rest = self.rest.each(lambda array: window(array, i * size, size))
        y = jnp.zeros(size, int) if rest.y is None else rest.y
        weight = jnp.ones(size) if rest.weight is None else rest.weight
        return Rows(X.reshape(size, -1).astype(float), y, weight, per_row=rest.per_row)
