"""The optimum when there are too many parameters for a Hessian."""

from dataclasses import replace

import jax
import numpy as np

from lincls_jax.aliases import Array, Params
from lincls_jax.fitting import climb
from lincls_jax.fitting.diagnosis import require_finite_start
from lincls_jax.fitting.frame import Frame
from lincls_jax.fitting.outcome import SEPARATION_PENALTY, TOL, as_fit, as_separated
from lincls_jax.fitting.problem import Fit, Problem
from lincls_jax.inference.separation import Separation
from lincls_jax.rows import Rows
from lincls_jax.rows.linear import score
from lincls_jax.rows.moments import column_moments
from lincls_jax.solvers import Solution


def fit_without_hessian(problem: Problem, frame: Frame, l2: float) -> Fit:
    """L-BFGS. A slight penalty hardly moves a maximum, but holds scores back on an endless slope."""

    def solve(frame: Frame, start: Params, tol: float) -> tuple[Solution, Fit]:
        solution = climb.lbfgs(frame.objective(problem), start, tol)
        require_finite_start(problem, solution)
        return solution, replace(as_fit(problem, frame, solution), optimum=None)

    if l2 > 0 or frame.basis is None:
        return solve(frame, problem.start, TOL)[1]
    rows = problem.stream.in_basis(frame.basis)
    moments = column_moments(rows)
    spread = np.sqrt(np.asarray(moments.scatter[0]) / problem.total_weight)
    held, _ = solve(frame.penalized(np.sqrt(1e-3) * spread), problem.start, TOL)
    free, fit = solve(frame, held.params, TOL)
    drift = jax.tree.map(np.subtract, free.params, held.params)
    if abs(rows.map(_scores, drift)).max() < 1:
        return replace(fit, steps=int(held.steps + free.steps))
    by_column = abs(drift.coef).reshape(len(spread), -1).max(1)
    moving = np.argsort(-by_column)[: (by_column > by_column.max() / 3).sum()]
    _, fit = solve(frame.penalized(np.sqrt(SEPARATION_PENALTY) * spread), held.params, TOL / 100)
    return as_separated(fit, Separation(False, tuple(moving.tolist()), 0, False))


def _scores(block: Rows, params: Params) -> Array:
    return score(params, block.X)
