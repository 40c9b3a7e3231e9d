"""Newton's method with the starting point's Hessian: θ ← θ − H₀⁻¹∇ℓ(θ).

For logistic regression from zero, H₀ = −XᵀX/4 bounds the curvature everywhere (Böhning's bound),
so every step goes uphill.
"""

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
class FixedHessian(Solver):
    breakdown = Status.SINGULAR
    keeps_matrix = factorizes = True

    def init(self, objective: Objective, here: Point) -> State:
        return jnp.linalg.inv(objective.hessian(here.params))

    def step(
        self, objective: Objective, here: Point, state: State, t: Scalar
    ) -> tuple[Point, State]:
        direction = shaped(state @ flat(here.gradient), here.params)
        return objective.at(moved(here.params, -1, direction)), state
