"""Some rows in buffers of a fixed shape, so that how many there are causes no recompiling."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.tree import static

from lincls_jax.aliases import Array, Scalar
from lincls_jax.rows.basis import Basis
from lincls_jax.rows.blocks import Products, Rows, add, fold, stack, window
from lincls_jax.rows.layouts import ByColumn, ByRow, Transposed

T = TypeVar("T")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Piece:
    """Up to `size` rows. It can be traced."""

    cells: ByRow | ByColumn | Array
    n_rows: Any
    y: Any
    weight: Any  # None means 1.
    size: int = static()
    block: int = static()
    long_block: int = static()  # The rows are valid up to a multiple of this.
    n_features: int = static()
    basis: Basis | None = None
    stand_in: Any = None  # A real row, if some of these weigh 0 and so may hold anything.

    def reduce(
        self,
        f: Callable[..., T],
        *args: Any,
        combine: Callable[[T, T], T] = add,
        long: bool = False,
    ) -> T:
        block = self.long_block if long else self.block
        if self.size == block:
            return self._block(f, 0, block).reduce(f, *args)
        count = -(-self.n_rows // block)
        return fold(lambda i: f(self._block(f, i * block, block), *args), count, combine)

    def map(self, f: Callable[..., Array], *args: Any) -> Array:
        """`f(block, *args)` of each block, stacked."""
        size = self.block
        return stack(lambda i: f(self._block(f, i, size), *args), self.n_rows, self.size, size)

    def _block(self, f: Callable[..., Any], first: Scalar, size: int) -> Rows:
        # If blocks do not fill the buffer evenly, the last slides back over rows already counted.
        start = jnp.minimum(first, self.size - size) if self.size % size else first
        places = start + jnp.arange(size, dtype=float)
        y = jnp.zeros(size, int) if self.y is None else window(self.y, start, size).astype(int)
        weight = 1.0 if self.weight is None else window(self.weight, start, size)
        # Arithmetic, since a `where` here would keep XLA from vectorising what is weighted.
        weight = weight * jnp.clip(self.n_rows - places, 0, 1)
        if self.size % size:
            weight = weight * jnp.clip(places + 1 - first, 0, 1)
        if isinstance(self.cells, ByColumn):
            X: Any = self._seen(self.cells.read(start, size, self.n_features), weight, rows=1)
            return Rows(Transposed(X) if isinstance(f, Products) else X.T, y, weight, size)  # type: ignore[arg-type]
        if isinstance(self.cells, ByRow):
            X = self.cells.read(start, size, self.n_features)
        else:
            X = window(self.cells, start, size)
        return Rows(self._seen(X, weight, rows=0), y, weight, size)

    def _seen(self, X: Array, weight: Array, rows: int) -> Array:
        """In the basis. `rows` is their axis."""
        X = X.astype(float)
        if self.stand_in is not None:
            live = jnp.expand_dims(weight > 0, 1 - rows)
            X = jnp.where(live, X, jnp.expand_dims(self.stand_in, rows))
        return X if self.basis is None else self.basis(X, rows)
