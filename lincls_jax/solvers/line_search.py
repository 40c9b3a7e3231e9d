"""How far to go along a direction."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import lax

from lincls_jax.aliases import Params, Scalar
from lincls_jax.backend.arrays import flat
from lincls_jax.rows import Objective, Point
from lincls_jax.solvers.solver import moved

Rule = Callable[[Objective, Point, Params], tuple[Scalar, Point]]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def search(rule: Rule, objective: Objective, here: Point, direction: Params) -> Point:
    """The point that `rule` finds. When differentiated, the length of the step is a constant."""
    return rule(objective, here, direction)[1]


@search.defjvp
def _(rule: Rule, primals: Any, tangents: Any) -> tuple[Point, Point]:
    length, _ = rule(*lax.stop_gradient(primals))
    return jax.jvp(lambda f, here, d: f.at(moved(here.params, length, d)), primals, tangents)


def backtrack(objective: Objective, here: Point, direction: Params) -> tuple[Scalar, Point]:
    """The first of the lengths 1, ½, ¼, … that gains enough."""

    def halve(trial: tuple[Scalar, Point]) -> tuple[Scalar, Point]:
        return trial[0] / 2, objective.at(moved(here.params, trial[0] / 2, direction))

    # Starting from 2, which is always too long, keeps the objective in one place in compiled code.
    start = here.value.dtype.type(2), here
    return lax.while_loop(lambda trial: _too_long(here, direction, *trial), halve, start)


def _too_long(here: Point, direction: Params, length: Scalar, there: Point) -> Scalar:
    """Armijo's test. Where rounding hides the gain, the slope at the new point decides instead."""
    eps = jnp.finfo(here.value.dtype).eps
    slope, new_slope = (flat(p.gradient) @ flat(direction) for p in (here, there))
    gain = there.value - here.value
    unseen = (gain >= -(eps**0.6) * abs(here.value)) & (new_slope >= -0.8 * slope)
    enough = ((gain >= 1e-4 * length * slope) | unseen) & jnp.isfinite(new_slope)
    return (length > 1) | (~enough & (slope > 0) & (length > eps))


def wolfe(objective: Objective, here: Point, direction: Params) -> tuple[Scalar, Point]:
    """A length that meets the strong Wolfe conditions, by optax's zoom search."""
    zoom = optax.scale_by_zoom_linesearch(
        max_linesearch_steps=50, initial_guess_strategy="one", stepsize_precision=0.0
    )
    _, found = zoom.update(
        direction, zoom.init(here.params), here.params, **as_loss(objective, here)
    )
    length = found.learning_rate
    return length, Point(moved(here.params, length, direction), -found.value, negated(found.grad))


def as_loss(objective: Objective, here: Point) -> dict[str, Any]:
    """The keywords through which optax, which minimises, sees an objective."""
    return {
        "value": -here.value,
        "grad": negated(here.gradient),
        "value_fn": lambda params: -_value(objective, params),
    }


def negated(tree: Params) -> Params:
    return jax.tree.map(jnp.negative, tree)


@jax.custom_jvp
def _value(objective: Objective, params: Params) -> Scalar:
    """`objective.value`, such that differentiating it calls `objective.value_and_grad`."""
    return objective.value(params)


@_value.defjvp
def _(primals: Any, tangents: Any) -> tuple[Scalar, Scalar]:
    value, gradient = primals[0].value_and_grad(primals[1])
    return value, flat(gradient) @ flat(tangents[1])
