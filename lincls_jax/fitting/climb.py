"""The two optimisers that `auto` is made of: exact Newton, and BFGS from a known Hessian."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax.tree_util import Partial

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.inference.curvature import Peak, curvature, examine
from lincls_jax.inference.firth import Firth
from lincls_jax.rows import Objective, RowObjective, dot
from lincls_jax.rows.threads import call_once_compiled, kernel
from lincls_jax.solvers import BFGS, LBFGS, DampedNewton, Solution, Status, finish
from lincls_jax.solvers.solver import flat, fused

T = TypeVar("T")


class Climb(NamedTuple):
    solution: Solution
    peak: Peak

    @property
    def at_maximum(self) -> bool:
        return bool(self.peak.status == Status.CONVERGED)


def driven(f: Callable[..., T]) -> Callable[..., T]:
    """`f(objective, ...)` as one compiled call, or from Python if the rows are streamed."""
    jitted = kernel(f)

    @wraps(f)
    def call(objective: Objective, *args: Any) -> T:
        if objective.streamed:
            return jax.device_get(f(objective, *args))
        return jax.device_get(call_once_compiled(jitted, objective, *args))

    return call


@driven
def newton(objective: Objective, start: Params, steps: int, tol: float) -> Climb:
    solution = finish(objective, DampedNewton(), start, steps, tol)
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


def seeded_bfgs(
    objective: RowObjective, start: Params, hessian: Array, tol: float, firth: bool = False
) -> Solution:
    """A few steps of BFGS from an approximate Hessian, which also measures the gradient."""
    whitener, guess = _factors(hessian)
    objective = replace(objective, measure=Partial(_larger, whitener, objective.measure))
    return finish(Firth(objective) if firth else objective, BFGS(guess), start, 30, tol)


polish = driven(seeded_bfgs)


@driven
def firth_round(objective: RowObjective, start: Params) -> Solution:
    return seeded_bfgs(objective, start, objective.hessian(start), 1e-11, firth=True)


@driven
def lbfgs(objective: Objective, start: Params, tol: float) -> Solution:
    return finish(objective, LBFGS(20), start, 5000, tol)


@driven
def value_and_hessian(objective: Objective, params: Params) -> tuple[Scalar, Params, Array]:
    return *objective.value_and_grad(params), objective.hessian(params)


@fused
def _factors(hessian: Array) -> tuple[Array, Array]:
    whitener = curvature(hessian).whitener
    return whitener, dot(whitener.T, whitener)


def _larger(whitener: Array, ruler: Partial, gradient: Params) -> Scalar:
    """Newton's decrement; or the plain size, in case the Hessian overstates the curvature."""
    return jnp.maximum(jnp.linalg.norm(dot(whitener, flat(gradient))), ruler(gradient) / 10)
