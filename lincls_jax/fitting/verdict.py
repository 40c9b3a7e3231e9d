"""Whether a point with a small gradient is really a maximum."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.rows import Objective, full_precision
from lincls_jax.solvers import DampedNewton, Status, run
from lincls_jax.solvers.solver import flat, moved, shaped
from lincls_jax.solvers.stopping import default_tol

LARGEST_HESSIAN = 4000  # Parameters. Past this, a small gradient is taken at its word.


class Curvature(NamedTuple):
    """−H, factorised after scaling it to a unit diagonal so that units play no part."""

    whitener: Array  # W, such that W (−H) Wᵀ = I. NaN unless −H is positive definite.
    inflation: Scalar  # The largest factor by which collinearity inflates a variance.
    bends_up: Scalar  # Some direction clearly curves upwards.

    @staticmethod
    def of(hessian: Array) -> "Curvature":
        size = jnp.sqrt(abs(jnp.diag(hessian)))
        size = jnp.where(size > 0, size, 1)
        scaled, eye = -hessian / jnp.outer(size, size), jnp.eye(len(size), dtype=size.dtype)
        inverse = solve_triangular(jnp.linalg.cholesky(scaled), eye, lower=True)
        margin = jnp.finfo(size.dtype).eps ** 0.4
        bends_up = jnp.isnan(jnp.linalg.cholesky(scaled + margin * eye)).any()
        return Curvature(inverse / size[None], (inverse**2).sum(0).max(), bends_up)

    def definite(self, concave: bool) -> Scalar:
        # Off a concave objective's ridge, the curvature along it is as large as the gradient.
        return self.inflation < jnp.finfo(self.inflation.dtype).eps ** (-0.85 if concave else -0.5)


def verdict(objective: Objective, params: Params) -> Scalar:
    """The status that a run deserves if it stopped here on a small gradient."""
    tol = default_tol(flat(params).dtype)
    # A loose tolerance may have stopped far out, where a maximum and a slope look alike.
    params = run(objective, DampedNewton(), params, 100, tol, record=jnp.array([100])).params
    with full_precision():
        return examine(objective, params)[0]


def examine(objective: Objective, params: Params) -> tuple[Scalar, Params, Array]:
    """The status of a stationary point; the point one Newton step on; and the Hessian there.

    At a maximum that step is tiny and leaves the Hessian as it was. On a slope that flattens out
    towards infinity, as on separated data, it cuts the curvature by about e, however far out.
    """
    curvature = Curvature.of(objective.hessian(params))
    W = curvature.whitener
    step = shaped(W.T @ (W @ flat(objective.at(params).gradient)), params)
    onward = moved(params, 1, step)
    hessian = objective.hessian(onward)
    steady = abs(W @ hessian @ W.T + jnp.eye(len(W), dtype=W.dtype)).max() < 0.05
    maximum = curvature.definite(objective.concave) & steady
    if objective.concave:
        # At zero no row is saturated, so a flat direction there comes from the columns alone.
        at_zero = Curvature.of(objective.hessian(jax.tree.map(jnp.zeros_like, params)))
        failure = jnp.where(at_zero.definite(True), Status.SEPARATED.value, Status.SINGULAR.value)
    else:
        failure = jnp.where(curvature.bends_up, Status.SADDLE.value, Status.SINGULAR.value)
    return jnp.where(maximum, Status.CONVERGED.value, failure), onward, hessian
