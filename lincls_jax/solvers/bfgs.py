"""BFGS: θ ← θ + α B∇ℓ, where B learns −H⁻¹ from the steps so far."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.backend.arrays import flat, shaped
from lincls_jax.rows import Objective, Point
from lincls_jax.solvers.line_search import backtrack, search, wolfe
from lincls_jax.solvers.solver import Solver, State


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BFGS(Solver):
    """B starts as the identity. Given a good `guess` of it instead, full steps need no search."""

    keeps_matrix = learns_curvature = True
    guess: Array | None = None

    def init(self, objective: Objective, here: Point) -> State:
        return jnp.diag(jnp.ones_like(flat(here.params))) if self.guess is None else self.guess

    def step(
        self, objective: Objective, here: Point, state: State, t: Scalar
    ) -> tuple[Point, State]:
        rule = wolfe if self.guess is None else backtrack
        there = search(rule, objective, here, _direction(state, here))
        return there, updated(state, here, there)


def _direction(B: Array, here: Point) -> Params:
    return shaped(B @ flat(here.gradient), here.params)


def updated(B: Array, here: Point, there: Point) -> Array:
    """(I − ρsyᵀ) B (I − ρysᵀ) + ρssᵀ, with ρ = 1/sᵀy. A step that shows no curvature is skipped."""
    s = flat(there.params) - flat(here.params)
    y = flat(here.gradient) - flat(there.gradient)
    rho = 1 / jnp.where(s @ y > 0, s @ y, jnp.inf)
    By, rs = B @ y, rho * s
    half = (1 + rho * (y @ By)) * s / 2 - By
    return B + jnp.stack([rs, half], axis=1) @ jnp.stack([half, rs])
