"""The optimum without a Hessian: L-BFGS, and then Newton-CG if that stalls.

L-BFGS makes the fewest passes if all goes well. But near separation a rare column's curvature falls
a billionfold. L-BFGS does not recover from that, whereas a preconditioner that is renewed at each
Newton step does.
"""

from collections.abc import Callable

import numpy as np

from lincls_jax.fitting.auto.lbfgs import Guess, lbfgs, line_search
from lincls_jax.fitting.auto.objective import End, FlatObjective, Limits, Point
from lincls_jax.fitting.problem import Problem
from lincls_jax.rows import linear

LBFGS_STEPS = 150  # Before Newton-CG takes over.
NEWTON_STEPS = 200
MOST_STEPS = 5000  # Of L-BFGS, where Newton-CG cannot take over.
MOST_CG_STEPS = 100


def hessian_free(objective: FlatObjective, start: np.ndarray, limits: Limits) -> End:
    problem, most = objective.problem, limits.steps or MOST_STEPS
    # Well below the gradient of a single row, which may be all that a column has.
    tol = max(min(1e-9, 1e-4 / problem.total_weight), 1e-13) if limits.tol is None else limits.tol

    def is_done(here: Point, step: np.ndarray | None = None) -> bool:
        return bool(np.linalg.norm(here.gradient) < tol)

    relief = problem.model.concave and suits_newton_cg(problem)
    first = min(most, LBFGS_STEPS) if relief else most
    here, step, steps, arrived = lbfgs(
        objective.at, objective.at(start), _same, is_done, first, True
    )
    if arrived:
        return End(here.theta + step, here.value + here.gradient @ step / 2, steps, here, True)
    while relief and not is_done(here) and steps < min(most, first + NEWTON_STEPS):
        if (there := newton_cg_step(objective, here)) is here:
            break
        here, steps = there, steps + 1
    return End(here.theta, here.value, steps, here, is_done(here))


def _same(gradient: np.ndarray) -> np.ndarray:
    return gradient


def suits_newton_cg(problem: Problem) -> bool:
    """Its preconditioner holds a matrix over pairs of scores for each column."""
    if not (problem.model.is_linear and problem.model.smooth):
        return False
    return problem.start.n_scores <= 100 and problem.n_params * problem.start.n_scores <= 2**26


def newton_cg_step(objective: FlatObjective, here: Point) -> Point:
    guess = column_preconditioner(objective, here.theta)
    step = conjugate_gradients(lambda v: -objective.hvp(here.theta, v), here.gradient, guess, 0.1)
    return line_search(objective.at, here, step)


def conjugate_gradients(
    times: Callable[[np.ndarray], np.ndarray], target: np.ndarray, guess: Guess, tol: float
) -> np.ndarray:
    """x with `times(x)` ≈ target, to a fraction `tol` of the residual's preconditioned square."""
    x, residual, direction = np.zeros(len(target)), target, guess(target)
    size = first = residual @ direction
    for _ in range(MOST_CG_STEPS):
        pushed = times(direction)
        if not (curvature := direction @ pushed) > 0:
            break
        x, residual = x + size / curvature * direction, residual - size / curvature * pushed
        guided = guess(residual)
        earlier, size = size, residual @ guided
        if size <= tol * first:
            break
        direction = guided + size / earlier * direction
    return x


def column_preconditioner(objective: FlatObjective, theta: np.ndarray) -> Guess:
    """(−H)⁻¹, if the columns were uncorrelated once the intercept has taken up their means."""
    problem, params, coef = objective.problem, objective.params(theta), objective.coef
    m, total = params.n_scores, problem.total_weight
    sums = objective.rows.reduce(linear.column_hessians, problem.model, params, width=4 * m * m)
    corner, edge, diagonal = (-np.asarray(each) / total for each in sums)
    own = objective.precision if objective.precision.ndim == 1 else objective.precision.diagonal()
    level = _inverse(corner) * problem.fit_intercept
    means = edge @ level  # Of each column, weighted by curvature.
    columns = _inverse(diagonal + own[:, None, None] * np.eye(m) / total - means @ edge)

    def guess(gradient: np.ndarray) -> np.ndarray:
        shift = gradient[:m] * problem.fit_intercept
        step = np.einsum("jkl,jl->jk", columns, gradient[coef].reshape(-1, m) - means @ shift)
        intercept = level @ shift - np.einsum("jkl,jk->l", means, step)
        return np.concatenate([intercept[: coef.start], step.ravel(), gradient[coef.stop :]])

    return guess


def _inverse(matrices: np.ndarray) -> np.ndarray:
    if matrices.shape[-1] == 1:
        return 1 / np.maximum(abs(matrices), 1e-30)
    floor = 1e-14 * abs(np.linalg.trace(matrices)) + 1e-30
    return np.linalg.inv(matrices + floor[..., None, None] * np.eye(matrices.shape[-1]))
