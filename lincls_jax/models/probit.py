"""Probit regression: p(y = 1 | x) = Φ(z), where z = w·x + b."""

import math

import jax
import jax.numpy as jnp
from jax.scipy.special import erfc

from lincls_jax.aliases import Scalar
from lincls_jax.models.model import Model


def log_prob(z: Scalar, y: Scalar) -> Scalar:
    """log p(y | z) for y in {0, 1}."""
    return log_cdf(jnp.where(y == 1, z, -z))


@jax.custom_jvp
def log_cdf(z: Scalar) -> Scalar:
    """log Φ(z). JAX's `log_ndtr` loses digits in the upper tail, and its curvature in the lower."""
    tail = erfc(abs(z) / math.sqrt(2)) / 2
    near = jnp.where(z > 0, jnp.log1p(-tail), jnp.log(tail))
    return jnp.where(z < -_FAR, _log_density(z) - jnp.log(_far_hazard(z)), near)


_FAR = 12.0  # Φ(−12) is still a normal float32, and the continued fraction has converged there.


@log_cdf.defjvp
def _(primals: tuple[Scalar], tangents: tuple[Scalar]) -> tuple[Scalar, Scalar]:
    (z,), (tangent,) = primals, tangents
    value, far = log_cdf(z), z < -_FAR
    near = jnp.exp(jnp.where(far, 0, _log_density(z) - value))
    return value, tangent * jnp.where(far, _far_hazard(z), near)


def _log_density(z: Scalar) -> Scalar:
    return -(z**2 + math.log(2 * math.pi)) / 2


def _far_hazard(z: Scalar) -> Scalar:
    """φ(z)/Φ(z) for z ≤ −12, by Laplace's continued fraction t + 1/(t + 2/(t + …)) in t = −z."""
    t = jnp.where(z < -_FAR, -z, _FAR)
    hazard = t
    for k in range(12, 0, -1):
        hazard = t + k / hazard
    return hazard


model = Model.linear(log_prob, concave=True, binary=True)
