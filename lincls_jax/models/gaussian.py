"""What the Gaussian models share. A covariance is held as its Cholesky factor L, with Σ = LLᵀ."""

import math

import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import xlogy

from lincls_jax.aliases import Array, Scalar
from lincls_jax.rows import dot

LOG_2PI = math.log(2 * math.pi)


def whiten(cholesky: Array, x: Array) -> Array:
    """L⁻¹x. Inverting first makes a block of rows one matrix product."""
    eye = jnp.eye(len(cholesky), dtype=cholesky.dtype)
    return dot(solve_triangular(cholesky, eye, lower=True), x)


def log_normalizer(cholesky: Array) -> Scalar:
    """½ log det(2πΣ)."""
    return jnp.log(jnp.diag(cholesky)).sum() + len(cholesky) * LOG_2PI / 2


def log_density(x: Array, mean: Array, cholesky: Array) -> Scalar:
    """log N(x; μ, Σ)."""
    return -(whiten(cholesky, x - mean) ** 2).sum() / 2 - log_normalizer(cholesky)


def summed_log_density(cholesky: Array, root: Array, count: Scalar) -> Scalar:
    """Σ log N(xᵢ; μ, Σ) over `count` rows whose scatter about μ is RᵀR."""
    return -(whiten(cholesky, root.T) ** 2).sum() / 2 - count * log_normalizer(cholesky)


def summed_log_prior(priors: Array, counts: Array) -> Scalar:
    return xlogy(counts, priors).sum()


def covariance_factor(root: Array, divisor: Scalar, variance: Array, shrinkage: Scalar) -> Array:
    """L for Σ = (1 − s) RᵀR / divisor + s diag(variance), without squaring R."""
    own = root * jnp.sqrt((1 - shrinkage) / jnp.where(divisor > 0, divisor, jnp.inf))
    upper = jnp.linalg.qr(jnp.vstack([own, jnp.diag(jnp.sqrt(shrinkage * variance))]), mode="r")
    return (upper * jnp.where(jnp.diag(upper) < 0, -1, 1)[:, None]).T
