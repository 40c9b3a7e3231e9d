"""The optimum when there are too many parameters for a Hessian."""

from dataclasses import replace

import jax
import numpy as np

from lincls_jax.aliases import Array, Params
from lincls_jax.fitting import climb
from lincls_jax.fitting.climb import TOL
from lincls_jax.fitting.diagnosis import require_finite_start
from lincls_jax.fitting.frame import Frame
from lincls_jax.fitting.outcome import SEPARATION_PENALTY, as_fit, as_separated
from lincls_jax.fitting.problem import Fit, Problem
from lincls_jax.inference.separation import Separation
from lincls_jax.rows import Rows
from lincls_jax.rows.basis import Basis
from lincls_jax.rows.linear import score
from lincls_jax.rows.moments import column_moments
from lincls_jax.solvers import Solution


def fit_without_hessian(problem: Problem, frame: Frame, l2: float) -> Fit:
    """L-BFGS. A slight penalty hardly moves a maximum, but holds scores back on an endless slope."""

    def solve(frame: Frame, start: Params, tol: float) -> tuple[Solution, Fit]:
        solution = climb.lbfgs(frame.objective(problem), start, tol)
        require_finite_start(problem, solution)
        return solution, replace(as_fit(problem, frame, solution), optimum=None)

    if frame.basis is None:
        return solve(frame, problem.start, TOL)[1]
    frame, spread = _standardized(problem, frame, l2)
    # Well below the gradient of a single row, which may be all that a column has.
    tol = max(min(1e-9, 1e-4 / problem.total_weight), 1e-13)
    if l2 > 0:
        return solve(frame, problem.start, tol)[1]
    held, _ = solve(frame.penalized(np.sqrt(1e-3) * spread), problem.start, tol)
    free, fit = solve(frame, held.params, tol)
    drift = jax.tree.map(np.subtract, free.params, held.params)
    if abs(problem.stream.in_basis(frame.basis).map(_scores, drift)).max() < 1:
        return replace(fit, steps=int(held.steps + free.steps))
    by_column = abs(drift.coef).reshape(len(spread), -1).max(1)
    moving = np.argsort(-by_column)[: (by_column > by_column.max() / 3).sum()]
    _, fit = solve(frame.penalized(np.sqrt(SEPARATION_PENALTY) * spread), held.params, tol / 1000)
    return as_separated(fit, Separation(False, tuple(moving.tolist()), 0, False))


def _standardized(problem: Problem, rough: Frame, l2: float) -> tuple[Frame, np.ndarray]:
    """L-BFGS, unlike Newton's method, needs exact means and spreads. Also gives the new spreads."""
    assert rough.basis is not None
    center, matrix = rough.basis
    moments = column_moments(problem.stream.in_basis(rough.basis))
    mean, variance = problem.center_and_variance(moments)
    live = matrix > 0
    scale = np.sqrt(np.where(live, variance + 4 * l2 * matrix**2 / problem.total_weight, 1))
    basis = Basis(center + mean / np.where(live, matrix, 1), matrix / scale)
    return replace(rough, basis=basis).with_l2(l2), np.sqrt(variance) / scale


def _scores(block: Rows, params: Params) -> Array:
    return score(params, block.X)
