"""The `auto` solver: the optimum, whatever the columns' units, or the reason that there is none.

The quick way is Newton's method on a subsample, whose Hessian then seeds BFGS on all rows. Rows
that have a unique maximum still have one when more are added, so a subsample that finds one rules
out separation and redundant columns. On any doubt, the careful way examines every row.
"""

from dataclasses import replace

import jax
import numpy as np

from lincls_jax.aliases import Params
from lincls_jax.fitting import climb
from lincls_jax.fitting.climb import Climb
from lincls_jax.fitting.diagnosis import require_finite_start, separation, unidentified
from lincls_jax.fitting.frame import Columns, Frame, is_trustworthy, rough_frame
from lincls_jax.fitting.optimum import Optimum
from lincls_jax.fitting.problem import Fit, Problem, flatten
from lincls_jax.inference.curvature import LARGEST_HESSIAN
from lincls_jax.inference.separation import Separation
from lincls_jax.solvers import Solution, Status

SEPARATION_PENALTY = 1e-6  # On standardised columns.
_TOL = 1e-10
_COLLINEAR = 1e6  # A variance inflated this much may hide a redundant column.


def fit_auto(problem: Problem, l2: float) -> Fit:
    frame = rough_frame(problem, l2)
    if len(flatten(problem.start)) > LARGEST_HESSIAN:
        return _without_hessian(problem, frame, l2)
    if not problem.model.is_linear:
        return _general(problem, frame)
    quick = _quick(problem, frame) if is_trustworthy(frame) else None
    return quick or _careful(problem, frame, l2)


def fit_firth(problem: Problem, l2: float) -> Fit:
    rough = rough_frame(problem, l2)
    frame = Columns.of(problem, rough).frame(_factor(rough, l2), problem.total_weight)
    objective, params, steps = frame.objective(problem), problem.start, 0
    for _ in range(30):
        solution = climb.firth_round(objective, params)
        params, steps = solution.params, steps + solution.steps
        if solution.status != Status.MAX_STEPS:
            break
    value, _, hessian = climb.value_and_hessian(objective, params)
    fit = as_fit(problem, frame, solution._replace(value=value, steps=steps), hessian)
    return replace(fit, objective=float(solution.value))


def _quick(problem: Problem, frame: Frame) -> Fit | None:
    size = max(1000, 25 * len(flatten(problem.start)), min(len(problem.y) // 40, 16_000))
    pilot = problem.subsample(size) if len(problem.y) > 3 * size else problem
    found = climb.newton(
        frame.objective(pilot), problem.start, 40, _TOL if pilot is problem else 1e-4
    )
    if not (found.at_maximum and found.peak.inflation < _COLLINEAR):
        return None
    if pilot is problem:
        return _from_climb(problem, frame, climb.settle(frame.objective(problem), found, 1))
    objective = frame.objective(problem)
    tol = 1e-7 if objective.streamed else _TOL
    solution = climb.polish(objective, found.peak.params, found.peak.hessian, tol)
    return as_fit(problem, frame, solution) if solution.status == Status.CONVERGED else None


def _careful(problem: Problem, rough: Frame, l2: float) -> Fit:
    columns = Columns.of(problem, rough)
    frame = columns.frame(_factor(rough, l2), problem.total_weight)
    objective = frame.objective(problem)
    found = climb.newton(objective, problem.start, 200, _TOL)
    require_finite_start(problem, found.solution)
    split = None
    if not found.at_maximum and l2 == 0:
        split = separation(problem, rough, frame.to_user(problem.model, found.peak.params))
    if not (split and split.exact):
        found = climb.settle(objective, found, 40)
    if found.at_maximum or not split:
        return _from_climb(problem, frame, found)
    frame = columns.frame(np.sqrt(SEPARATION_PENALTY) * columns.spread, problem.total_weight)
    objective = frame.objective(problem)
    found = climb.settle(objective, climb.newton(objective, problem.start, 200, _TOL), 40)
    return _separated(_from_climb(problem, frame, found), split)


def _general(problem: Problem, frame: Frame) -> Fit:
    """A model that is not a function of a linear score is solved in its own coordinates."""
    objective = frame.objective(problem)
    found = climb.newton(objective, problem.start, 500, _TOL)
    require_finite_start(problem, found.solution)
    fit = _from_climb(problem, frame, climb.settle(objective, found, 10))
    split = fit.status != Status.CONVERGED and separation(problem, frame, fit.params)
    return _separated(fit, split) if split else fit


def _without_hessian(problem: Problem, frame: Frame, l2: float) -> Fit:
    """L-BFGS. At a maximum, asking for three more digits hardly moves it; on a slope, it does."""
    objective = frame.objective(problem)
    near = climb.lbfgs(objective, problem.start, 1e-7)
    require_finite_start(problem, near)
    solution = climb.lbfgs(objective, near.params, _TOL)
    fit = as_fit(problem, frame, solution._replace(steps=near.steps + solution.steps))
    drift = jax.tree.map(lambda a, b: abs(a - b), solution.params, near.params)
    if l2 > 0 or not problem.model.is_linear or flatten(drift).max() < 0.1:
        return replace(fit, optimum=None)
    by_column = drift.coef.reshape(len(drift.coef), -1).max(1)
    moving = np.argsort(-by_column)[: (by_column > by_column.max() / 3).sum()]
    return _separated(fit, Separation(False, tuple(moving.tolist()), 0, False))


def _factor(rough: Frame, l2: float) -> np.ndarray:
    assert rough.basis is not None
    return np.sqrt(l2) * rough.basis.matrix


def _separated(fit: Fit, split: Separation) -> Fit:
    return replace(fit, status=Status.SEPARATED, separation=split, unidentified=(), optimum=None)


def _from_climb(problem: Problem, frame: Frame, found: Climb) -> Fit:
    solution, peak = found
    fit = as_fit(
        problem, frame, solution._replace(params=peak.params, status=peak.status), peak.hessian
    )
    if found.at_maximum:
        return fit
    gradient = flatten(climb.value_and_hessian(frame.objective(problem), peak.params)[1])
    # Unless its gradient is small beside its curvature, the point is not even stationary.
    if (gradient**2 > 1e-8 * abs(peak.hessian.diagonal()) + _TOL**2).any():
        return replace(fit, status=Status.MAX_STEPS)
    return replace(fit, unidentified=unidentified(problem, peak))


def as_fit(problem: Problem, frame: Frame, solution: Solution, hessian: Params = None) -> Fit:
    free, status = solution.params, Status(int(solution.status))
    return Fit(
        frame.to_user(problem.model, free),
        status,
        float(solution.value * problem.total_weight + frame.penalty(free)),
        float(solution.value),
        int(solution.steps),
        left_out=frame.left_out,
        optimum=Optimum(frame, free, solution.value, hessian)
        if status == Status.CONVERGED
        else None,
    )
