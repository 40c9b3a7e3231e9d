"""What every solver is: a pytree of options, and one step."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, TypeVar

import jax
from jax import lax

from lincls_jax.aliases import Params, Scalar
from lincls_jax.rows import Objective, Point
from lincls_jax.rows.portable import portable
from lincls_jax.solvers.stopping import Status

State = Any
T = TypeVar("T")

# For the arithmetic between evaluations. A traced loop sees no difference, and a Python loop makes
# one call instead of compiling each operation.
fused = partial(jax.jit, inline=True)


class Solver:
    """Subclasses are dataclasses whose numeric options are traced, so a sweep is a `vmap`."""

    # What a non-finite step means, if the run was doing well until then.
    breakdown: ClassVar[Status] = Status.DIVERGED

    def init(self, objective: Objective, here: Point) -> State:
        return None

    def step(
        self, objective: Objective, here: Point, state: State, t: Scalar
    ) -> tuple[Point, State]:
        """The next point uphill from `here`, which is the t-th."""
        raise NotImplementedError


def repeat(objective: Objective, while_: Callable[[T], Scalar], body: Callable[[T], T], x: T) -> T:
    """A `while` loop that may evaluate the objective: in Python if streamed, otherwise traced."""
    if not objective.streamed:
        return lax.while_loop(while_, body, x)
    while while_(x):
        x = body(x)
    return x


@portable
def moved(params: Params, length: Scalar, direction: Params) -> Params:
    """θ + length × direction, in θ's type."""
    return jax.tree.map(lambda p, d: (p + length * d).astype(p.dtype), params, direction)
