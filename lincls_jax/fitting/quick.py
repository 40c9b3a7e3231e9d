"""The quick way to an optimum: BFGS on all rows, seeded by the fit of a subsample."""

from functools import partial
from typing import NamedTuple

from lincls_jax.aliases import Scalar
from lincls_jax.fitting import climb
from lincls_jax.fitting.climb import driven
from lincls_jax.fitting.frame import Frame
from lincls_jax.fitting.outcome import as_fit, from_climb
from lincls_jax.fitting.pilot import COLLINEAR, Pilot, fit_pilot
from lincls_jax.fitting.problem import Fit, Problem
from lincls_jax.rows import Point, RowObjective
from lincls_jax.rows.portable import flat, shaped
from lincls_jax.solvers import Solution, Status
from lincls_jax.solvers.solver import moved


def fit_quickly(problem: Problem, frame: Frame) -> Fit | None:
    """None on any doubt. Convergence is judged on every row."""
    n, n_params = problem.n_rows, problem.n_params
    # Eight rows a parameter are rarely separable. More are taken while their Hessian is cheap.
    least = max(1000, 8 * n_params, min(n // 16, 10**9 // n_params**2, 15_000))
    for size in least, 4 * least:
        if n <= 3 * size:
            return _directly(problem, frame)
        if pilot := fit_pilot(problem, frame, size):
            return _from_pilot(problem, frame, pilot)
    return None


def _directly(problem: Problem, frame: Frame) -> Fit | None:
    objective, many = frame.objective(problem), problem.n_params >= climb.MANY
    solver = climb.quasi_newton if many and problem.model.concave else climb.newton
    found = solver(objective, problem.start, 40, 1e-7)
    if not (found.at_maximum and found.peak.curvature.inflation < COLLINEAR):
        return None
    return from_climb(problem, frame, climb.settle(objective, found, 1))


class _Polished(NamedTuple):
    solution: Solution  # After a last step that is not evaluated.
    stride: Scalar  # That step's length.
    before: Point


def _from_pilot(problem: Problem, frame: Frame, pilot: Pilot) -> Fit | None:
    n, objective = problem.n_rows, frame.objective(problem)
    # An exact last step gives nine digits. Where it is dear, we stop at a gap of about 1e-12.
    exact = n * len(problem.features) <= 2e7 and n * problem.n_params**2 <= 1e9
    polish, tol = (_polish_exactly, 5e-5) if exact else (_polish_roughly, 1e-5)
    tol *= min(1, abs(2 * float(pilot.value)) ** 0.5)
    end = polish(objective, pilot, tol)
    weakly_curved = end.stride > 20 * tol
    if end.solution.status == Status.CONVERGED and weakly_curved:
        end = polish(objective, pilot._replace(params=end.solution.params), tol / 1000)
    arrived = end.solution.status == Status.CONVERGED and end.stride < 1e-3
    return as_fit(problem, frame, end.solution, evaluated=end.before) if arrived else None


def _polish(objective: RowObjective, pilot: Pilot, tol: float, exact: bool) -> _Polished:
    """BFGS, and then a last step: Newton's if `exact`, and otherwise BFGS's next."""
    end = climb.seeded_bfgs(objective, pilot.params, pilot.whitener, 40, tol, pilot.guess)
    params, value, gradient = end.here
    if exact:
        step = climb.bend(objective.hessian(params)).newton_step(gradient)
    else:
        step = end.state @ flat(gradient)
    onward, gain = moved(params, 1, shaped(step, params)), step @ flat(gradient) / 2
    solution = end.solution()._replace(params=onward, value=value + gain)
    return _Polished(solution, abs(step).max(), end.here)


_polish_roughly = driven(partial(_polish, exact=False))
_polish_exactly = driven(partial(_polish, exact=True))
