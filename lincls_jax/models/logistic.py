"""Logistic regression: p(y = 1 | x) = σ(z), where z = w·x + b."""

import jax.numpy as jnp

from lincls_jax.aliases import Array, Scalar
from lincls_jax.models.model import Model
from lincls_jax.models.primitives import log_sigmoid
from lincls_jax.rows.linear import Linear, score


def log_prob(z: Scalar, y: Scalar) -> Scalar:
    """log p(y | z) for y in {0, 1}."""
    # σ(−z) = 1 − σ(z), and flipping the sign keeps the tail accurate.
    return log_sigmoid(jnp.where(y == 1, z, -z))


def discriminant(params: Linear, x: Array) -> Array:
    return jnp.where(jnp.arange(2) == 1, score(params, x), 0)


model = Model.linear(log_prob, concave=True, binary=True, discriminant=discriminant)
