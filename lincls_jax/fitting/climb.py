"""The optimisers that `auto` is made of: exact Newton, and BFGS from a known Hessian."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax.tree_util import Partial

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.inference.curvature import (
    Curvature,
    Peak,
    curvature,
    examine,
    unit_diagonal,
)
from lincls_jax.inference.firth import Firth
from lincls_jax.rows import Objective, Point, RowObjective, full_precision
from lincls_jax.rows.portable import flat, library, norm, shaped
from lincls_jax.rows.threads import fetch, small_kernel
from lincls_jax.solvers import BFGS, DampedNewton, Solution, Solver, Status
from lincls_jax.solvers.loop import Run, drive, finish

T = TypeVar("T")
TOL = 1e-10  # The gradient at which Newton's method stops.
MANY = 32  # Parameters, from which Hessians are used sparingly.


class Climb(NamedTuple):
    solution: Solution
    peak: Peak

    @property
    def at_maximum(self) -> bool:
        return bool(self.peak.status == Status.CONVERGED)


def driven(f: Callable[..., T]) -> Callable[..., T]:
    """`f(objective, ...)` as one compiled call, or from Python if the rows are streamed."""

    def precisely(*args: Any) -> T:
        with full_precision():
            return f(*args)

    jitted = small_kernel(wraps(f)(precisely))

    def call(objective: Objective, *args: Any) -> T:
        if objective.streamed:
            return jax.tree.map(np.asarray, f(objective, *args))
        return fetch(jitted, objective, *args)

    return call


@driven
def newton(objective: Objective, start: Params, steps: int, tol: float) -> Climb:
    solution = finish(objective, DampedNewton(), start, steps, tol)
    return Climb(solution, examine(objective, solution.params))


@driven
def quasi_newton(objective: RowObjective, start: Params, steps: int, tol: float) -> Climb:
    """For many parameters, where one Hessian costs as much as dozens of gradients."""
    solution = seeded_bfgs(
        objective, start, bend(objective.hessian(start)).whitener, 2 * steps, tol
    ).solution()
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
    here, step = flat(climb.peak.params), 0.1 * rising / abs(rising).max()
    starts = (shaped(here + sign * step, climb.peak.params) for sign in (1, -1))
    ends = [settle(objective, newton(objective, start, 200, TOL), 1) for start in starts]

    def rank(end: Climb) -> tuple[float, float]:
        # Between mirror images, such as a flip rate of 0.1 or 0.9, the lower scalars are the usual one.
        scalars = [leaf.item() for leaf in jax.tree.leaves(end.peak.params) if leaf.size == 1]
        return -round(float(end.solution.value), 10), sum(scalars)

    return min((end for end in ends if end.at_maximum), key=rank, default=climb)


def seeded_bfgs(
    objective: RowObjective,
    start: Params,
    whitener: Array | None,
    steps: int,
    tol: float,
    guess: Array | None = None,
    firth: bool = False,
) -> Run:
    """BFGS from an approximate Hessian, whose whitener also measures the gradient.

    A `guess` of (−H)⁻¹ then only steers, so it may ignore what that Hessian shows.
    """
    if whitener is not None:
        objective = replace(objective, measure=Partial(_larger, whitener, objective.measure))
        guess = whitener.T @ whitener if guess is None else guess
    return drive(Firth(objective) if firth else objective, BFGS(guess), start, steps, tol)


def bend(hessian: Array) -> Curvature:
    """`curvature`, in NumPy if the Hessian is."""
    found = curvature(hessian)
    return jax.device_get(found) if library(hessian) is np else found


@driven
def firth_round(objective: RowObjective, start: Params) -> Solution:
    return seeded_bfgs(
        objective, start, bend(objective.hessian(start)).whitener, 30, 1e-11, firth=True
    ).solution()


@driven
def by(objective: Objective, solver: Solver, start: Params, steps: int, tol: float) -> Solution:
    return finish(objective, solver, start, steps, tol)


@driven
def at(objective: Objective, params: Params) -> Point:
    return objective.at(params)


@driven
def hessian(objective: Objective, params: Params) -> Array:
    return objective.hessian(params)


@driven
def value_and_hessian(objective: Objective, params: Params, other: Params) -> tuple[Scalar, Array]:
    """The value at `params`, and the Hessian at `other`."""
    # Streamed rows have this code compiled already, but not that of `value` alone.
    return objective.value_and_grad(params)[0], objective.hessian(other)


def _larger(whitener: Array, ruler: Partial, gradient: Params) -> Scalar:
    """Newton's decrement; or the plain size, in case the Hessian overstates the curvature."""
    return library(gradient).maximum(norm(whitener @ flat(gradient)), ruler(gradient) / 10)
