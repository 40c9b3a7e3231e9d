"""Each class's count, mean and scatter in one pass, accurate whatever the columns' offsets."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree import static

from lincls_jax.aliases import Array
from lincls_jax.data.matrices import only
from lincls_jax.rows.blocks import Products, Rows, Summable, dot, one_by_one, wide_product
from lincls_jax.rows.counts import membership
from lincls_jax.rows.placement import place
from lincls_jax.rows.source import Source
from lincls_jax.rows.sparse import Centred
from lincls_jax.rows.stream import Stream

# How a scatter S = Σ w (x − μ)(x − μ)ᵀ is held: its diagonal; S itself; or a triangular R with
# S = RᵀR, which is slower to find but keeps twice the digits of nearly collinear columns.
Form = Literal["diagonal", "gram", "root"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Moments:
    counts: Array  # (classes,)
    means: Array  # (classes, features)
    scatter: Array  # (groups, features[, features]): one group if pooled, else one per class
    form: Form = static()

    @property
    def center(self) -> Array:
        """The mean of all rows. It is exact for a constant column."""
        anchor = self.means[jnp.argmax(self.counts)]
        return anchor + dot(self.counts / self.counts.sum(), self.means - anchor[None])

    @property
    def between(self) -> Array:
        """B, of shape (classes, features), such that BᵀB is the scatter between classes."""
        return jnp.sqrt(self.counts)[:, None] * (self.means - self.center[None])

    @property
    def within_diagonal(self) -> Array:
        """The diagonal of each group's scatter."""
        if self.form == "diagonal":
            return self.scatter
        if self.form == "gram":
            return jnp.diagonal(self.scatter, axis1=1, axis2=2)
        return (self.scatter**2).sum(1)

    @property
    def variance(self) -> Array:
        """Each column's variance over all rows."""
        return (self.within_diagonal.sum(0) + (self.between**2).sum(0)) / self.counts.sum()


def is_rounding(variance: Any, mean: Any) -> Any:
    """Whether a column varies by no more than its last digits, as 0.3 and 0.1 + 0.2 do."""
    return variance**0.5 <= 2 * jnp.finfo(mean.dtype).eps * abs(mean)


def moments(rows: Summable, n_classes: int, form: Form, pooled: bool = False) -> Moments:
    if (
        form != "diagonal"
        and not pooled
        and n_classes > 3
        and type(rows) is Stream
        and not rows.is_copy
    ):
        return _class_by_class(rows, n_classes, form)
    if form == "root" and isinstance(rows, Source) and rows.n_rows > 1024:
        # Factorising the Gram matrix is several times faster, and as good if columns are distinct.
        quick, inflation = _factorized(moments(rows, n_classes, "gram", pooled))
        if float(inflation) < 1e5:
            return quick
    return rows.reduce(_Block(n_classes, form, pooled), combine=merge, long=form != "diagonal")


def column_moments(rows: Summable, form: Form = "diagonal") -> Moments:
    """The moments of all rows as one class."""
    if form == "diagonal":
        return rows.reduce(Products(_of_columns), combine=merge)
    return moments(rows, 1, form, pooled=True)


def _class_by_class(rows: Stream, n_classes: int, form: Form) -> Moments:
    """In a block of mixed classes, each row is multiplied out once for every class."""

    def of_class(member: np.ndarray) -> Moments:
        own = place(
            only(rows.X, member), None, None if rows.weight is None else rows.weight[member]
        )
        return column_moments(own.in_basis(rows.basis), form)

    found = {k: of_class(rows.y == k) for k in np.flatnonzero(np.bincount(rows.y)).tolist()}
    empty = jax.tree.map(np.zeros_like, found[rows.y[0]])
    return jax.tree.map(
        lambda *each: np.concatenate(each), *(found.get(k, empty) for k in range(n_classes))
    )


def _of_columns(block: Rows) -> Moments:
    if not isinstance(block.X, Centred):
        X: Any = block.X.T.T  # As an array, if it is `Transposed`.
        return _Block(1, "diagonal", True)(replace(block, X=X))
    X, weight = block.X, block.weight[None]
    mean = weight @ X / weight.sum()
    about_mean = replace(X, center=X.cells.transposed(block.weight) / weight.sum())
    return Moments(weight.sum(1), mean, jnp.maximum(about_mean.squares(weight), 0), "diagonal")


@jax.jit
def _factorized(data: Moments) -> tuple[Moments, Array]:
    """The same moments in root form, and the factor by which that magnifies rounding."""
    diagonal = data.within_diagonal
    constant = jax.vmap(jnp.diag)(diagonal == 0)
    root = one_by_one(jnp.linalg.cholesky, data.scatter + constant).mT
    inflation = (diagonal / jnp.diagonal(root, axis1=1, axis2=2) ** 2).max()
    inflation = jnp.where(jnp.isfinite(root).all(), inflation, jnp.inf)
    return replace(data, scatter=root - constant, form="root"), inflation


def merge(a: Moments, b: Moments) -> Moments:
    """The moments of two sets of rows together."""
    counts = a.counts + b.counts
    share = b.counts / jnp.where(counts > 0, counts, 1)
    gap = b.means - a.means
    between = jnp.sqrt(a.counts * share)[:, None] * gap
    between = between[None] if len(a.scatter) == 1 else between[:, None]
    if a.form == "root":
        scatter = _scatter(jnp.concatenate([a.scatter, b.scatter, between], axis=1), "root")
    else:
        scatter = a.scatter + b.scatter + _scatter(between, a.form)
    means = jnp.where(a.counts[:, None] > 0, a.means + share[:, None] * gap, b.means)
    return replace(a, counts=counts, means=means, scatter=scatter)


def _scatter(deviations: Array, form: Form) -> Array:
    """The scatter of (groups, rows, features) deviations."""
    if form == "diagonal":
        return (deviations**2).sum(1)
    if form == "gram":
        return wide_product(deviations.mT, deviations)
    short = max(deviations.shape[2] - deviations.shape[1], 0)
    tall = jnp.pad(deviations, [(0, 0), (0, short), (0, 0)])
    return one_by_one(lambda group: jnp.linalg.qr(group, mode="r"), tall)


@dataclass(frozen=True)
class _Block:
    n_classes: int
    form: Form
    pooled: bool

    def __call__(self, block: Rows) -> Moments:
        y = block.y if self.n_classes > 1 else jnp.zeros_like(block.y)
        member = membership(replace(block, y=y), self.n_classes)
        counts = member.sum(1)
        # Measured from one of its own rows, a class's constant column has a scatter of exactly 0.
        anchors = block.X[jnp.argmax(member, axis=1)]
        shifted = block.X - anchors[y]
        offsets = wide_product(member, shifted) / jnp.where(counts > 0, counts, 1)[:, None]
        deviations = shifted - offsets[y]
        groups = block.weight[None] if self.pooled else member
        if self.form == "diagonal":
            scatter = wide_product(groups, deviations**2)
        else:
            scatter = _scatter(jnp.sqrt(groups)[:, :, None] * deviations[None], self.form)
        return Moments(counts, anchors + offsets, scatter, self.form)
