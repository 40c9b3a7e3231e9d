"""Some rows in buffers of a fixed shape, so that how many there are causes no recompiling."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.tree import static

from lincls_jax.aliases import Array, Scalar
from lincls_jax.rows.basis import Basis
from lincls_jax.rows.blocks import Rows, add, fold, full_precision, window

T = TypeVar("T")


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
    long_block: int = static()  # The rows are valid up to a multiple of this.
    n_features: int = static()
    by_column: bool = static()

    def reduce(
        self,
        f: Callable[..., T],
        *args: Any,
        combine: Callable[[T, T], T] = add,
        long: bool = False,
    ) -> T:
        block = self.long_block if long else self.block
        if self.size == block:
            return self._block(0, block).reduce(f, *args)
        return fold(lambda i: f(self._block(i, block), *args), -(-self.n_rows // block), combine)

    def map(self, f: Callable[..., Array], *args: Any) -> Array:
        """`f(block, *args)` of each block, stacked."""
        with full_precision():
            of_block = jax.jit(lambda i: f(self._block(i, self.block), *args))
            if self.size == self.block:
                return of_block(0)
            shape = jax.eval_shape(of_block, 0)
            return lax.fori_loop(
                0,
                -(-self.n_rows // self.block),
                lambda i, out: lax.dynamic_update_slice_in_dim(out, of_block(i), i * self.block, 0),
                jnp.empty((self.size, *shape.shape[1:]), shape.dtype),
            )

    def _block(self, i: Scalar, size: int) -> Rows:
        start, p = i * size, self.n_features
        if self.by_column:
            X = window(self.cells[: p * self.size].reshape(p, -1), start, size, axis=1).T
        else:
            X = window(self.cells, self.offset + start * p, size * p).reshape(-1, p)
        X = X.astype(float) if self.basis is None else self.basis(X.astype(float))
        y = jnp.zeros(size, int) if self.y is None else window(self.y, start, size).astype(int)
        weight = 1.0 if self.weight is None else window(self.weight, start, size)
        # Arithmetic, since a `where` here would keep XLA from vectorising what is weighted.
        weight = weight * jnp.clip(self.n_rows - start - jnp.arange(size, dtype=float), 0, 1)
        return Rows(X, y, weight, size)
