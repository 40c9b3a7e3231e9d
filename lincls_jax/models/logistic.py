"""Logistic regression: p(y = 1 | x) = σ(z), where z = w·x + b."""

import jax.numpy as jnp

from lincls_jax.aliases import Scalar
from lincls_jax.models.model import Model
from lincls_jax.models.primitives import log_sigmoid


def log_prob(z: Scalar, y: Scalar) -> Scalar:
    """log p(y | z) for y in {0, 1}."""
    # σ(−z) = 1 − σ(z), and flipping the sign keeps the tail accurate.
    return log_sigmoid(jnp.where(y == 1, z, -z))


model = Model.linear(log_prob, concave=True, binary=True)
