"""Weighted rows, visited one cache-sized block at a time.

Every sum over rows is `rows.reduce(f, *args)`, where `f(block, *args)` sees a `Rows`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.tree import static
from jax.typing import ArrayLike

from lincls_jax.aliases import Array, Scalar
from lincls_jax.backend.arrays import add, aligned
from lincls_jax.backend.devices import full_precision, on_accelerator
from lincls_jax.errors import InputError

T = TypeVar("T")
F = TypeVar("F")

LONG_BLOCK = 2048  # Rows, over which the cost of adding up a large result is spread.
MOST_BLOCK_CELLS = 2**24  # Of a block together with its temporaries.

window = partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)


def portable(*, products: bool = False, fuse: bool = False) -> Callable[[F], F]:
    """Mark a function of a block as one that also runs in NumPy, and so need not be compiled.

    Args:
        products: it only multiplies by X, which may then be sparse, or `Standardized`.
        fuse: on a large array, compiling it into one loop over the rows repays the wait.
    """

    def mark(f: Any) -> Any:
        f.portable, f.products, f.fuse = True, products, fuse
        return f

    return mark


class Summable(Protocol):
    """Rows in any layout."""

    def reduce(self, f: Callable[..., T], *args: Any, **how: Any) -> T: ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rows:
    """Features, class indices and frequency weights. Build one with `Rows.of` or `Rows.padded`."""

    X: Any  # (rows, features)
    y: Any  # (rows,)
    weight: Any  # (rows,)
    block: int = static(default=LONG_BLOCK)
    per_row: Any = None  # A pytree of further arrays, which are sliced as the others are.
    stand_in: Any = None  # The x and y of a real row, if others may have a weight of 0.

    @staticmethod
    def of(X: ArrayLike, y: ArrayLike, weight: ArrayLike | None = None) -> "Rows":
        """Rows from arrays, which may be traced. The arithmetic follows the type of X."""
        X, y = jnp.asarray(X), jnp.asarray(y)
        X = X.astype(jnp.result_type(X, float))
        y = y.astype(jnp.result_type(y, int))
        weight = None if weight is None else jnp.asarray(weight, X.dtype)
        if (
            X.ndim != 2
            or y.shape != X.shape[:1]
            or (weight is not None and jnp.shape(weight) != y.shape)
        ):
            shapes = [jnp.shape(array) for array in (X, y, weight) if array is not None]
            raise InputError(
                f"X must be a matrix, with one y and one weight for each row. The shapes are {shapes}."
            )
        if weight is None:
            return Rows(X, y, jnp.ones(len(X), X.dtype), block_rows(X.shape[1]))
        real = jnp.argmax(weight)
        rows = Rows(X, y, weight, block_rows(X.shape[1]), stand_in=(X[real], y[real]))
        # A row counts as finite if sums of its squares are.
        return rows.with_stand_ins((abs(X) < jnp.finfo(X.dtype).max ** 0.45).all(1))

    @staticmethod
    def padded(X: Any, y: Any, weight: Any, size: int, per_row: Any = None) -> "Rows":
        """NumPy rows, filled up to `size` with weightless copies, so that nearby counts share code."""

        def fill(array: Any) -> Any:
            out = aligned(size * array[0].size, array.dtype).reshape(size, *array.shape[1:])
            out[: len(array)], out[len(array) :] = array, array[0]
            return out

        rows = Rows(X, y, weight, block_rows(X.shape[1]), per_row).each(fill)
        rows.weight[len(X) :] = 0
        return rows

    def each(self, f: Callable[[Any], Any]) -> "Rows":
        """With f applied to every array that has an entry for each row."""
        X, y, weight, per_row = jax.tree.map(f, (self.X, self.y, self.weight, self.per_row))
        return Rows(X, y, weight, self.block, per_row, self.stand_in)

    def take(self, index: Array, weight: Array) -> "Rows":
        """The rows at `index`, under new weights."""
        return replace(self.each(lambda array: jnp.asarray(array)[index]), weight=weight)

    def with_stand_ins(self, finite: Array) -> "Rows":
        """0 × NaN is NaN, so a row of weight 0 that is not `finite` gives its place to a real one."""
        kept, (x, y) = finite | (self.weight > 0), self.stand_in
        return replace(
            self, X=jnp.where(kept[:, None], self.X, x[None]), y=jnp.where(kept, self.y, y)
        )

    def reduce(
        self,
        f: Callable[..., T],
        *args: Any,
        combine: Callable[[T, T], T] = add,
        long: bool = False,
        width: int = 0,
    ) -> T:
        """The sum over blocks of `f(block, *args)`. Zeros must be neutral under `combine`.

        Args:
            long: asks for blocks of many rows, because f's result is a large matrix.
            width: how many numbers f holds for each row, if that can be many more than X has.
        """
        size = min(fitting_rows(self.block, long, width), len(self.X))
        if size == len(self.X):
            with full_precision():
                return f(self._in_floats(), *args)
        return fold(lambda i: f(self._block(i, size), *args), -(-len(self.X) // size), combine)

    def map(self, f: Callable[..., Array], *args: Any, width: int = 0) -> Array:
        """`f(block, *args)`, which gives one result for each row, of all blocks."""
        n, size = len(self.X), min(fitting_rows(self.block, False, width), len(self.X))
        return stack(lambda i: f(self._block(i, size), *args), n, size)

    def _block(self, i: Scalar, size: int) -> "Rows":
        # The last block slides back over real rows, which then weigh nothing. Nothing is copied.
        start = jnp.minimum(i * size, len(self.X) - size)
        block = self.each(lambda array: window(array, start, size))._in_floats()
        if len(self.X) % size == 0:
            return block
        return replace(block, weight=block.weight * (start + jnp.arange(size) >= i * size))

    def _in_floats(self) -> "Rows":
        return replace(self, X=jnp.asarray(self.X, jnp.result_type(self.weight, float)))


def fold(term: Callable[[Scalar], T], count: Scalar, combine: Callable[[T, T], T]) -> T:
    """term(0), …, term(count − 1), combined."""
    with full_precision():
        term = jax.jit(term)  # So that finding its shape and looping over it share one trace.
        shapes = jax.eval_shape(term, 0)
        zero = jax.tree.map(lambda s: jnp.zeros(s.shape, s.dtype), shapes)
        return lax.fori_loop(0, count, lambda i, total: combine(total, term(i)), zero)


def stack(term: Callable[[Scalar], Array], n_rows: int, size: int) -> Array:
    """term(0), term(1) and so on, end to end. Each has `size` rows, and the last slides back."""
    with full_precision():
        term = jax.jit(term)
        if n_rows == size:
            return term(0)

        def fill(i: Scalar, out: Array) -> Array:
            start = jnp.minimum(i * size, n_rows - size)
            return lax.dynamic_update_slice_in_dim(out, term(i), start, 0)

        shape = jax.eval_shape(term, 0)
        empty = jnp.empty((n_rows, *shape.shape[1:]), shape.dtype)
        return lax.fori_loop(0, -(-n_rows // size), fill, empty)


def power_of_two(limit: int) -> int:
    """The largest one up to the limit, and at least 1."""
    return 1 << max(int(limit).bit_length() - 1, 0)


def block_rows(n_features: int) -> int:
    """How many rows make a block: up to 256 kB on a CPU, and enough to keep an accelerator busy."""
    cells, most = (MOST_BLOCK_CELLS, 2**18) if on_accelerator() else (2**15, 2048)
    return min(max(power_of_two(cells // max(n_features, 1)), 32), most)


def fitting_rows(usual: int, long: bool, width: int, cells: int = MOST_BLOCK_CELLS) -> int:
    """The rows of a block, given the `long` and `width` of a `reduce`."""
    return min(max(usual, LONG_BLOCK * long), power_of_two(cells // width) if width else 2**62)


def padded_size(n_rows: int) -> int:
    """The next of four sizes per doubling, so padding adds at most a quarter."""
    step = max(16, 2 ** (n_rows.bit_length() - 3))
    return -(-n_rows // step) * step


def buffer_rows(n_rows: int) -> int:
    """The next power of two, for a buffer whose size may matter less than compiling again."""
    return max(128, power_of_two(2 * n_rows - 1))


def shared_size(count: int, width: int) -> int:
    """Room for `count` rows of this width. Small buffers come in fewer sizes, and so compile less."""
    return buffer_rows(count) if count * width < 2**20 else padded_size(count)
