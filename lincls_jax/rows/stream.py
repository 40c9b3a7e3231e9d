"""NumPy rows, fed to compiled code piece by piece.

The row count then causes no recompiling, the data is not copied whole, and every core gets work.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from lincls_jax.aliases import Array
from lincls_jax.rows.blocks import (
    ALIGNMENT,
    aligned,
    block_rows,
    buffer_rows,
    long_block_rows,
    power_of_two,
)
from lincls_jax.rows.piece import Piece
from lincls_jax.rows.source import Job, Source
from lincls_jax.rows.threads import in_parallel, n_workers

T = TypeVar("T")

_SLACK = 16  # Cells, and so rows, within which an aligned address can be found.
_COPIED_CELLS = 2**20  # The most in a piece that is a copy.


class Stream(Source):
    """An array in any memory order and numeric type."""

    def __init__(self, X: np.ndarray, y: Any = None, weight: Any = None, spare: Any = None) -> None:
        """`spare` is a dict in which streams of one width pass on their copy buffers."""
        (n, p), block = X.shape, block_rows(X.shape[1])
        self.X, self.y, self.weight = X, y, weight
        self.n_rows = n
        self.dtype = np.dtype(np.float32 if X.dtype == np.float32 else float)
        long_block = long_block_rows(p)
        most = max(long_block, min(power_of_two(_COPIED_CELLS // max(p, 1)), 32 * block))
        most *= 2 if most < n <= 2 * most else 1  # Several pieces cost more than one copy here.
        self.shared = (
            n > most + 3 * _SLACK
            and X.flags.c_contiguous
            and X.flags.aligned
            and X.dtype == self.dtype
        )
        if self.shared:
            self.size = min(power_of_two(n - 3 * _SLACK), 8 * most)
        else:
            self.size = min(buffer_rows(n), most)
        self.block, self.long_block = min(block, self.size), min(long_block, self.size)
        self.parts = self._shared_parts() if self.shared else _runs(range(n), self.size)
        self.by_column = len(self.parts) > 1 and abs(X.strides[0]) < abs(X.strides[1])
        self.is_copy = len(self.parts) == 1
        self._kept: dict[int, Piece] = {}
        self._spare = [] if spare is None else spare.setdefault((self.size, self.dtype), [])

    @property
    def whole(self) -> "Piece | Stream":
        return self._piece(0) if self.is_copy else self

    def total(self, job: Job, args: Any) -> Any:
        return job.join(self._of_pieces(job.total, args))

    def map(self, f: Callable[..., Array], *args: Any) -> np.ndarray:
        for i, values in enumerate(self._of_pieces(Job(f).each, args)):
            if i == 0:
                out = np.empty((self.n_rows, *values.shape[1:]), values.dtype)
            out[_index(self.parts[i])] = values[: len(self.parts[i])]
        return out

    def _of_pieces(self, run: Callable[[Piece, Any], T], args: Any) -> Iterator[T]:
        def of_piece(i: int) -> T:
            result = run(piece := self._piece(i), args)
            if i not in self._kept:
                self._spare.append(piece.cells)  # Filling fresh memory takes twice as long.
            return result

        return in_parallel(of_piece, range(len(self.parts)))

    def _shared_parts(self) -> list[Any]:
        """Equal runs of whole blocks, which need no copy; then the few rows at the two ends."""
        n, grain, workers = len(self.X), self.long_block, n_workers()
        grains = (n - 2 * _SLACK) // grain
        count = min(-(-grains * grain // (self.size * workers)) * workers, grains)
        cuts = [_SLACK + grain * (grains * i // count) for i in range(count + 1)]
        return [range(*ends) for ends in pairwise(cuts)] + _runs(
            np.r_[:_SLACK, cuts[-1] : n], self.size
        )

    def _piece(self, i: int) -> Piece:
        piece = self._kept.get(i) or self._load(self.parts[i])
        if self.shared or self.is_copy:
            self._kept[i] = piece  # Other pieces are copies, made anew to bound memory.
        return replace(piece, basis=self.basis)

    def _load(self, part: Any) -> Piece:
        rows, p = _index(part), self.X.shape[1]
        if self.shared and isinstance(part, range):
            cells, offset = self._view(part.start * p)
        else:
            cells, offset = self._buffer(), 0
            order: Any = "F" if self.by_column else "C"
            self._fill(cells[: self.size * p].reshape(self.size, p, order=order), self.X[rows])
        y, weight = (
            None if a is None else self._fill(aligned(self.size, kind), a[rows])
            for a, kind in [(self.y, np.int32), (self.weight, float)]
        )
        shape = self.size, self.block, self.long_block, p, self.by_column
        return Piece(cells, offset, len(part), y, weight, None, *shape)

    def _buffer(self) -> np.ndarray:
        try:
            return self._spare.pop()
        except IndexError:
            return aligned(self.size * self.X.shape[1] + _SLACK, self.dtype)

    def _view(self, first: int) -> tuple[np.ndarray, int]:
        """An aligned window of the cells that holds the piece which starts at cell `first`."""
        cells, length = self.X.reshape(-1), self.size * self.X.shape[1] + _SLACK
        start = min(first, len(cells) - length)
        start -= (cells.ctypes.data + start * cells.itemsize) % ALIGNMENT // cells.itemsize
        return cells[start : start + length], first - start

    def _fill(self, out: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Complete the last block with a real row. Later blocks are never read, so cost no memory."""
        out[: len(values)] = values
        out[len(values) : -(-len(values) // self.long_block) * self.long_block] = values[0]
        return out


def _runs(rows: Any, size: int) -> list[Any]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _index(part: Any) -> Any:
    return slice(part.start, part.stop) if isinstance(part, range) else part
