"""Squared error through a sigmoid: −(y − σ(z))², a criterion that is not concave."""

import jax.numpy as jnp

from lincls_jax.aliases import Scalar
from lincls_jax.models.model import Model
from lincls_jax.models.primitives import sigmoid


def criterion(z: Scalar, y: Scalar) -> Scalar:
    # 1 − σ(z) = σ(−z), without the cancellation.
    return -(sigmoid(jnp.where(y == 1, -z, z)) ** 2)


model = Model.linear(criterion, kind="criterion", binary=True)
