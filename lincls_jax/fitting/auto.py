"""The `auto` solver: the optimum, whatever the columns' units, or the reason that there is none.

It tries the quick way first. On any doubt, the careful way examines every row and column.
"""

from dataclasses import replace

import numpy as np

from lincls_jax.fitting import climb
from lincls_jax.fitting.climb import TOL
from lincls_jax.fitting.columns import Columns
from lincls_jax.fitting.diagnosis import require_finite_start, separation
from lincls_jax.fitting.frame import Frame, is_trustworthy, rough_frame
from lincls_jax.fitting.outcome import SEPARATION_PENALTY, as_fit, as_separated, from_climb
from lincls_jax.fitting.problem import Fit, Problem, require_room
from lincls_jax.fitting.quick import fit_quickly
from lincls_jax.fitting.wide import fit_without_hessian, needs_no_hessian
from lincls_jax.inference.curvature import LARGEST_HESSIAN
from lincls_jax.solvers import Status


def fit_auto(problem: Problem, l2: float) -> Fit:
    if needs_no_hessian(problem, l2):
        return fit_without_hessian(problem, l2)
    frame = rough_frame(problem, l2)
    if not problem.model.is_linear:
        return _general(problem, frame)
    quick = fit_quickly(problem, frame) if is_trustworthy(frame) else None
    return quick or _careful(problem, frame, l2)


def fit_limited(problem: Problem, l2: float, steps: int) -> Fit:
    """As `fit_auto`; or, if the optimum is more than `steps` away, where Newton's method gets to."""
    fit = fit_auto(problem, l2)
    if fit.steps <= steps or problem.n_params > LARGEST_HESSIAN:
        return fit
    frame = rough_frame(problem, l2)
    solution = climb.newton(frame.objective(problem), problem.start, steps, TOL).solution
    return as_fit(problem, frame, solution) if solution.status == Status.MAX_STEPS else fit


def fit_firth(problem: Problem, l2: float) -> Fit:
    require_room("Firth's penalty", problem.n_params, LARGEST_HESSIAN, "Set l2 > 0 instead.")
    rough = rough_frame(problem, l2)
    frame = Columns.of(problem, rough).frame(rough.l2_factor(l2), problem.total_weight)
    objective, params, steps = frame.objective(problem), problem.start, 0
    for _ in range(60):
        solution = climb.firth_round(objective, params)
        params, steps = solution.params, steps + solution.steps
        if solution.steps == 0:  # As judged by this point's own Hessian.
            break
    value, hessian = climb.value_and_hessian(objective, params, params)
    fit = as_fit(problem, frame, solution._replace(value=value, steps=steps), hessian)
    return replace(fit, objective=float(solution.value))


def _careful(problem: Problem, rough: Frame, l2: float) -> Fit:
    columns = Columns.of(problem, rough)
    frame = columns.frame(rough.l2_factor(l2), problem.total_weight)
    mended = frame.left_out or (frame.basis and frame.basis.matrix.ndim == 2)
    if mended and problem.n_rows > 3000 and (quick := fit_quickly(problem, frame)):
        return quick
    objective = frame.objective(problem)
    found = climb.newton(objective, problem.start, 200, TOL)
    require_finite_start(problem, found.solution)
    found = climb.off_saddle(objective, found)
    split = None
    if not found.at_maximum and l2 == 0:
        split = separation(problem, rough, frame.to_user(problem.model, found.peak.params))
    if not (split and split.exact):
        found = climb.settle(objective, found, 40)
    if found.at_maximum or not split:
        return from_climb(problem, frame, found)
    frame = columns.frame(np.sqrt(SEPARATION_PENALTY) * columns.spread, problem.total_weight)
    objective = frame.objective(problem)
    found = climb.settle(objective, climb.newton(objective, problem.start, 200, TOL), 40)
    return as_separated(from_climb(problem, frame, found), split)


def _general(problem: Problem, frame: Frame) -> Fit:
    """A model that is not a function of a linear score is solved in its own coordinates."""
    objective = frame.objective(problem)
    found = climb.newton(objective, problem.start, 500, TOL)
    require_finite_start(problem, found.solution)
    found = climb.off_saddle(objective, found)
    fit = from_climb(problem, frame, climb.settle(objective, found, 10))
    split = fit.status != Status.CONVERGED and separation(problem, frame, fit.params)
    return as_separated(fit, split) if split else fit
