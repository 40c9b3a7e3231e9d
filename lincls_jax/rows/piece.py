"""Some rows in buffers of a fixed shape, so that how many there are causes no recompiling."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.tree import static

from lincls_jax.aliases import Array, Scalar
from lincls_jax.rows.basis import Basis
from lincls_jax.rows.blocks import Rows, add, fold, stack, window

T = TypeVar("T")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Piece:
    """Up to `size` rows, whose cells are a matrix, or flat from `offset` on. It can be traced."""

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
        return fold(
            lambda i: f(self._block(i * block, block), *args), -(-self.n_rows // block), combine
        )

    def map(self, f: Callable[..., Array], *args: Any) -> Array:
        """`f(block, *args)` of each block, stacked."""
        size = self.block
        return stack(lambda start: f(self._block(start, size), *args), self.n_rows, self.size, size)

    def _block(self, first: Scalar, size: int) -> Rows:
        # If blocks do not fill the buffer evenly, the last slides back over rows already counted.
        start = jnp.minimum(first, self.size - size) if self.size % size else first
        p, places = self.n_features, start + jnp.arange(size, dtype=float)
        if self.cells.ndim == 2:
            X = window(self.cells, start, size)
        elif self.by_column:
            X = window(self.cells[: p * self.size].reshape(p, -1), start, size, axis=1).T
        else:
            X = window(self.cells, self.offset + start * p, size * p).reshape(-1, p)
        X = X.astype(float) if self.basis is None else self.basis(X.astype(float))
        y = jnp.zeros(size, int) if self.y is None else window(self.y, start, size).astype(int)
        weight = 1.0 if self.weight is None else window(self.weight, start, size)
        # Arithmetic, since a `where` here would keep XLA from vectorising what is weighted.
        weight = weight * jnp.clip(self.n_rows - places, 0, 1)
        if self.size % size:
            weight = weight * jnp.clip(places + 1 - first, 0, 1)
        return Rows(X, y, weight, size)
