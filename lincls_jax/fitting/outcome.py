"""From where an optimiser ended to a `Fit` in the user's units."""

from dataclasses import replace
from typing import Any

from lincls_jax.fitting import climb
from lincls_jax.fitting.climb import TOL, Climb
from lincls_jax.fitting.diagnosis import unidentified
from lincls_jax.fitting.frame import Frame
from lincls_jax.fitting.optimum import Optimum
from lincls_jax.fitting.problem import Fit, Problem
from lincls_jax.inference.separation import Separation
from lincls_jax.rows.portable import flat
from lincls_jax.solvers import Solution, Status

SEPARATION_PENALTY = 1e-6  # On standardised columns.


def as_separated(fit: Fit, split: Separation) -> Fit:
    return replace(fit, status=Status.SEPARATED, separation=split, unidentified=(), optimum=None)


def from_climb(problem: Problem, frame: Frame, found: Climb) -> Fit:
    solution, peak = found
    fit = as_fit(
        problem, frame, solution._replace(params=peak.params, status=peak.status), peak.hessian
    )
    if found.at_maximum:
        return fit
    gradient = flat(climb.at(frame.objective(problem), peak.params).gradient)
    # Unless its gradient is small beside its curvature, the point is not even stationary.
    if (gradient**2 > 1e-8 * abs(peak.hessian.diagonal()) + TOL**2).any():
        return replace(fit, status=Status.MAX_STEPS)
    return replace(fit, unidentified=unidentified(problem, peak))


def as_fit(
    problem: Problem, frame: Frame, solution: Solution, hessian: Any = None, evaluated: Any = None
) -> Fit:
    """`evaluated` is a nearby `Point`, if the solution's own value was only predicted."""
    free, status, seen = solution.params, Status(int(solution.status)), evaluated or solution
    optimum = Optimum(frame, free, hessian, (seen.params, seen.value))
    return Fit(
        frame.to_user(problem.model, free),
        status,
        float(solution.value * problem.total_weight + frame.penalty(free)),
        float(solution.value),
        int(solution.steps),
        left_out=frame.left_out,
        optimum=optimum if status == Status.CONVERGED else None,
    )
