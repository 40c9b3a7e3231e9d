"""The optimum without a Hessian, for many parameters or for sparse rows."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from lincls_jax.aliases import Array
from lincls_jax.fitting import climb
from lincls_jax.fitting.climb import TOL
from lincls_jax.fitting.diagnosis import require_finite_start
from lincls_jax.fitting.frame import Frame, rough_frame
from lincls_jax.fitting.outcome import SEPARATION_PENALTY, as_fit, as_separated
from lincls_jax.fitting.problem import Fit, Problem
from lincls_jax.fitting.truncated import TruncatedNewton
from lincls_jax.inference.columns import Dependencies
from lincls_jax.inference.curvature import LARGEST_HESSIAN
from lincls_jax.inference.separation import Separation
from lincls_jax.models import Model, logistic, probit, softmax
from lincls_jax.rows import Linear, Objective, Rows
from lincls_jax.rows.basis import Basis
from lincls_jax.rows.blocks import Products
from lincls_jax.rows.counts import counts
from lincls_jax.rows.linear import score
from lincls_jax.rows.moments import column_moments
from lincls_jax.rows.portable import norm
from lincls_jax.solvers import LBFGS, Solution, Solver, Status

_HARMLESS = 1e-5  # A fall in a row's log-likelihood that is no more than the solver's error.


def needs_no_hessian(problem: Problem, l2: float) -> bool:
    """Sparse rows make gradients cheap. But only a Hessian finds redundant columns, without `l2`."""
    if problem.n_params > LARGEST_HESSIAN:
        return True
    dear = problem.n_params > 100 and problem.n_rows * problem.n_params**2 > 1e9
    return (
        dear
        and problem.all_sparse
        and problem.model.concave
        and (l2 > 0 or bool(_telltales(problem)))
    )


def fit_without_hessian(problem: Problem, l2: float) -> Fit:
    if not problem.model.is_linear:
        frame = rough_frame(problem, l2)
        return _as_fit(problem, frame, _solve(problem, frame, TOL))
    frame, spread = _standardized(problem, l2)
    # Well below the gradient of a single row, which may be all that a column has.
    tol = max(min(1e-9, 1e-4 / problem.total_weight), 1e-13)
    if l2 > 0 or not problem.model.smooth:
        return _as_fit(problem, frame, _solve(problem, frame, tol))
    if not (columns := _telltales(problem)):
        # A slight penalty hardly moves a maximum, but holds scores back on an endless slope.
        held = _solve(problem, frame.penalized(np.sqrt(1e-3) * spread), tol)
        solution, columns = _released(problem, frame, held, tol)
        if not columns:
            return _as_fit(problem, frame, solution)
    frame = frame.penalized(np.sqrt(SEPARATION_PENALTY) * spread)
    fit = _as_fit(problem, frame, _solve(problem, frame, tol / 1000))
    return as_separated(fit, Separation(False, columns, 0, False))


def _solve(problem: Problem, frame: Frame, tol: float, earlier: Solution | None = None) -> Solution:
    """L-BFGS makes the fewest passes if all goes well. If not, Newton's method takes over."""
    objective, relief = frame.objective(problem), problem.model.concave and _suits_newton(problem)
    first = Solution(problem.start, None, None, 0, None, None) if earlier is None else earlier
    solution = _continued(objective, LBFGS(), first, 100 if relief else 5000, tol)
    require_finite_start(problem, solution)
    if relief and solution.status == Status.MAX_STEPS:
        return _continued(objective, TruncatedNewton(), solution, 200, tol)
    return solution


def _continued(
    objective: Objective, solver: Solver, at: Solution, steps: int, tol: float
) -> Solution:
    further = climb.by(objective, solver, at.params, steps, tol)
    return further._replace(steps=at.steps + further.steps)


def _released(
    problem: Problem, frame: Frame, held: Solution, tol: float
) -> tuple[Solution, tuple[int, ...]]:
    """Go on without the penalty, and name the columns of any endless slope.

    At a maximum the scores come to rest. On a slope they keep moving, at no cost to any row.
    """
    rows, at, streak = problem.stream.in_basis(frame.basis), held, 0

    def effects(before: Solution, after: Solution) -> np.ndarray:
        each = rows.map(Products(_effects), problem.model, before.params, after.params)
        return problem.hosts.max(each.max(0))

    for _ in range(30 if _suits_newton(problem) else 0):
        before, at = at, _continued(frame.objective(problem), TruncatedNewton(), at, 2, 0.0)
        moved, harm = effects(before, at)
        streak = streak + 1 if moved > 0.1 and harm < _HARMLESS else 0
        if streak == 3:
            return at, _drifting(before, at)
        if moved < 0.01:
            break
    # Those steps can miss a slope that is spread over many columns.
    end = _solve(problem, frame, tol, at)
    moved, harm = effects(at, end)
    return end, _drifting(at, end) if moved > 1 and harm < 100 * _HARMLESS else ()


def _drifting(before: Solution, after: Solution) -> tuple[int, ...]:
    drift = abs(after.params.coef - before.params.coef)
    by_column = drift.reshape(len(drift), -1).max(1)
    return _largest(by_column * (by_column > by_column.max() / 3))


def _effects(block: Rows, model: Model, before: Linear, after: Linear) -> Array:
    """How far each row's scores move, and by how much its log-likelihood falls."""
    z, later = score(before, block.X), score(after, block.X)
    each = jax.vmap(model.of_score, (0, 0, None))
    harm = each(z, block.y, before.extra) - each(later, block.y, after.extra)
    return jnp.stack([abs(later - z).reshape(len(z), -1).max(1), harm], axis=1)


def _as_fit(problem: Problem, frame: Frame, solution: Solution) -> Fit:
    fit = as_fit(problem, frame, solution)
    return fit if problem.n_params <= LARGEST_HESSIAN else replace(fit, optimum=None)


def _suits_newton(problem: Problem) -> bool:
    if not (problem.model.is_linear and problem.model.smooth):
        return False
    # It holds a matrix over pairs of scores for each column, and for each sparse row.
    held, coef = len(problem.features) + problem.n_rows * problem.all_sparse, problem.start.coef
    return coef.ndim == 1 or held * coef.shape[1] ** 2 <= 2**27


def _telltales(problem: Problem) -> tuple[int, ...]:
    """Sparse columns of one sign that some class never has. Each one is a proof of separation."""
    if problem.model not in (logistic.model, probit.model, softmax.model) or not problem.all_sparse:
        return ()
    X, n_classes = problem.X, len(problem.classes)
    signs = [
        np.bincount(X.indices[cells], minlength=X.shape[1]) for cells in (X.data < 0, X.data > 0)
    ]
    one_sign = problem.hosts.sum(np.array(signs)).min(0) == 0
    events = abs(np.asarray(counts(problem.stream, n_classes).events))
    return _largest(events.sum(0) * (one_sign & (events.min(0) == 0)))


def _largest(sizes: np.ndarray) -> tuple[int, ...]:
    return tuple(np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist())


def _standardized(problem: Problem, l2: float) -> tuple[Frame, np.ndarray]:
    """L-BFGS, unlike Newton's method, needs exact means and spreads. Also gives the new spreads."""
    ones = np.ones(len(problem.features))
    rough = Basis(0 * ones, ones) if problem.all_sparse else rough_frame(problem, l2).basis
    assert rough is not None
    mean, variance = problem.center_and_variance(column_moments(problem.stream.in_basis(rough)))
    problem.refuse_variances(~np.isfinite(variance))
    live = variance > 0
    scale = np.sqrt(np.where(live, variance + 4 * l2 * rough.matrix**2 / problem.total_weight, 1))
    center = rough.center + mean / np.where(rough.matrix > 0, rough.matrix, 1)
    left_out: Dependencies = dict.fromkeys(np.flatnonzero(~live).tolist(), ())
    frame = Frame(Partial(norm), Basis(center, live * rough.matrix / scale), ones, left_out)
    return frame.with_l2(l2), np.sqrt(variance) / scale
