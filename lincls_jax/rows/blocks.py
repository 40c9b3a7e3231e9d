"""Weighted rows, visited one cache-sized block at a time."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree import static
from jax.typing import ArrayLike

from lincls_jax.aliases import Array, Scalar

T = TypeVar("T")
ALIGNMENT = 64  # On a CPU, JAX shares a NumPy buffer only if it starts at a multiple of this.

window = partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)


def _precision() -> str | None:
    """GPUs otherwise multiply float32 in TF32, which keeps three digits.

    In float64 on a CPU the request changes no digit, but makes XLA pick slower kernels.
    """
    return (
        None
        if jnp.result_type(float) == np.float64 and jax.default_backend() == "cpu"
        else "highest"
    )


def full_precision() -> AbstractContextManager[Any]:
    return jax.default_matmul_precision(_precision())


def dot(a: Any, b: Any) -> Array:
    if not isinstance(a, jax.Array | np.ndarray):
        return a @ b  # Sparse.
    return jnp.matmul(a, b, precision=_precision())


def wide_product(wide: Array, X: Array) -> Array:
    """A product over rows. The barrier stops XLA from folding in a transpose, which is slower."""
    return dot(lax.optimization_barrier(wide), X)


def one_by_one(f: Callable[..., T], *stacks: Any) -> T:
    """`vmap` for a function that factorises a matrix.

    jaxlib 0.10 hands a batch of factorisations to XLA's thread pool, and waits on one of that
    pool's threads. If every thread does so at once, the process hangs.
    """
    if len(stacks[0]) == 1:
        return jax.vmap(f)(*stacks)
    return lax.map(lambda each: f(*each), stacks)


def add(a: T, b: T) -> T:
    return jax.tree.map(jnp.add, a, b)


def aligned(length: int, dtype: Any, make: Callable[..., np.ndarray] = np.empty) -> np.ndarray:
    """A new array that JAX can use without a copy."""
    spare = make(length + ALIGNMENT, dtype)
    return spare[-spare.ctypes.data % ALIGNMENT // spare.itemsize :][:length]


def power_of_two(limit: int) -> int:
    """The largest one up to the limit, and at least 1."""
    return 1 << max(int(limit).bit_length() - 1, 0)


def block_rows(n_features: int) -> int:
    """How many rows make a block: up to 256 kB on a CPU, and enough to keep an accelerator busy."""
    cells, most = (2**15, 2048) if jax.default_backend() == "cpu" else (2**24, 2**18)
    return min(max(power_of_two(cells // max(n_features, 1)), 32), most)


def long_block_rows(n_features: int) -> int:
    """For a function whose result is a large matrix."""
    return max(block_rows(n_features), 2048)


@dataclass(frozen=True)
class Products:
    """Marks a function of a block that only multiplies by its X, which may then stay sparse."""

    f: Callable[..., Any]

    def __call__(self, *args: Any) -> Any:
        return self.f(*args)


class Summable(Protocol):
    """Rows in any layout."""

    def reduce(
        self,
        f: Callable[..., T],
        *args: Any,
        combine: Callable[[T, T], T] = add,
        long: bool = False,
    ) -> T: ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rows:
    """Features, class indices and frequency weights. Build one with `Rows.of` or `Rows.padded`."""

    X: Array  # (rows, features)
    y: Array  # (rows,)
    weight: Array  # (rows,)
    block: int = static(default=2048)

    @staticmethod
    def of(X: ArrayLike, y: ArrayLike, weight: ArrayLike | None = None) -> "Rows":
        """Rows from arrays, which may be traced. The arithmetic follows the type of X."""
        X, y = jnp.asarray(X), jnp.asarray(y)
        X = X.astype(jnp.result_type(X, float))
        y = y.astype(jnp.result_type(y, int))
        chex.assert_rank([X, y], [2, 1])
        chex.assert_equal_shape_prefix([X, y], 1)
        if weight is None:
            return Rows(X, y, jnp.ones(len(X), X.dtype), block_rows(X.shape[1]))
        weight = jnp.asarray(weight, X.dtype)
        chex.assert_equal_shape([y, weight])
        # 0 × NaN is NaN, so a row of weight 0 cannot be masked: a real row takes its place.
        source = jnp.where(weight > 0, jnp.arange(len(X)), jnp.argmax(weight))
        return Rows(X[source], y[source], weight, block_rows(X.shape[1]))

    @staticmethod
    def padded(X: Any, y: Any, weight: Any, size: int) -> "Rows":
        """NumPy rows of positive weight, filled up to `size` so that nearby counts share code."""

        def fill(array: Any, filler: Any) -> Any:
            out = aligned(size * array[0].size, array.dtype).reshape(size, *array.shape[1:])
            out[: len(array)], out[len(array) :] = array, filler
            return out

        return Rows(fill(X, X[0]), fill(y, y[0]), fill(weight, 0), block_rows(X.shape[1]))

    def take(self, index: Array, weight: Array) -> "Rows":
        """The rows at `index`, under new weights."""
        return Rows(jnp.asarray(self.X)[index], jnp.asarray(self.y)[index], weight, self.block)

    def reduce(
        self,
        f: Callable[..., T],
        *args: Any,
        combine: Callable[[T, T], T] = add,
        long: bool = False,
    ) -> T:
        """The sum over blocks of `f(block, *args)`. Zeros must be neutral under `combine`.

        `long` asks for blocks of many rows, for an `f` whose result is a large matrix.
        """
        if long and self.block < 2048:
            return replace(self, block=2048).reduce(f, *args, combine=combine)
        if len(self.X) <= self.block:
            with full_precision():
                return f(self, *args)
        return fold(lambda i: f(self._block(i), *args), -(-len(self.X) // self.block), combine)

    def _block(self, i: Scalar) -> "Rows":
        # The last block slides back over real rows, which then weigh nothing. Nothing is copied.
        start = jnp.minimum(i * self.block, len(self.X) - self.block)
        X, y, weight = (window(a, start, self.block) for a in (self.X, self.y, self.weight))
        if len(self.X) % self.block:
            weight = jnp.where(start + jnp.arange(self.block) >= i * self.block, weight, 0)
        return Rows(X, y, weight, self.block)


def fold(term: Callable[[Scalar], T], count: Scalar, combine: Callable[[T, T], T]) -> T:
    """term(0), …, term(count − 1), combined."""
    with full_precision():
        term = jax.jit(term)  # So that finding its shape and looping over it share one trace.
        shapes = jax.eval_shape(term, 0)
        zero = jax.tree.map(lambda s: jnp.zeros(s.shape, s.dtype), shapes)
        return lax.fori_loop(0, count, lambda i, total: combine(total, term(i)), zero)


def stack(term: Callable[[Scalar], Array], n_rows: Scalar, length: int, block: int) -> Array:
    """`length` rows, filled up to `n_rows` by `term(start)`, which gives a block of them."""
    with full_precision():
        term = jax.jit(term)
        if length == block:
            return term(0)

        def fill(i: Scalar, out: Array) -> Array:
            start = jnp.minimum(i * block, length - block)
            return lax.dynamic_update_slice_in_dim(out, term(start), start, 0)

        shape = jax.eval_shape(term, 0)
        empty = jnp.empty((length, *shape.shape[1:]), shape.dtype)
        return lax.fori_loop(0, -(-n_rows // block), fill, empty)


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
