"""The optimisers that `auto` is made of: exact Newton, and BFGS from a known Hessian."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.fitting.problem import flatten, unflatten
from lincls_jax.inference.curvature import Peak, curvature, diagonal_guess, examine, unit_diagonal
from lincls_jax.inference.firth import Firth
from lincls_jax.rows import Objective, Point, RowObjective, dot
from lincls_jax.rows.threads import call_once_compiled, kernel
from lincls_jax.solvers import BFGS, DampedNewton, Solution, Solver, Status, finish
from lincls_jax.solvers.loop import Run, drive
from lincls_jax.solvers.solver import flat, fused, moved, shaped

T = TypeVar("T")
TOL = 1e-10  # The gradient at which Newton's method stops.
MANY = 32  # Parameters, from which Hessians are used sparingly.


class Climb(NamedTuple):
    solution: Solution
    peak: Peak

    @property
    def at_maximum(self) -> bool:
        return bool(self.peak.status == Status.CONVERGED)


class Pilot(NamedTuple):
    """What a subsample says of the curvature."""

    whitener: Array
    guess: Array  # Of (−H)⁻¹.
    diagonal: bool = False  # The guess takes the columns to be uncorrelated.


def driven(f: Callable[..., T]) -> Callable[..., T]:
    """`f(objective, ...)` as one compiled call, or from Python if the rows are streamed."""
    jitted = kernel(f)

    def call(objective: Objective, *args: Any) -> T:
        if objective.streamed:
            return jax.device_get(f(objective, *args))
        return jax.device_get(call_once_compiled(jitted, objective, *args))

    return call


@driven
def newton(objective: Objective, start: Params, steps: int, tol: float) -> Climb:
    solution = finish(objective, DampedNewton(), start, steps, tol)
    return Climb(solution, examine(objective, solution.params))


@driven
def quasi_newton(objective: RowObjective, start: Params, steps: int, tol: float) -> Climb:
    """For many parameters, where one Hessian costs as much as dozens of gradients."""
    solution = seeded_bfgs(objective, start, objective.hessian(start), tol, steps=2 * steps)
    return Climb(solution, examine(objective, solution.params))


def settle(objective: Objective, climb: Climb, rounds: int) -> Climb:
    """Go on until the Hessian stops changing: where curvature is slight, so is any gradient."""
    for _ in range(rounds):
        if climb.at_maximum and climb.peak.change < 1e-5:
            break
        further = newton(objective, climb.peak.params, 5, 0.0)
        steps = climb.solution.steps + further.solution.steps
        done = climb.at_maximum or further.solution.value == climb.solution.value
        climb = Climb(further.solution._replace(steps=steps), further.peak)
        if done and (climb.at_maximum or not climb.peak.change < 1e3):
            break
    return climb


def off_saddle(objective: Objective, climb: Climb) -> Climb:
    """From a saddle, try both ways along its rising direction, and keep a maximum if one is found."""
    if climb.peak.status != Status.SADDLE:
        return climb
    scaled, size = unit_diagonal(climb.peak.hessian)
    rising = np.linalg.eigh(scaled)[1][:, 0] / size
    here, step = flatten(climb.peak.params), 0.1 * rising / abs(rising).max()
    starts = (unflatten(here + sign * step, climb.peak.params) for sign in (1, -1))
    ends = [settle(objective, newton(objective, start, 200, TOL), 1) for start in starts]

    def rank(end: Climb) -> tuple[float, float]:
        # Between mirror images, such as a flip rate of 0.1 or 0.9, the lower scalars are the usual one.
        scalars = [leaf.item() for leaf in jax.tree.leaves(end.peak.params) if leaf.size == 1]
        return -round(float(end.solution.value), 10), sum(scalars)

    return min((end for end in ends if end.at_maximum), key=rank, default=climb)


def seeded_bfgs(
    objective: RowObjective,
    start: Params,
    hessian: Array,
    tol: float,
    firth: bool = False,
    steps: int = 30,
) -> Solution:
    """A few steps of BFGS from an approximate Hessian, which also measures the gradient."""
    whitener, guess = _factors(hessian)
    objective = _measured_by(whitener, objective)
    return finish(Firth(objective) if firth else objective, BFGS(guess), start, steps, tol)


def _polish(
    objective: RowObjective, start: Params, pilot: Pilot, tol: float, exact: bool
) -> tuple[Solution, Scalar]:
    """BFGS on all rows from a subsample's Hessian, then one last step and its length.

    That step is not evaluated. It is Newton's if `exact`, and otherwise BFGS's next.
    """
    end = drive(_measured_by(pilot.whitener, objective), BFGS(pilot.guess), start, 40, tol)
    inverse = _factors(objective.hessian(end.here.params))[1] if exact else end.state
    return _last_step(end._replace(state=inverse))


polish = driven(partial(_polish, exact=False))
polish_exactly = driven(partial(_polish, exact=True))


def pilot(peak: Peak, n_rows: int, one_score: bool) -> Pilot:
    whitener = peak.curvature.whitener
    if len(whitener) < MANY:
        return Pilot(whitener, whitener.T @ whitener)
    guess, plausible = jax.device_get(_guess(peak.hessian, whitener, n_rows, one_score))
    return Pilot(whitener, guess, bool(plausible))


@fused
def _guess(hessian: Array, whitener: Array, n_rows: int, one_score: bool) -> tuple[Array, Scalar]:
    diagonal, plausible = diagonal_guess(hessian, n_rows)
    chosen = plausible & one_score
    return jnp.where(chosen, diagonal, dot(whitener.T, whitener)), chosen


def better_pilot(objective: RowObjective, params: Params) -> Pilot:
    return Pilot(*_factors_at(objective, params))


@driven
def _factors_at(objective: RowObjective, params: Params) -> tuple[Array, Array]:
    return _factors(objective.hessian(params))


@fused
def _last_step(end: Run) -> tuple[Solution, Scalar]:
    params, value, gradient = end.here
    step = dot(end.state, flat(gradient))
    onward = moved(params, 1, shaped(step, params))
    gain = step @ flat(gradient) / 2
    return end.solution()._replace(params=onward, value=value + gain), abs(step).max()


def _measured_by(whitener: Array, objective: RowObjective) -> RowObjective:
    return replace(objective, measure=Partial(_larger, whitener, objective.measure))


@driven
def firth_round(objective: RowObjective, start: Params) -> Solution:
    return seeded_bfgs(objective, start, objective.hessian(start), 1e-11, firth=True)


@driven
def by(objective: Objective, solver: Solver, start: Params, steps: int, tol: float) -> Solution:
    return finish(objective, solver, start, steps, tol)


@driven
def at(objective: Objective, params: Params) -> Point:
    return objective.at(params)


@driven
def value_and_hessian(objective: Objective, params: Params) -> tuple[Scalar, Array]:
    # Streamed rows have this code compiled already, but not that of `value` alone.
    return objective.value_and_grad(params)[0], objective.hessian(params)


@fused
def _factors(hessian: Array) -> tuple[Array, Array]:
    whitener = curvature(hessian).whitener
    return whitener, dot(whitener.T, whitener)


def _larger(whitener: Array, ruler: Partial, gradient: Params) -> Scalar:
    """Newton's decrement; or the plain size, in case the Hessian overstates the curvature."""
    return jnp.maximum(jnp.linalg.norm(dot(whitener, flat(gradient))), ruler(gradient) / 10)
