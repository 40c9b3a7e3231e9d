"""The quick way to an optimum: solve a subsample, whose Hessian then seeds BFGS on all rows.

Rows that have a unique maximum still have one when more are added. So a subsample that finds one
rules out separation and redundant columns, and convergence is still judged on every row.
"""

from lincls_jax.fitting import climb
from lincls_jax.fitting.climb import Climb
from lincls_jax.fitting.frame import Frame
from lincls_jax.fitting.outcome import as_fit, from_climb
from lincls_jax.fitting.problem import Fit, Problem
from lincls_jax.fitting.subsample import subsample
from lincls_jax.solvers import Status

_COLLINEAR = 1e6  # A variance inflated this much may hide a redundant column.


def fit_quickly(problem: Problem, frame: Frame) -> Fit | None:
    """None on any doubt."""
    n, p, n_params = problem.n_rows, len(problem.features), problem.n_params
    # Eight rows a parameter are rarely separable. More are taken while their Hessian is cheap.
    size = max(1000, 8 * n_params, min(n // 16, 10**9 // n_params**2, 15_000))
    for rows in size, 4 * size:
        pilot = subsample(problem, rows, frame) if n > 3 * rows else problem
        found = _climb(pilot, frame, 1e-7 if pilot is problem else 1e-3)
        if found.at_maximum or pilot is problem:
            break
    if not (found.at_maximum and found.peak.curvature.inflation < _COLLINEAR):
        return None
    objective = frame.objective(problem)
    if pilot is problem:
        return from_climb(problem, frame, climb.settle(objective, found, 1))
    # An exact last step gives ten digits. Where it is dear, we stop at a gap of about 1e-13.
    exact = n * p <= 2e7 and n * n_params**2 <= 1e9
    polish, tol = (climb.polish_exactly, 1e-5) if exact else (climb.polish, 3e-6)
    seen = climb.pilot(found.peak, pilot.n_rows, _has_one_score(problem))
    if pilot.n_rows < 30 * n_params < n / 4 and not seen.diagonal:
        # Each step of BFGS gains a factor of √(rows / parameters), and one Hessian is affordable.
        more = frame.objective(subsample(problem, 30 * n_params, frame))
        seen = climb.better_pilot(more, found.peak.params)
    tol *= min(1, abs(2 * float(found.solution.value)) ** 0.5)
    solution, stride = polish(objective, found.peak.params, seen, tol)
    weakly_curved = stride > 20 * tol
    if solution.status == Status.CONVERGED and weakly_curved:
        solution, stride = polish(objective, solution.params, seen, tol / 1000)
    arrived = solution.status == Status.CONVERGED and stride < 1e-3
    return as_fit(problem, frame, solution) if arrived else None


def _has_one_score(problem: Problem) -> bool:
    return problem.fit_intercept and problem.start.coef.ndim == 1 and problem.start.extra is None


def _climb(problem: Problem, frame: Frame, tol: float) -> Climb:
    many = problem.n_params >= climb.MANY and problem.model.concave
    return (climb.quasi_newton if many else climb.newton)(
        frame.objective(problem), problem.start, 40, tol
    )
