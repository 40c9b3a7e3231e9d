"""NumPy rows, fed to compiled code piece by piece.

The row count then causes no recompiling, the data is not copied whole, and every core gets work.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from lincls_jax.aliases import Array
from lincls_jax.data.matrices import SomeRows
from lincls_jax.rows.blocks import (
    aligned,
    block_rows,
    buffer_rows,
    long_block_rows,
    power_of_two,
)
from lincls_jax.rows.layouts import SLACK, ByColumn, ByRow, fill
from lincls_jax.rows.piece import Piece
from lincls_jax.rows.source import Job, Source
from lincls_jax.rows.threads import in_parallel, n_workers

T = TypeVar("T")

_COPIED_CELLS = 2**20  # The most in a piece that is a copy.


class Stream(Source):
    """An array in any memory order and numeric type."""

    stand_in: np.ndarray | None = None

    def __init__(self, X: np.ndarray, y: Any = None, weight: Any = None, spare: Any = None) -> None:
        """`spare` is a dict in which streams pass on their copy buffers."""
        (n, p), block, long_block = X.shape, block_rows(X.shape[1]), long_block_rows(X.shape[1])
        self.X, self.y, self.weight, self.n_rows = X, y, weight, n
        self.dtype = np.dtype(np.float32 if X.dtype == np.float32 else float)
        most = max(long_block, min(power_of_two(_COPIED_CELLS // max(p, 1)), 32 * block))
        self.is_copy = n <= 2 * most  # Up to here, several pieces cost more than one copy.
        self.shared = (
            not self.is_copy and X.flags.forc and X.flags.aligned and X.dtype == self.dtype
        )
        if self.shared:
            self.size = min(power_of_two(n - 3 * SLACK), 8 * most)
        else:
            self.size = buffer_rows(n) if self.is_copy else most
        self.block, self.long_block = min(block, self.size), min(long_block, self.size)
        self.parts = self._shared_parts() if self.shared else _runs(range(n), self.size)
        by_column = p > 1 and not self.is_copy and abs(X.strides[0]) < abs(X.strides[1])
        self._layout = ByColumn if by_column else ByRow
        self._length = self._layout.length(X, self.size, self.shared)
        self._kept: dict[int, Piece] = {}
        self._spare = [] if spare is None else spare.setdefault((self._length, self.dtype), [])

    @property
    def whole(self) -> "Piece | Stream":
        return self._piece(0, []) if self.is_copy else self

    def total(self, job: Job, args: Any) -> Any:
        return job.join(self._of_pieces(job.total, args))

    def map(self, f: Callable[..., Array], *args: Any) -> np.ndarray:
        for i, values in enumerate(self._of_pieces(Job(f).each, args)):
            if i == 0:
                out = np.empty((len(self.X), *values.shape[1:]), values.dtype)
            out[_index(self.parts[i])] = values[: len(self.parts[i])]
        return out

    def _of_pieces(self, run: Callable[[Piece, Any], T], args: Any) -> Iterator[T]:
        def of_piece(i: int) -> T:
            borrowed: list[np.ndarray] = []
            result = run(self._piece(i, borrowed), args)
            if i not in self._kept:
                self._spare += borrowed  # Filling fresh memory takes twice as long.
            return result

        return in_parallel(of_piece, range(len(self.parts)))

    def _shared_parts(self) -> list[Any]:
        """Equal runs of whole blocks, which need no copy; then the few rows at the two ends."""
        n, grain, workers = len(self.X), self.long_block, n_workers()
        grains = (n - 2 * SLACK) // grain
        count = min(-(-grains * grain // (self.size * workers)) * workers, grains)
        cuts = [SLACK + grain * (grains * i // count) for i in range(count + 1)]
        return [range(*ends) for ends in pairwise(cuts)] + _runs(
            np.r_[:SLACK, cuts[-1] : n], self.size
        )

    def _piece(self, i: int, borrowed: list[np.ndarray]) -> Piece:
        piece = self._kept.get(i) or self._load(self.parts[i], borrowed)
        if self.shared or self.is_copy:
            self._kept[i] = piece  # Other pieces are copies, made anew to bound memory.
        return replace(piece, basis=self.basis)

    def _load(self, part: Any, borrowed: list[np.ndarray]) -> Piece:
        # A real row completes the last block. Later blocks are never read, so cost no memory.
        rows, n_filled = _index(part), -(-len(part) // self.long_block) * self.long_block
        if self.shared and isinstance(part, range):
            cells = self._layout.view(self.X, part.start, self._length)
        else:
            borrowed.append(self._buffer())
            cells = self._layout.copy(self.X[rows], borrowed[0], n_filled)

        def column(values: Any, dtype: Any) -> np.ndarray | None:
            if values is None:
                return None
            fill((out := aligned(self.size, dtype))[:n_filled], values[rows])
            return out

        y, weight = column(self.y, np.int32), column(self.weight, float)
        shape = self.size, self.block, self.long_block, self.X.shape[1]
        return Piece(cells, len(part), y, weight, *shape, stand_in=self.stand_in)

    def _buffer(self) -> np.ndarray:
        try:
            return self._spare.pop()
        except IndexError:
            return aligned(self._length, self.dtype)


class Masked(Stream):
    """Most of an array's rows. The others get a weight of 0, which spares a copy."""

    def __init__(self, X: SomeRows, y: Any, weight: Any) -> None:
        labels, weights = np.full(len(X.whole), 0 if y is None else y[0]), np.zeros(len(X.whole))
        labels[X.rows], weights[X.rows] = 0 if y is None else y, 1 if weight is None else weight
        super().__init__(X.whole, labels, weights)
        self.rows, self.n_rows = X.rows, len(X.rows)
        self.stand_in = X.whole[X.rows[0]].astype(float)

    def map(self, f: Callable[..., Array], *args: Any) -> np.ndarray:
        return super().map(f, *args)[self.rows]


def _runs(rows: Any, size: int) -> list[Any]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _index(part: Any) -> Any:
    return slice(part.start, part.stop) if isinstance(part, range) else part
