"""What the Gaussian models share.

A covariance is held as its Cholesky factor L, with Σ = LLᵀ. A zero on L's diagonal marks a column
that the earlier ones determine. It is left out of the density.
"""

import math

import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import xlogy

from lincls_jax.aliases import Array, Scalar
from lincls_jax.rows import dot


def whitener(cholesky: Array) -> Array:
    """L⁻¹. Inverting first makes a block of rows one matrix product."""
    left_out = jnp.diag(jnp.diag(cholesky) == 0).astype(cholesky.dtype)
    eye = jnp.eye(len(cholesky), dtype=cholesky.dtype)
    return dot(eye - left_out, solve_triangular(cholesky + left_out, eye, lower=True))


def log_normalizer(cholesky: Array) -> Scalar:
    """½ log det(2πΣ)."""
    spread = jnp.diag(cholesky) * math.sqrt(2 * math.pi)
    return jnp.log(jnp.where(spread == 0, 1, spread)).sum()


def log_density(x: Array, mean: Array, cholesky: Array) -> Scalar:
    """log N(x; μ, Σ)."""
    return -(dot(whitener(cholesky), x - mean) ** 2).sum() / 2 - log_normalizer(cholesky)


def summed_log_density(cholesky: Array, root: Array, count: Scalar) -> Scalar:
    """Σ log N(xᵢ; μ, Σ) over `count` rows whose scatter about μ is RᵀR."""
    return -(dot(whitener(cholesky), root.T) ** 2).sum() / 2 - count * log_normalizer(cholesky)


def summed_log_prior(priors: Array, counts: Array) -> Scalar:
    return xlogy(counts, priors).sum()


def covariance_factor(
    root: Array, divisor: Scalar, shrinkage: Scalar, variance: Array, kept: Array | None
) -> Array:
    """L for Σ = (1 − s) RᵀR / divisor + s diag(variance), without squaring R."""
    kept = variance > 0 if kept is None else kept
    own = root * jnp.sqrt((1 - shrinkage) / jnp.where(divisor > 0, divisor, jnp.inf))
    target = jnp.sqrt(shrinkage * variance)
    # In the factorisation, a column that is left out gives way to one unrelated to the others.
    Q, R = jnp.linalg.qr(jnp.vstack([own * kept[None], jnp.diag(jnp.where(kept, target, 1))]))
    upper = jnp.where(kept[None], R, jnp.triu(dot(Q[: len(own)].T, own)))
    return (upper * (kept * jnp.where(jnp.diag(R) < 0, -1, 1))[:, None]).T


def automatic_shrinkage(root: Array, freedom: Scalar, variance: Array) -> Scalar:
    """The s of least expected squared error on standardised columns, if the rows are Gaussian.

    That is Σ Var(Sᵢⱼ) / Σ (Sᵢⱼ − δᵢⱼ)², where Var(Sᵢⱼ) = (Sᵢⱼ² + SᵢᵢSⱼⱼ) / degrees of freedom.
    The target always counts for at least one row.
    """
    freedom = jnp.maximum(freedom, 0)
    scaled = root / jnp.sqrt(jnp.where(variance > 0, variance, jnp.inf))[None]
    S = dot(scaled.T, scaled) / freedom
    noise = ((S**2).sum() + jnp.trace(S) ** 2) / freedom
    shrinkage = noise / ((S - jnp.diag(variance > 0)) ** 2).sum()
    return jnp.clip(jnp.nan_to_num(shrinkage, nan=1), 1 / (freedom + 1), 1)
