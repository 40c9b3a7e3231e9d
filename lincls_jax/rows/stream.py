"""NumPy rows, fed to compiled code in pieces of a fixed shape.

The row count then causes no recompiling, the data is not copied whole, and every core gets work.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree import static

from lincls_jax.aliases import Array, Scalar
from lincls_jax.rows.basis import Basis
from lincls_jax.rows.blocks import Rows, add, block_rows, fold, full_precision, window
from lincls_jax.rows.threads import call_once_compiled, in_parallel, kernel

T = TypeVar("T")

_ALIGNMENT = 64  # On a CPU, JAX shares a NumPy buffer only if it starts at a multiple of this.
_PIECE_BLOCKS = 16


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Piece:
    """Up to `size` rows, whose cells lie in `cells` from `offset` on. It can be traced."""

    cells: Any
    offset: Scalar
    n_rows: Scalar
    y: Any
    weight: Any  # None means 1.
    basis: Basis | None
    size: int = static()
    block: int = static()
    n_features: int = static()
    by_column: bool = static()

    def reduce(self, f: Callable[..., T], *args: Any, combine: Callable[[T, T], T] = add) -> T:
        if self.size == self.block:
            return self._block(0).reduce(f, *args)
        return fold(lambda i: f(self._block(i), *args), -(-self.n_rows // self.block), combine)

    def map(self, f: Callable[..., Array], *args: Any) -> Array:
        """`f(block, *args)` of each block, stacked."""
        with full_precision():
            of_block = jax.jit(lambda i: f(self._block(i), *args))
            if self.size == self.block:
                return of_block(0)
            shape = jax.eval_shape(of_block, 0)
            return lax.fori_loop(
                0,
                -(-self.n_rows // self.block),
                lambda i, out: lax.dynamic_update_slice_in_dim(out, of_block(i), i * self.block, 0),
                jnp.empty((self.size, *shape.shape[1:]), shape.dtype),
            )

    def _block(self, i: Scalar) -> Rows:
        start, p = i * self.block, self.n_features
        if self.by_column:
            X = window(self.cells[: p * self.size].reshape(p, -1), start, self.block, axis=1).T
        else:
            X = window(self.cells, self.offset + start * p, self.block * p).reshape(-1, p)
        X = X.astype(float)
        y = jnp.zeros(self.block, int) if self.y is None else window(self.y, start, self.block)
        weight = 1.0 if self.weight is None else window(self.weight, start, self.block)
        weight = jnp.where(start + jnp.arange(self.block) < self.n_rows, weight, 0).astype(float)
        return Rows(X if self.basis is None else self.basis(X), y, weight, self.block)


class Stream:
    """Rows of positive weight, in any memory order and numeric type, summed in float64."""

    def __init__(self, X: np.ndarray, y: Any = None, weight: Any = None) -> None:
        self.X, self.y, self.weight = X, y, weight
        self.basis: Basis | None = None
        block = block_rows(X.shape[1])
        self.size = min(max(128, 1 << (len(X) - 1).bit_length()), _PIECE_BLOCKS * block)
        self.block = min(block, self.size)
        self.n_blocks = -(-len(X) // self.block)
        self.starts = range(0, len(X), self.size)
        self.dtype = np.dtype(np.float32 if X.dtype == np.float32 else float)
        self.by_column = len(self.starts) > 1 and abs(X.strides[0]) < abs(X.strides[1])
        self._kept: dict[int, Piece] = {}

    def in_basis(self, basis: Basis | None) -> "Stream":
        """The same rows, seen in other coordinates."""
        other = object.__new__(Stream)
        other.__dict__ = self.__dict__ | {"basis": basis}
        return other

    @property
    def whole(self) -> "Piece | Stream":
        """These rows in a form that can be traced, if they are few enough."""
        return self._piece(0) if len(self.starts) == 1 else self

    def reduce(self, f: Callable[..., T], *args: Any, combine: Callable[[T, T], T] = add) -> T:
        """As `Rows.reduce`. `f` must be hashable, and the same for the same computation."""
        job = _Job(f, combine)

        def total(start: int) -> T:
            return jax.device_get(call_once_compiled(_reduce, job, self._piece(start), args))

        join = _add_on_host if combine is add else jax.jit(combine)
        return reduce(join, in_parallel(total, self.starts))

    def map(self, f: Callable[..., Array], *args: Any) -> np.ndarray:
        """`f(block, *args)`, which gives one result for each row, in NumPy."""
        job = _Job(f, add)

        def of_piece(start: int) -> np.ndarray:
            part = call_once_compiled(_map, job, self._piece(start), args)
            return np.asarray(part)[: len(self.X) - start]

        for start, part in zip(self.starts, in_parallel(of_piece, self.starts), strict=True):
            if start == 0:
                out = np.empty((len(self.X), *part.shape[1:]), part.dtype)
            out[start : start + self.size] = part
        return out

    @cached_property
    def _shareable(self) -> bool:
        return self.X.flags.c_contiguous and self.X.flags.aligned and self.X.dtype == self.dtype

    def _piece(self, start: int) -> Piece:
        piece = self._kept.get(start) or self._load(start)
        if self._shareable or len(self.starts) == 1:
            self._kept[start] = piece  # Other pieces are copies, made anew to bound memory.
        return replace(piece, basis=self.basis)

    def _load(self, start: int) -> Piece:
        part = slice(start, start + self.size)
        n_rows, p = self.X[part].shape
        cells, offset = self._share(start) or (self._copy(self.X[part]), 0)
        y, weight = (a if a is None else self._column(a[part]) for a in (self.y, self.weight))
        return Piece(
            cells, offset, n_rows, y, weight, None, self.size, self.block, p, self.by_column
        )

    def _share(self, start: int) -> tuple[np.ndarray, int] | None:
        """A view of the piece's cells that starts at an aligned address, if there is room."""
        if not self._shareable:
            return None
        cells, first = self.X.reshape(-1), start * self.X.shape[1]
        offset = (cells.ctypes.data + first * cells.itemsize) % _ALIGNMENT // cells.itemsize
        view = cells[max(first - offset, 0) :][: self._n_cells]
        return (view, offset) if first >= offset and len(view) == self._n_cells else None

    @property
    def _n_cells(self) -> int:
        return self.size * self.X.shape[1] + _ALIGNMENT // self.dtype.itemsize

    def _copy(self, X: np.ndarray) -> np.ndarray:
        cells = _aligned(self._n_cells, self.dtype)
        order: Any = "F" if self.by_column else "C"
        self._fill(cells[: self.size * X.shape[1]].reshape(self.size, -1, order=order), X)
        return cells

    def _column(self, values: np.ndarray) -> np.ndarray:
        return self._fill(_aligned(self.size, values.dtype), values)

    def _fill(self, out: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Complete the last block with a real row. Later blocks are never read."""
        out[: len(values)] = values
        out[len(values) : -(-len(values) // self.block) * self.block] = values[0]
        return out


def _aligned(length: int, dtype: np.dtype) -> np.ndarray:
    spare = np.empty(length + _ALIGNMENT // dtype.itemsize, dtype)
    return spare[-spare.ctypes.data % _ALIGNMENT // dtype.itemsize :][:length]


def _add_on_host(a: T, b: T) -> T:
    return jax.tree.map(np.add, a, b)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Job:
    f: Callable[..., Any]
    combine: Callable[[Any, Any], Any]


@kernel
def _reduce(job: _Job, piece: Piece, args: tuple[Any, ...]) -> Any:
    return piece.reduce(job.f, *args, combine=job.combine)


@kernel
def _map(job: _Job, piece: Piece, args: tuple[Any, ...]) -> Array:
    return piece.map(job.f, *args)
