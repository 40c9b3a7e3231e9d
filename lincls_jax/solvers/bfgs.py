"""BFGS: θ ← θ + α B∇ℓ, where B learns −H⁻¹ from the steps so far, starting from the identity."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from lincls_jax.aliases import Array, Scalar
from lincls_jax.rows import Objective, Point
from lincls_jax.solvers.line_search import search, wolfe
from lincls_jax.solvers.solver import Solver, State, flat, shaped


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BFGS(Solver):
    def init(self, objective: Objective, here: Point) -> State:
        return jnp.diag(jnp.ones_like(flat(here.params)))

    def step(
        self, objective: Objective, here: Point, state: State, t: Scalar
    ) -> tuple[Point, State]:
        there = search(wolfe, objective, here, shaped(state @ flat(here.gradient), here.params))
        return there, updated(state, here, there)


def updated(B: Array, here: Point, there: Point) -> Array:
    """(I − ρsyᵀ) B (I − ρysᵀ) + ρssᵀ, with ρ = 1/sᵀy. A step that shows no curvature is skipped."""
    s = flat(there.params) - flat(here.params)
    y = flat(here.gradient) - flat(there.gradient)
    rho = 1 / jnp.where(s @ y > 0, s @ y, jnp.inf)
    By, rs = B @ y, rho * s
    return B - jnp.outer(rs, By) - jnp.outer(By, rs) + (1 + rho * (y @ By)) * jnp.outer(rs, s)
