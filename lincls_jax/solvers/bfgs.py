"""BFGS: θ ← θ + α B∇ℓ, where B learns −H⁻¹ from the steps so far."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.rows import Objective, Point
from lincls_jax.rows.portable import flat, library, portable, shaped
from lincls_jax.solvers.line_search import backtrack, search, wolfe
from lincls_jax.solvers.solver import Solver, State


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BFGS(Solver):
    """B starts as the identity. Given a good `guess` of it instead, full steps need no search."""

    guess: Array | None = None

    def init(self, objective: Objective, here: Point) -> State:
        return jnp.diag(jnp.ones_like(flat(here.params))) if self.guess is None else self.guess

    def step(
        self, objective: Objective, here: Point, state: State, t: Scalar
    ) -> tuple[Point, State]:
        rule = wolfe if self.guess is None else backtrack
        there = search(rule, objective, here, _direction(state, here))
        return there, updated(state, here, there)


@portable
def _direction(B: Array, here: Point) -> Params:
    return shaped(B @ flat(here.gradient), here.params)


@portable
def updated(B: Array, here: Point, there: Point) -> Array:
    """(I − ρsyᵀ) B (I − ρysᵀ) + ρssᵀ, with ρ = 1/sᵀy. A step that shows no curvature is skipped."""
    s = flat(there.params) - flat(here.params)
    y = flat(here.gradient) - flat(there.gradient)
    xp = library(B, s, y)
    rho = 1 / xp.where(s @ y > 0, s @ y, xp.inf)
    By, rs = B @ y, rho * s
    half = (1 + rho * (y @ By)) * s / 2 - By
    return B + xp.stack([rs, half], axis=1) @ xp.stack([half, rs])
