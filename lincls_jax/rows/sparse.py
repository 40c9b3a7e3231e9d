"""Sparse rows. Products cost their non-zeros; anything else sees one dense block at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree import static

from lincls_jax.aliases import Array, Scalar
from lincls_jax.data.matrices import without_offsets
from lincls_jax.rows.basis import Basis
from lincls_jax.rows.blocks import (
    Products,
    Rows,
    add,
    block_rows,
    fold,
    full_precision,
    long_block_rows,
    shared_size,
    stack,
)
from lincls_jax.rows.runs import Runs
from lincls_jax.rows.source import Held, Job

T = TypeVar("T")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Centred:
    """The matrix (S − center) × scale for a sparse S, which is never formed."""

    cells: Runs
    center: Array
    scale: Array

    def __matmul__(self, coef: Array) -> Array:
        coef = (coef.T * jnp.broadcast_to(self.scale, coef.T.shape)).T
        z = self.cells.times(coef)
        return z - jnp.broadcast_to(self.center @ coef, z.shape)

    def __rmatmul__(self, weights: Array) -> Array:
        if weights.ndim == 1:
            return (self.cells.transposed(weights) - weights.sum() * self.center) * self.scale
        sums = self.cells.transposed(weights.T).T - jnp.outer(weights.sum(1), self.center)
        return sums * self.scale[None]

    def squares(self, weights: Array) -> Array:
        """weights @ X²."""
        squared, center = replace(self.cells, values=self.cells.values**2), self.center[None]
        sums, squares = (cells.transposed(weights.T).T for cells in (self.cells, squared))
        about = squares - center * (2 * sums - center * weights.sum(1, keepdims=True))
        return about * self.scale[None] ** 2


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseRows:
    """X = cells + origin. It can be traced."""

    cells: Runs
    origin: Any
    y: Any
    weight: Array  # 0 for padding.
    basis: Basis | None = None
    block: int = static(default=2048)

    @staticmethod
    def of(X: Any, y: Any, weight: Any) -> "SparseRows":
        """From a CSR array in canonical form."""
        n, (X, origin) = X.shape[0], without_offsets(X)
        filler = 0, shared_size(n, X.nnz // n + 1) - n
        y = np.pad(np.zeros(n, int) if y is None else y, filler, "edge")
        weight = np.pad(np.ones(n) if weight is None else weight, filler)
        with jax.enable_x64():
            return jax.device_put(SparseRows(Runs.of(X, len(y)), origin, y, weight))

    def reduce(
        self,
        f: Callable[..., T],
        *args: Any,
        combine: Callable[[T, T], T] = add,
        long: bool = False,
    ) -> T:
        if self._multiplies(f):
            with full_precision():
                return f(self._whole(), *args)
        size = self._block_rows(long_block_rows if long else block_rows)
        count = -(-self.cells.n_rows // size)
        return fold(lambda i: f(self._dense(i * size, size), *args), count, combine)

    def map(self, f: Callable[..., Array], *args: Any) -> Array:
        if self._multiplies(f):
            return self.reduce(f, *args)
        size = self._block_rows(block_rows)
        length = -(-len(self.y) // size) * size
        return stack(
            lambda start: f(self._dense(start, size), *args), self.cells.n_rows, length, size
        )

    def without_padding(self, values: np.ndarray) -> np.ndarray:
        return values[: int(self.cells.n_rows)]

    def take(self, index: Array, weight: Array) -> Rows:
        """The rows at `index`, dense and under new weights."""
        X = lax.map(lambda i: self._dense(i, 1).X[0], index)
        return Rows(X, self.y[index], weight, self.block)

    def _multiplies(self, f: Callable[..., Any]) -> bool:
        return isinstance(f, Products) and (self.basis is None or self.basis.matrix.ndim == 1)

    def _block_rows(self, rule: Callable[[int], int]) -> int:
        return min(rule(len(self.origin)), len(self.y))

    def _whole(self) -> Rows:
        center, scale = self.basis or (0.0, jnp.ones_like(self.origin))
        X: Any = Centred(self.cells, center - self.origin, scale)
        return Rows(X, self.y, self.weight, len(self.y))

    def _dense(self, start: Scalar, size: int) -> Rows:
        places = start + jnp.arange(size)
        real = jnp.minimum(places, self.cells.n_rows - 1)  # The last row fills the last block.
        X = self.cells.dense(start, size)[real - start]
        if self.basis is None:
            X = X + self.origin[None]
        else:
            X = self.basis._replace(center=self.basis.center - self.origin)(X)
        return Rows(X, self.y[real], self.weight[real] * (places == real), size)


class SparseSource(Held):
    """A job with a method `of_sparse(X, y, weight)` runs that, and spares the rows' conversion."""

    def __init__(self, X: Any, y: Any, weight: Any) -> None:
        super().__init__(X.shape[0], cache(partial(SparseRows.of, X, y, weight)))
        self._given = X, y, weight

    def total(self, job: Job, args: Any) -> Any:
        if hasattr(job.f, "of_sparse"):
            return job.f.of_sparse(*self._given)
        return super().total(job, args)
