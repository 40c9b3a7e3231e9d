"""What the Gaussian models share.

A covariance is held as its Cholesky factor L, with Σ = LLᵀ. A zero on L's diagonal marks a column
that the earlier ones determine. It is left out of the density.
"""

import math
from operator import attrgetter
from typing import Any

from lincls_jax.aliases import Array, Scalar
from lincls_jax.backend.arrays import dot, namespace, triangular_inverse
from lincls_jax.models.model import ClosedForm
from lincls_jax.rows.block import portable
from lincls_jax.rows.moments import merge

LinearRule = tuple[Array, Array, Array]  # An origin, and each class's intercept and row of slopes.


def closed_form(statistics: Any, estimate: Any, summed: Any) -> ClosedForm:
    """That of a model whose statistics are `Moments`."""
    return ClosedForm(statistics, merge, estimate, summed, attrgetter("counts"), _itself)


def _itself(statistics: Any) -> Any:
    return statistics


@portable(fuse=True)
def linear_scores(rule: LinearRule, x: Array) -> Array:
    """intercept + coef·(x − origin). Of two classes, the first may do without its row of coef."""
    origin, intercept, coef = rule
    # Measuring from the middle of the data keeps large offsets out of the products.
    if len(coef) > 1:
        return intercept + dot(x - origin, coef.T)
    xp, z = namespace(rule, x), dot(x - origin, coef[0])
    return xp.stack([xp.full_like(z, intercept[0]), intercept[1] + z], -1)


def whitener(cholesky: Array) -> Array:
    """L⁻¹. Inverting first makes a block of rows one matrix product."""
    xp, left_out = namespace(cholesky), cholesky.diagonal() == 0
    return triangular_inverse(cholesky + xp.diag(left_out)) * ~left_out[:, None]


def log_normalizer(cholesky: Array) -> Scalar:
    """½ log det(2πΣ), for one factor or for each of a stack."""
    spread = cholesky.diagonal(axis1=-2, axis2=-1) * math.sqrt(2 * math.pi)
    return namespace(spread).log(spread + (spread == 0)).sum(-1)


def log_density(x: Array, mean: Array, cholesky: Array) -> Scalar:
    """log N(x; μ, Σ)."""
    return -(dot(whitener(cholesky), x - mean) ** 2).sum() / 2 - log_normalizer(cholesky)


def summed_log_density(cholesky: Array, root: Array, count: Scalar) -> Scalar:
    """Σ log N(xᵢ; μ, Σ) over `count` rows whose scatter about μ is RᵀR."""
    return -(dot(whitener(cholesky), root.T) ** 2).sum() / 2 - count * log_normalizer(cholesky)


def covariance_factor(
    root: Array, divisor: Scalar, shrinkage: Scalar, variance: Array, kept: Array | None
) -> Array:
    """L for Σ = (1 − s) RᵀR / divisor + s diag(variance), without squaring R."""
    xp = namespace(root, divisor, shrinkage)
    kept = variance > 0 if kept is None else kept
    own = root * xp.sqrt((1 - shrinkage) / xp.where(divisor > 0, divisor, xp.inf))
    target = xp.sqrt(shrinkage * variance)
    # In the factorisation, a column that is left out gives way to one unrelated to the others.
    Q, R = xp.linalg.qr(xp.vstack([own * kept[None], xp.diag(xp.where(kept, target, 1))]))
    upper = xp.where(kept[None], R, xp.triu(dot(Q[: len(own)].T, own)))
    return (upper * (kept * xp.where(xp.diag(R) < 0, -1, 1))[:, None]).T


def automatic_shrinkage(root: Array, freedom: Scalar, variance: Array) -> Scalar:
    """The s of least expected squared error on standardised columns, if the rows are Gaussian.

    That is Σ Var(Sᵢⱼ) / Σ (Sᵢⱼ − δᵢⱼ)², where Var(Sᵢⱼ) = (Sᵢⱼ² + SᵢᵢSⱼⱼ) / degrees of freedom.
    The target always counts for at least one row.
    """
    xp = namespace(root)
    scaled = root / xp.sqrt(xp.where(variance > 0, variance, xp.inf))[None]
    S = dot(scaled.T, scaled) / freedom
    noise = ((S**2).sum() + xp.trace(S) ** 2) / freedom
    shrinkage = noise / ((S - xp.diag(variance > 0)) ** 2).sum()
    return xp.clip(xp.nan_to_num(shrinkage, nan=1), 1 / (freedom + 1), 1)
