"""The optimum without a Hessian, for many parameters or for sparse rows."""

from dataclasses import replace

import jax
import numpy as np
from jax.tree_util import Partial

from lincls_jax.aliases import Array, Params
from lincls_jax.data.matrices import is_sparse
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
from lincls_jax.models import logistic, probit, softmax
from lincls_jax.rows import Rows
from lincls_jax.rows.basis import Basis
from lincls_jax.rows.blocks import Products
from lincls_jax.rows.counts import counts
from lincls_jax.rows.linear import score
from lincls_jax.rows.moments import column_moments
from lincls_jax.rows.portable import norm
from lincls_jax.solvers import LBFGS, Solution, Status


def needs_no_hessian(problem: Problem, l2: float) -> bool:
    """Sparse rows make gradients cheap. But only a Hessian finds redundant columns, without `l2`."""
    if problem.n_params > LARGEST_HESSIAN:
        return True
    dear = problem.n_params > 100 and problem.n_rows * problem.n_params**2 > 1e9
    return (
        dear
        and _is_sparse(problem)
        and problem.model.concave
        and (l2 > 0 or bool(_telltales(problem)))
    )


def fit_without_hessian(problem: Problem, l2: float) -> Fit:
    """A slight penalty hardly moves a maximum, but holds scores back on an endless slope."""
    if not problem.model.is_linear:
        return _solve(problem, rough_frame(problem, l2), problem.start, TOL)[1]
    frame, spread = _standardized(problem, l2)
    # Well below the gradient of a single row, which may be all that a column has.
    tol = max(min(1e-9, 1e-4 / problem.total_weight), 1e-13)
    if l2 > 0:
        return _solve(problem, frame, problem.start, tol)[1]
    start, columns = problem.start, _telltales(problem)
    if not columns:
        held, _ = _solve(problem, frame.penalized(np.sqrt(1e-3) * spread), start, tol)
        free, fit = _solve(problem, frame, held.params, tol)
        start, drift = held.params, jax.tree.map(np.subtract, free.params, held.params)
        moved = problem.stream.in_basis(frame.basis).map(Products(_scores), drift)
        if problem.hosts.max(abs(moved).max()) < 1:
            return replace(fit, steps=int(held.steps + free.steps))
        by_column = abs(drift.coef).reshape(len(spread), -1).max(1)
        columns = _largest(by_column * (by_column > by_column.max() / 3))
    _, fit = _solve(
        problem, frame.penalized(np.sqrt(SEPARATION_PENALTY) * spread), start, tol / 1000
    )
    return as_separated(fit, Separation(False, columns, 0, False))


def _solve(problem: Problem, frame: Frame, start: Params, tol: float) -> tuple[Solution, Fit]:
    """L-BFGS makes the fewest passes if all goes well. If not, Newton's method takes over."""
    objective, relief = frame.objective(problem), _suits_newton(problem)
    solution = climb.by(objective, LBFGS(), start, 100 if relief else 5000, tol)
    require_finite_start(problem, solution)
    if relief and solution.status == Status.MAX_STEPS:
        further = climb.by(objective, TruncatedNewton(), solution.params, 200, tol)
        solution = further._replace(steps=solution.steps + further.steps)
    fit = as_fit(problem, frame, solution)
    return solution, fit if problem.n_params <= LARGEST_HESSIAN else replace(fit, optimum=None)


def _suits_newton(problem: Problem) -> bool:
    model, start = problem.model, problem.start
    if not (model.is_linear and model.concave and model.smooth and start.extra is None):
        return False
    # It holds a matrix over pairs of scores for each column, and for each sparse row.
    held = len(problem.features) + problem.n_rows * _is_sparse(problem)
    return start.coef.ndim == 1 or held * start.coef.shape[1] ** 2 <= 2**27


def _is_sparse(problem: Problem) -> bool:
    return not problem.hosts.max(not is_sparse(problem.X))


def _telltales(problem: Problem) -> tuple[int, ...]:
    """Sparse columns of counts that some class never has. Each one is a proof of separation."""
    if problem.model not in (logistic.model, probit.model, softmax.model) or not _is_sparse(
        problem
    ):
        return ()
    if problem.hosts.max(problem.X.data.min(initial=0) < 0):
        return ()
    events = np.asarray(counts(problem.stream, len(problem.classes)).events)
    return _largest(events.sum(0) * (events.min(0) == 0))


def _largest(sizes: np.ndarray) -> tuple[int, ...]:
    return tuple(np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist())


def _standardized(problem: Problem, l2: float) -> tuple[Frame, np.ndarray]:
    """L-BFGS, unlike Newton's method, needs exact means and spreads. Also gives the new spreads."""
    ones = np.ones(len(problem.features))
    rough = Basis(0 * ones, ones) if _is_sparse(problem) else rough_frame(problem, l2).basis
    assert rough is not None
    mean, variance = problem.center_and_variance(column_moments(problem.stream.in_basis(rough)))
    live = variance > 0
    scale = np.sqrt(np.where(live, variance + 4 * l2 * rough.matrix**2 / problem.total_weight, 1))
    center = rough.center + mean / np.where(rough.matrix > 0, rough.matrix, 1)
    left_out: Dependencies = dict.fromkeys(np.flatnonzero(~live).tolist(), ())
    frame = Frame(Partial(norm), Basis(center, live * rough.matrix / scale), ones, left_out)
    return frame.with_l2(l2), np.sqrt(variance) / scale


def _scores(block: Rows, params: Params) -> Array:
    return score(params, block.X)
