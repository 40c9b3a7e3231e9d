"""Damped Newton's method, run until the point is shown to be a maximum or nothing more is gained.

Where a Hessian costs many gradients, each one also serves for a round of L-BFGS steps.
"""

from functools import partial

import jax
import numpy as np

from lincls_jax.backend.arrays import cholesky, triangular_inverse
from lincls_jax.fitting.auto.lbfgs import lbfgs, line_search
from lincls_jax.fitting.auto.objective import End, FlatObjective, Limits, Point
from lincls_jax.fitting.curvature import (
    MOST_CHANGE_AT_MAXIMUM,
    Curvature,
    curvature,
    failure,
    unit_diagonal,
)
from lincls_jax.solvers import Status

MOST_STEPS = 500
MANY_PARAMETERS = 24  # From here on, Hessians are used sparingly.

# A last Newton step that moves no score by more than this leaves about its square: nine digits.
EXACT = 1e-4
# Under separation a Newton step moves some score by about 1, so less than this rules it out.
ROUGH = 0.02
NO_GAIN = 1e-17  # In the mean log-likelihood, whose rounding error is larger.


@np.errstate(all="ignore")
def newton(objective: FlatObjective, here: Point, limits: Limits, precision: float = EXACT) -> End:
    """From a point that has its Hessian."""
    problem, most = objective.problem, limits.steps or MOST_STEPS
    sparing = problem.model.concave and problem.n_params >= MANY_PARAMETERS
    # With a penalty, a concave model has a maximum, however flat the way to it.
    bounded = problem.model.concave and objective.penalty.l2 > 0
    steps, earlier, stalls, least = 0, None, 0, np.inf
    while np.isfinite(here.value + here.hessian.sum()):
        factor = curvature(here.hessian)
        step = _uphill(here, factor)
        decrement = here.gradient @ step  # Twice the gain that the step promises.
        if factor.definite and _has_arrived(objective, here, step, earlier, limits.tol, precision):
            return End(here.theta + step, here.value + decrement / 2, steps, here, True)
        spent = decrement < NO_GAIN and abs(here.gradient).max() < 1e-10
        if spent and factor.definite:  # It may yet be a maximum, unless the Hessian keeps changing.
            spent = not (bounded or earlier is None or _is_still(earlier, here))
        if spent or steps >= most or stalls == 3:
            break
        there, taken = here, 0
        if sparing and factor.definite and decrement > precision**2 / 100:
            there, taken = _quasi_newton(objective, here, factor, most - steps, limits, precision)
        if there is here:
            there, taken = _along(objective, here, step, decrement, sparing, steps >= 4), 1
        # Only a Newton step, at its full length or more, shows whether the Hessian has settled.
        whole = taken == 1 and (there.theta - here.theta) @ step >= 0.99 * (step @ step)
        earlier = factor if whole or decrement < NO_GAIN else None
        stalled = there.value <= here.value and decrement > 0.9 * least
        steps, stalls, least = steps + taken, (stalls + 1) * stalled, min(least, decrement)
        here = there if there.hessian is not None else objective.at(there.theta, hessian=True)
    return End(here.theta, here.value, steps, here, stalls == 3 and _is_still(earlier, here))


def _along(
    objective: FlatObjective,
    here: Point,
    step: np.ndarray,
    decrement: float,
    sparing: bool,
    extend: bool,
) -> Point:
    at = partial(objective.at, hessian=not sparing)
    there = line_search(at, here, step, extend)
    # Rounding can defeat the search, but a step that promises so little can lose little.
    return at(here.theta + step) if there is here and decrement < NO_GAIN else there


def _has_arrived(
    objective: FlatObjective,
    here: Point,
    step: np.ndarray,
    earlier: Curvature | None,
    tol: float | None,
    precision: float,
) -> bool:
    """Whether the next step is a small one towards a maximum, and not along an endless slope."""
    if tol is None and here.gradient @ step > precision**2 / 10:
        return False
    if tol is not None:
        if not np.linalg.norm(here.gradient) < tol:
            return False
        precision = ROUGH
    # An outlier that is fitted beyond doubt can move far. The Hessian is then the judge.
    return objective.largest_move(step) < precision or _is_still(earlier, here, precision)


def _is_still(earlier: Curvature | None, here: Point, most: float = MOST_CHANGE_AT_MAXIMUM) -> bool:
    return bool(earlier and earlier.definite and earlier.change(here.hessian) < most)


def _quasi_newton(
    objective: FlatObjective,
    here: Point,
    factor: Curvature,
    most: int,
    limits: Limits,
    precision: float,
) -> tuple[Point, int]:
    """L-BFGS from this Hessian, for about as long as a few more Hessians would take."""

    def is_done(point: Point, step: np.ndarray) -> bool:
        small = np.linalg.norm(point.gradient) < (limits.tol or 0)
        return bool(small or point.gradient @ step < precision**2 / 1000)

    most = min(most, 10 + len(here.theta) // 16)
    end = lbfgs(objective.at, here, factor.newton_step, is_done, most, rescale=True)
    return end.here, end.steps


def _uphill(here: Point, factor: Curvature) -> np.ndarray:
    """(−H + μD)⁻¹∇ℓ, for the least μ tried that gives a finite, believable gain."""
    gradient, believable = here.gradient, 1e6 * (1 + abs(here.value))
    if factor.definite and gradient @ (step := factor.newton_step(gradient)) <= believable:
        return np.asarray(step)
    # Both terms have the units of H's diagonal. The second lasts where the curvature underflows.
    damping = abs(here.hessian.diagonal()) + gradient**2
    size = np.sqrt(damping + (damping == 0))
    scaled = -here.hessian / size[:, None] / size

    def shifted(shift: float) -> np.ndarray:
        inverse = triangular_inverse(cholesky(scaled + shift * np.eye(len(size))))
        return (inverse @ (gradient / size)) @ inverse / size

    for shift in np.logspace(-13, 13, 27):
        if gradient @ (step := shifted(shift)) <= believable:
            # The least shift that works leaves an indefinite Hessian nearly singular.
            return step if shift < 1e-10 else shifted(2 * shift)
    return np.zeros(len(size))


def off_saddle(objective: FlatObjective, end: End, limits: Limits) -> End:
    """From a saddle, try both ways along its rising direction, and keep a maximum if one is found."""
    if end.at_maximum or end.steps == limits.steps or failure(end.last.hessian) != Status.SADDLE:
        return end
    scaled, size = unit_diagonal(end.last.hessian)
    rising = np.linalg.eigh(scaled)[1][:, 0] / size
    starts = (end.theta + sign * rising / abs(rising).max() for sign in (0.1, -0.1))
    ends = [newton(objective, objective.at(start, hessian=True), limits) for start in starts]

    def rank(end: End) -> tuple[float, float]:
        # Between mirror images, such as a flip rate of 0.1 or 0.9, the lower scalars are the usual one.
        leaves = jax.tree.leaves(objective.params(end.theta))
        return -round(end.value, 10), sum(leaf.item() for leaf in leaves if leaf.size == 1)

    return min((end for end in ends if end.at_maximum), key=rank, default=end)
