"""Fitting by a solver that the user names: the textbook's steps, on the columns as given."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np

from lincls_jax.aliases import Params, Scalar
from lincls_jax.fitting import climb
from lincls_jax.fitting.core import over_rows
from lincls_jax.fitting.diagnosis import require_finite_start, separation, unidentified
from lincls_jax.fitting.frame import rough_frame
from lincls_jax.fitting.optimum import Optimum
from lincls_jax.fitting.problem import Fit, Problem, flatten
from lincls_jax.inference.curvature import LARGEST_HESSIAN
from lincls_jax.models import Model
from lincls_jax.rows import Rows
from lincls_jax.rows.blocks import padded_size
from lincls_jax.solvers import Solution, Solver, Status, run


def fit_named(problem: Problem, l2: float, solver: Solver, steps: int, tol: float) -> Fit:
    model = problem.model
    solution, params, log_likelihood = jax.device_get(
        _run(model, padded_rows(problem), l2, solver, problem.start, steps, tol)
    )
    require_finite_start(problem, solution)
    fit = Fit(
        params,
        Status(int(solution.status)),
        float(log_likelihood * problem.total_weight),
        float(solution.value),
        int(solution.steps),
        solution.trace[: solution.steps + 1],
    )
    judged = model.smooth and len(flatten(problem.start)) <= LARGEST_HESSIAN
    return (
        _judged(problem, l2, fit, solution.params)
        if judged and fit.status != Status.DIVERGED
        else fit
    )


def padded_rows(problem: Problem) -> Rows:
    weight = np.ones(len(problem.y)) if problem.weight is None else problem.weight
    return Rows.padded(
        problem.X.astype(float, copy=False), problem.y, weight, padded_size(len(weight))
    )


@partial(jax.jit, static_argnames="steps")
def _run(
    model: Model, rows: Rows, l2: Scalar, solver: Solver, start: Params, steps: int, tol: Scalar
) -> tuple[Solution, Params, Scalar]:
    objective = over_rows(model, rows, l2)
    solution = run(objective, solver, start, steps, tol)
    return solution, model.constrained(solution.params), objective.log_likelihood(solution.params)


def _judged(problem: Problem, l2: float, fit: Fit, free: Params) -> Fit:
    """Let Newton's method go on from the fit, to learn what the solver was heading for."""
    frame = rough_frame(problem, l2)
    free = free if frame.basis is None else frame.basis.from_user(free)
    objective = frame.objective(problem)
    found = climb.newton(objective, free, 100, climb.TOL)
    if found.at_maximum:
        if fit.status != Status.CONVERGED:
            return fit
        value, hessian = climb.value_and_hessian(objective, free)
        return replace(fit, optimum=Optimum(frame, free, value, hessian))
    split = l2 == 0 and separation(problem, frame, frame.to_user(problem.model, found.peak.params))
    if split and not climb.settle(objective, found, 0 if split.exact else 40).at_maximum:
        return replace(fit, status=Status.SEPARATED, separation=split)
    if fit.status == Status.MAX_STEPS:
        return fit
    names = unidentified(problem, found.peak)
    return replace(fit, status=Status(int(found.peak.status)), unidentified=names)
