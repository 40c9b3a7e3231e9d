"""Derivatives of a solution, by the implicit function theorem.

At a strict maximum the gradient g(θ, a) is 0 for every input a, so dθ = (−H)⁻¹ ∂g/∂a da, however θ
was found. Anywhere else that formula is wrong, so the caller must say which it is.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.scipy.sparse.linalg import cg

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.backend.arrays import flat, norm, shaped
from lincls_jax.fitting.curvature import LARGEST_HESSIAN, curvature
from lincls_jax.rows import Objective, full_precision


def optimum(objective: Objective, params: Params, is_maximum: Scalar) -> tuple[Params, Scalar]:
    """`params` and the objective there, as functions of whatever the objective depends on."""

    def gradient(theta: Array) -> Array:
        return flat(objective.at(shaped(theta, params)).gradient)

    def solve(_: Any, b: Array) -> Array:
        step = _newton_step(objective, params, jnp.where(is_maximum, b, 0))
        return jnp.where(is_maximum, -step, 0)

    def tangent_solve(times_hessian: Callable[[Array], Array], b: Array) -> Array:
        return lax.custom_linear_solve(times_hessian, b, solve, symmetric=True)

    with full_precision():
        theta = lax.custom_root(gradient, flat(params), lambda _, found: found, tangent_solve)
    return shaped(theta, params), objective.value(shaped(theta, params))


def _newton_step(objective: Objective, params: Params, b: Array) -> Array:
    """(−H)⁻¹b. With many parameters it is by conjugate gradients, and NaN if they fail."""
    if len(b) <= LARGEST_HESSIAN:
        return curvature(objective.hessian(params)).newton_step(b)

    def curved(v: Array) -> Array:
        return -flat(objective.hvp(params, shaped(v, params)))

    eps = jnp.finfo(b.dtype).eps
    step = cg(curved, b, tol=eps**0.8)[0]
    return jnp.where(norm(curved(step) - b) <= eps**0.5 * norm(b), step, jnp.nan)
