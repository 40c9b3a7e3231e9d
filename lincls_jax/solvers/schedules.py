"""Learning-rate schedules: the rate at step t is α × schedule(lr_decay × t)."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import jax.numpy as jnp
from jax.tree import static

from lincls_jax.aliases import Scalar
from lincls_jax.errors import unknown
from lincls_jax.solvers.solver import Solver

SCHEDULES: dict[str, Callable[[Scalar], Scalar]] = {
    "constant": lambda u: 1,
    "inverse_time": lambda u: 1 / (1 + u),
    "inverse_sqrt": lambda u: 1 / jnp.sqrt(1 + u),
    "exponential": lambda u: jnp.exp(-u),
    "cosine": lambda u: (1 + jnp.cos(jnp.pi * jnp.minimum(u, 1))) / 2,
}


@dataclass(frozen=True)
class Scheduled(Solver):
    """A solver with a learning rate, which multiplies the gradient of the mean over rows."""

    learning_rate: Scalar = 1.0
    _: KW_ONLY
    schedule: str = static(default="constant")
    lr_decay: Scalar = 0.01

    def rate(self, t: Scalar) -> Scalar:
        if self.schedule not in SCHEDULES:
            raise unknown("schedule", self.schedule, SCHEDULES)
        return self.learning_rate * SCHEDULES[self.schedule](self.lr_decay * t)
