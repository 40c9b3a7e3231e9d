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
    failure,
    unit_diagonal,
)
from lincls_jax.solvers import Status

MOST_STEPS = 500
CHEAP_WORK = 2e5  # Rows × parameters². Such a Hessian adds little to a gradient's overhead.
MANY_PARAMETERS = 24  # From here on, Hessians are used sparingly.

# A last Newton step that moves no score by more than this leaves about its square: nine digits.
EXACT = 1e-4
# Under separation a Newton step moves some score by about 1, so less than this rules it out.
ROUGH = 0.02
NEAR = 1e-7  # Of Newton's decrement. From there, a step is usually short of `ROUGH`.
NO_GAIN = 1e-17  # In the mean log-likelihood, whose rounding error is larger.


@np.errstate(all="ignore")
def newton(
    objective: FlatObjective,
    here: Point,
    limits: Limits,
    precision: float = EXACT,
    bounded: bool = False,
) -> End:
    """From a point that has its Hessian. `bounded` says that there is a maximum, however flat the way."""
    problem, most = objective.problem, limits.most(MOST_STEPS)
    sparing = problem.model.concave and problem.n_params >= MANY_PARAMETERS
    bounded = bounded or (problem.model.concave and objective.penalty.l2 > 0)
    steps, earlier, stalls, least = 0, None, 0, np.inf
    while np.isfinite(here.value + here.hessian.sum()):
        factor = here.factor
        step, undamped = _uphill(here, factor, problem.model.is_linear)
        decrement = here.gradient @ step  # Twice the gain that the step promises.
        if undamped and (
            end := _finish(objective, here, step, earlier, limits.after(steps), precision)
        ):
            return end._replace(steps=steps + end.steps)
        spent = decrement < NO_GAIN * (1 if undamped else 1000) and abs(here.gradient).max() < 1e-10
        if spent and undamped:  # It may yet be a maximum, unless the Hessian keeps changing.
            spent = not (bounded or earlier is None or _is_still(earlier, here))
        if spent or steps >= most or stalls == 3:
            break
        there, taken = here, 0
        if sparing and undamped and decrement > NEAR:
            there, taken = _quasi_newton(objective, here, factor, most - steps, limits)
        if there is here:
            there, taken = _along(objective, here, step, decrement, sparing, steps >= 4), 1
        # Only a Newton step, at its full length or more, shows whether the Hessian has settled.
        whole = taken == 1 and (there.theta - here.theta) @ step >= 0.99 * (step @ step)
        earlier = factor if undamped and (whole or decrement < NO_GAIN) else None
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


def _finish(
    objective: FlatObjective,
    here: Point,
    step: np.ndarray,
    earlier: Curvature | None,
    limits: Limits,
    precision: float,
) -> End | None:
    """None unless Newton's step is a small one towards a maximum, and not along an endless slope."""
    decrement = here.gradient @ step
    end = End(here.theta + step, here.value + decrement / 2, 0, here, True)
    if limits.tol is not None:
        if not np.linalg.norm(here.gradient) < limits.tol:
            return None
        precision = ROUGH
    elif decrement > max(precision, ROUGH) ** 2 / 10:
        return None
    # An outlier that is fitted beyond doubt can move far. The Hessian is then the judge.
    if (move := objective.largest_move(step)) < precision:
        return end
    if decrement < precision**2 / 10 and _is_still(earlier, here, precision):
        return end
    problem = objective.problem
    cheap = problem.n_rows * problem.n_params**2 < CHEAP_WORK
    if cheap or not (move < ROUGH and problem.model.concave):
        return None
    # The Hessian can have changed by only that fraction, so it serves for the last steps too.
    for steps in range(1, min(limits.most(3), 3) + 1):
        there = objective.at(end.theta)
        step, before = here.factor.newton_step(there.gradient), abs(step).max()
        end = End(there.theta + step, there.value + there.gradient @ step / 2, steps, here, True)
        if abs(step).max() ** 2 < precision**2 / 100 * before:
            return end
    return None


def _is_still(earlier: Curvature | None, here: Point, most: float = MOST_CHANGE_AT_MAXIMUM) -> bool:
    return bool(earlier and earlier.change(here.hessian) < most)


def _quasi_newton(
    objective: FlatObjective,
    here: Point,
    factor: Curvature,
    most: int,
    limits: Limits,
) -> tuple[Point, int]:
    """L-BFGS from this Hessian, for about as long as a few more Hessians would take."""

    def is_done(point: Point, step: np.ndarray) -> bool:
        small = np.linalg.norm(point.gradient) < (limits.tol or 0)
        return bool(small or point.gradient @ step < NEAR)

    most = min(most, 10 + len(here.theta) // 16)
    end = lbfgs(objective.at, here, factor.newton_step, is_done, most, rescale=True)
    return end.here, end.steps


def _uphill(here: Point, factor: Curvature, standardized: bool) -> tuple[np.ndarray, bool]:
    """(−H + μD)⁻¹∇ℓ, for the least μ tried that gives a believable step; and whether μ is 0.

    In `standardized` coordinates we know how long a step can be, and what curvature is mere rounding.
    """
    gradient, most = here.gradient, 1e6 * (1 + abs(here.value))

    def is_believable(step: np.ndarray) -> bool:
        length = abs(step).max() * standardized
        return bool(
            gradient @ step <= most and (length < 100 or length < 100 * abs(here.theta).max())
        )

    if factor.definite and is_believable(step := factor.newton_step(gradient)):
        return step, True
    # These terms have the units of H's diagonal. The last two remain where the curvature underflows.
    damping = abs(here.hessian.diagonal()) + gradient**2 + standardized
    size = np.sqrt(damping + (damping == 0))
    scaled = -here.hessian / size[:, None] / size

    def shifted(shift: float) -> np.ndarray:
        inverse = triangular_inverse(cholesky(scaled + shift * np.eye(len(size))))
        return np.asarray((inverse @ (gradient / size)) @ inverse / size)

    for shift in np.logspace(-13, 13, 27):
        if is_believable(step := shifted(shift)):
            # The least shift that works leaves an indefinite Hessian nearly singular.
            return step if shift < 1e-10 else shifted(2 * shift), False
    return np.zeros(len(size)), False


def off_saddle(objective: FlatObjective, end: End, limits: Limits) -> End:
    """From a saddle, try both ways along its rising direction, and keep a maximum if one is found."""
    if end.at_maximum or end.steps == limits.steps or objective.problem.model.concave:
        return end
    if failure(end.last.hessian) != Status.SADDLE:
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
