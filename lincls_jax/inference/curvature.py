"""Whether a point with a small gradient is really a maximum."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.rows import Objective, Point, RowObjective, dot, full_precision
from lincls_jax.rows.portable import flat, shaped
from lincls_jax.solvers import DampedNewton, Status
from lincls_jax.solvers.loop import finish
from lincls_jax.solvers.solver import fused, moved
from lincls_jax.solvers.stopping import default_tol

LARGEST_HESSIAN = 4000  # Parameters. Past this, a small gradient is taken at its word.


class Curvature(NamedTuple):
    """−H, factorised after scaling it to a unit diagonal so that units play no part."""

    whitener: Array  # W, such that W (−H) Wᵀ = I. NaN unless −H is positive definite.
    inflation: Scalar  # The largest factor by which collinearity inflates a variance.
    definite: Scalar  # Every direction curves downwards, by more than rounding.

    def newton_step(self, gradient: Params) -> Array:
        return self.whitener.T @ (self.whitener @ flat(gradient))


class Peak(NamedTuple):
    """What one more Newton step from a stationary point shows."""

    status: Scalar  # CONVERGED at a strict maximum, else SADDLE or SINGULAR.
    params: Params  # After that step at a maximum, else before it.
    step: Array
    change: Scalar  # By what fraction the step changes the Hessian.
    hessian: Array  # At `params`.
    curvature: Curvature  # Before the step.


def unit_diagonal(hessian: Array) -> tuple[Array, Array]:
    size = abs(hessian.diagonal()) ** 0.5
    size = size + (size == 0)
    return -hessian / size[:, None] / size[None], size


@fused
def curvature(hessian: Array) -> Curvature:
    scaled, size = unit_diagonal(hessian)
    eye = jnp.eye(len(size), dtype=size.dtype)
    inverse = solve_triangular(jnp.linalg.cholesky(scaled), eye, lower=True)
    inflation = jnp.where(jnp.isnan(inverse).any(), jnp.inf, (inverse**2).sum(0).max())
    return Curvature(
        inverse / size[None], inflation, inflation < jnp.finfo(size.dtype).eps ** -0.85
    )


def diagonal_guess(hessian: np.ndarray, n_rows: int) -> np.ndarray | None:
    """(−H)⁻¹ for uncorrelated columns, if H, from `n_rows` rows, allows that they are.

    Sampling gives each correlation a variance of about 1/n. If that is all there is, ignoring them
    is the better estimate. The first parameter is an intercept, which takes up the columns' means.
    """
    with np.errstate(all="ignore"):
        means, p = hessian[0, 1:] / hessian[0, 0], len(hessian) - 1
        centred = hessian[1:, 1:] - np.outer(means, hessian[0, 1:])
        inverse = -1 / centred.diagonal()
        squares = centred**2 * np.outer(inverse, inverse)
    np.fill_diagonal(squares, 0)
    if not (squares.sum() < 2 * p * (p - 1) / n_rows and squares.max() < 0.1):
        return None
    guess = np.diag(np.r_[means**2 @ inverse - 1 / hessian[0, 0], inverse])
    guess[0, 1:] = guess[1:, 0] = -means * inverse
    return guess


def examine(objective: Objective, params: Params) -> Peak:
    """At a maximum, a Newton step is tiny and leaves the Hessian as it was.

    On a slope that flattens out towards infinity, as on separated data, the step cuts the curvature
    by a factor of about e, however far out the point is and however small its gradient.
    """
    here, hessian = objective.at(params), objective.hessian(params)
    bend, step, onward = _newton_step(here, hessian)
    return _compare(params, hessian, bend, step, onward, objective.hessian(onward))


@fused
def _newton_step(here: Point, hessian: Array) -> tuple[Curvature, Array, Params]:
    bend = curvature(hessian)
    with full_precision():
        step = bend.newton_step(here.gradient)
    return bend, step, moved(here.params, 1, shaped(step, here.params))


@fused
def _compare(
    params: Params, hessian: Array, bend: Curvature, step: Array, onward: Params, after: Array
) -> Peak:
    eye = jnp.eye(len(step), dtype=step.dtype)
    change = abs(dot(dot(bend.whitener, after), bend.whitener.T) + eye).max()
    maximum = bend.definite & (change < 0.05) & jnp.isfinite(after).all()
    lifted = unit_diagonal(hessian)[0] + jnp.finfo(step.dtype).eps ** 0.4 * eye
    bends_up = jnp.isnan(jnp.linalg.cholesky(lifted)).any() & jnp.isfinite(hessian).all()
    failure = jnp.where(bends_up, Status.SADDLE.value, Status.SINGULAR.value)
    params, hessian = jax.tree.map(
        lambda a, b: jnp.where(maximum, a, b), (onward, after), (params, hessian)
    )
    status = jnp.where(maximum, Status.CONVERGED.value, failure)
    return Peak(status, params, step, change, hessian, bend)


def verdict(objective: Objective, params: Params) -> Scalar:
    """The status that a run deserves if it stopped here on a small gradient."""
    tol = default_tol(flat(params).dtype) * jnp.clip(abs(objective.value(params)), 1e-6, 1)
    # A loose tolerance may have stopped far out, where a maximum and a slope look alike.
    params = finish(objective, DampedNewton(), params, 100, tol).params
    status = examine(objective, params).status
    if not (isinstance(objective, RowObjective) and objective.concave):
        return status
    # At zero no row is saturated, so a nearly flat direction there comes from the columns alone.
    at_zero = curvature(objective.hessian(jax.tree.map(jnp.zeros_like, params)))
    distinct = at_zero.inflation < jnp.finfo(tol.dtype).eps ** -0.85 / 100
    separated = distinct & (objective.penalty(params) == 0)
    failure = jnp.where(separated, Status.SEPARATED.value, Status.SINGULAR.value)
    return jnp.where(status == Status.CONVERGED.value, status, failure)
