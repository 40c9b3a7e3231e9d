"""Newton's method: θ ← θ − H⁻¹∇ℓ(θ). Fast near the optimum, and lost far from it."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from lincls_jax.aliases import Scalar
from lincls_jax.backend.arrays import flat, shaped
from lincls_jax.rows import Objective, Point
from lincls_jax.solvers.solver import Solver, State, moved
from lincls_jax.solvers.stopping import Status


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Newton(Solver):
    breakdown = Status.SINGULAR
    keeps_matrix = factorizes = True

    def step(
        self, objective: Objective, here: Point, state: State, t: Scalar
    ) -> tuple[Point, State]:
        direction = jnp.linalg.solve(objective.hessian(here.params), flat(here.gradient))
        return objective.at(moved(here.params, -1, shaped(direction, here.params))), state
