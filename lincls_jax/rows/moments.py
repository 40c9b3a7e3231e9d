"""Each class's count, mean and scatter in one pass, accurate whatever the columns' offsets."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import jax
import numpy as np
from jax.tree import static

from lincls_jax.aliases import Array
from lincls_jax.backend.arrays import cholesky, dot, is_jax, namespace, one_by_one, wide_product
from lincls_jax.rows.block import Rows, Summable, portable
from lincls_jax.rows.counts import membership
from lincls_jax.rows.sources.dense import Dense
from lincls_jax.rows.sources.source import Source
from lincls_jax.rows.standardize import Standardized, dense, square, sum_of

# How a scatter S = Σ w (x − μ)(x − μ)ᵀ is held: its diagonal; S itself; or a triangular R with
# S = RᵀR, which is slower to find but keeps twice the digits of nearly collinear columns.
Form = Literal["diagonal", "gram", "root"]
_MOST_INFLATION = 1e5  # Of rounding, for a root that is found by way of the Gram matrix.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Moments:
    """In diagonal form, every array may have one more axis in front, over separate sets of rows."""

    counts: Array  # (classes,)
    means: Array  # (classes, features)
    scatter: Array  # (groups, features[, features]): one group if pooled, else one per class
    form: Form = static()

    @property
    def is_pooled(self) -> bool:
        return self.counts.ndim == len(self.scatter) == 1

    @property
    def center(self) -> Array:
        """The mean of all rows. It is exact for a constant column."""
        counts = self.counts[..., None]
        anchor = namespace(self).take_along_axis(self.means, counts.argmax(-2, keepdims=True), -2)
        return anchor[..., 0, :] + (counts * (self.means - anchor)).sum(-2) / counts.sum(-2)

    @property
    def between(self) -> Array:
        """B, of shape (classes, features), such that BᵀB is the scatter between classes."""
        return self.counts[..., None] ** 0.5 * (self.means - self.center[..., None, :])

    @property
    def within_diagonal(self) -> Array:
        """The diagonal of each group's scatter."""
        if self.form == "diagonal":
            return self.scatter
        if self.form == "gram":
            return self.scatter.diagonal(axis1=1, axis2=2)
        return (self.scatter**2).sum(1)

    @property
    def variance(self) -> Array:
        """Each column's variance over all rows."""
        scatter = self.within_diagonal.sum(-2) + (self.between**2).sum(-2)
        return scatter / self.counts.sum(-1, keepdims=True)


def is_rounding(variance: Any, mean: Any) -> Any:
    """Whether a column varies by no more than its last digits, as 0.3 and 0.1 + 0.2 do."""
    return variance**0.5 <= 2 * np.finfo(mean.dtype).eps * abs(mean)


def moments(rows: Summable, n_classes: int, form: Form, pooled: bool = False) -> Moments:
    if form == "root" and isinstance(rows, Source):
        # Factorising the Gram matrix is several times faster, and as good if columns are distinct.
        quick, inflation = _factorized(moments(rows, n_classes, "gram", pooled))
        if inflation < _MOST_INFLATION:
            return quick
    if form == "diagonal":
        return rows.reduce(_Variances(n_classes, form, pooled), combine=merge, width=n_classes)
    # Traced code multiplies each row out once for every class.
    width = n_classes * (1 if pooled or isinstance(rows, Dense) else _width(rows))
    return rows.reduce(_Block(n_classes, form, pooled), combine=merge, long=True, width=width)


def column_moments(rows: Summable, form: Form = "diagonal") -> Moments:
    """The moments of all rows as one class."""
    if form == "diagonal":
        return rows.reduce(_of_columns, combine=merge)
    return moments(rows, 1, form, pooled=True)


def _width(rows: Any) -> int:
    return rows.X.shape[1] if isinstance(rows, Rows) else _width(rows.rows)


@portable(products=True)
def _of_columns(block: Rows) -> Moments:
    X, weight = block.X, block.weight[None]
    if not isinstance(X, Standardized) or X.transposed is None:
        return _Block(1, "diagonal", True)(replace(block, X=dense(X)))
    about_mean = replace(X, basis=X.basis._replace(center=X.transposed @ weight[0] / weight.sum()))
    scatter = sum_of(square, about_mean, weight).clip(0)
    return Moments(weight.sum(1), weight @ X / weight.sum(), scatter, "diagonal")


def _factorized(data: Moments) -> tuple[Moments, float]:
    """The same moments in root form, and the factor by which that magnifies rounding."""
    diagonal = data.within_diagonal
    constant = (diagonal == 0)[:, None] * np.eye(diagonal.shape[1])
    root = one_by_one(cholesky, data.scatter + constant).mT
    inflation = (diagonal / root.diagonal(axis1=1, axis2=2) ** 2).max()
    return replace(data, scatter=root - constant, form="root"), float(inflation)


def merge(a: Moments, b: Moments) -> Moments:
    """The moments of two sets of rows together."""
    xp, counts = namespace(a, b), a.counts + b.counts
    share = b.counts / xp.where(counts > 0, counts, 1)
    gap = b.means - a.means
    between = xp.sqrt(a.counts * share)[..., None] * gap
    between = between[None] if a.is_pooled else between[..., None, :]
    if a.form == "root":
        scatter = _scatter(xp.concatenate([a.scatter, b.scatter, between], axis=1), "root")
    else:
        scatter = a.scatter + b.scatter + _scatter(between, a.form)
    means = xp.where(a.counts[..., None] > 0, a.means + share[..., None] * gap, b.means)
    return replace(a, counts=counts, means=means, scatter=scatter)


def _scatter(deviations: Array, form: Form) -> Array:
    """The scatter of (groups, rows, features) deviations."""
    xp = namespace(deviations)
    if form == "diagonal":
        return (deviations**2).sum(-2)
    if form == "gram" and xp is not np:
        return wide_product(deviations.mT, deviations)
    if form == "gram":
        return xp.stack([dot(group.T, group) for group in deviations])
    short = max(deviations.shape[2] - deviations.shape[1], 0)
    tall = xp.pad(deviations, [(0, 0), (0, short), (0, 0)])
    return one_by_one(lambda group: xp.linalg.qr(group, mode="r"), tall)


def _centred(X: Any, centres: Any, y: Any, out: Any = None) -> Any:
    """X − centres[y]. In NumPy, getting memory for large temporaries would treble the time."""
    if is_jax(X):
        return X - centres[y]
    out, step = np.empty(X.shape) if out is None else out, 2**15 // X.shape[1] + 1
    for rows in (slice(i, i + step) for i in range(0, len(X), step)):
        np.subtract(X[rows], centres.take(y[rows], 0), out=out[rows])
    return out


@portable()
@dataclass(frozen=True)
class _Block:
    n_classes: int
    form: Form
    pooled: bool

    def __call__(self, block: Rows) -> Moments:
        xp = namespace(block)
        y = block.y if self.n_classes > 1 else xp.zeros_like(block.y)
        member = membership(replace(block, y=y), self.n_classes)
        counts = member.sum(1)
        # Measured from one of its own rows, a class's constant column has a scatter of exactly 0.
        anchors = block.X[member.argmax(1)]
        deviations = _centred(block.X, anchors, y)
        offsets = wide_product(member, deviations) / xp.where(counts > 0, counts, 1)[:, None]
        deviations = _centred(deviations, offsets, y, out=deviations)
        groups = block.weight[None] if self.pooled else member
        if self.form == "diagonal":
            deviations *= deviations
            scatter = wide_product(groups, deviations)
        elif is_jax(deviations):
            scatter = _scatter(xp.sqrt(groups)[:, :, None] * deviations[None], self.form)
        else:
            deviations *= xp.sqrt(block.weight)[:, None]
            places = [slice(None)] if self.pooled else [y == k for k in range(self.n_classes)]
            scatter = xp.concatenate([_scatter(deviations[own][None], self.form) for own in places])
        return Moments(counts, anchors + offsets, scatter, self.form)


@portable(fuse=True)
class _Variances(_Block):
    """With no matrix product to hand to BLAS, compiled code is the faster."""
