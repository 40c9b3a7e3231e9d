"""Maps from free real numbers onto the usual constrained sets, for a model's `constrain`.

None has a redundant free parameter, so Hessians stay invertible. Zeros map to a neutral value.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from lincls_jax.aliases import Array
from lincls_jax.errors import InputError
from lincls_jax.models.primitives import sigmoid, sum_to_zero_basis
from lincls_jax.rows import dot

__all__ = ["cholesky", "covariance", "positive", "simplex", "unit_interval"]


def positive(free: Array) -> Array:
    """Elementwise onto (0, ∞). Zero gives 1."""
    return jnp.exp(free)


def unit_interval(free: Array) -> Array:
    """Elementwise onto (0, 1). Zero gives ½."""
    return sigmoid(free)


def simplex(free: Array) -> Array:
    """k − 1 numbers, along the last axis, onto k probabilities. Zeros give equal ones."""
    basis = jnp.asarray(sum_to_zero_basis(free.shape[-1] + 1), free.dtype)
    return jax.nn.softmax(dot(free, basis.T))


def cholesky(free: Array) -> Array:
    """p(p + 1)/2 numbers onto a lower triangle with a positive diagonal. Zeros give I."""
    p = math.isqrt(2 * free.size)
    if free.shape != (p * (p + 1) // 2,):
        raise InputError(
            f"A p × p covariance takes a vector of p(p + 1)/2 free numbers, not shape {free.shape}."
        )
    lower = jnp.zeros((p, p), free.dtype).at[np.tril_indices(p)].set(free)
    return jnp.tril(lower, -1) + jnp.diag(jnp.exp(jnp.diag(lower)))


def covariance(free: Array) -> Array:
    """p(p + 1)/2 numbers onto a positive definite matrix. Zeros give the identity."""
    lower = cholesky(free)
    return dot(lower, lower.T)
