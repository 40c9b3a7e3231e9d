"""L-BFGS: BFGS that remembers only its last few steps, and so needs no matrix."""

from dataclasses import dataclass

import jax
import optax
from jax.tree import static

from lincls_jax.aliases import Params, Scalar
from lincls_jax.rows import Objective, Point
from lincls_jax.solvers.line_search import negated, search, wolfe
from lincls_jax.solvers.solver import Solver, State


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LBFGS(Solver):
    memory_size: int = static(default=10)

    def init(self, objective: Objective, here: Point) -> State:
        return optax.scale_by_lbfgs(self.memory_size).init(here.params)

    def step(
        self, objective: Objective, here: Point, state: State, t: Scalar
    ) -> tuple[Point, State]:
        direction, state = _direction(self, here, state)
        return search(wolfe, objective, here, direction), state


def _direction(solver: LBFGS, here: Point, state: State) -> tuple[Params, State]:
    precondition = optax.scale_by_lbfgs(solver.memory_size).update
    downhill, state = precondition(negated(here.gradient), state, here.params)
    return negated(downhill), state
