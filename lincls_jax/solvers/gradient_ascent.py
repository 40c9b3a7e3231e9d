"""Gradient ascent: θ ← θ + α ∇ℓ(θ)."""

from dataclasses import dataclass

import jax

from lincls_jax.aliases import Scalar
from lincls_jax.rows import Objective, Point
from lincls_jax.solvers.schedules import Scheduled
from lincls_jax.solvers.solver import State, moved


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GradientAscent(Scheduled):
    def step(
        self, objective: Objective, here: Point, state: State, t: Scalar
    ) -> tuple[Point, State]:
        return objective.at(moved(here.params, self.rate(t), here.gradient)), state
