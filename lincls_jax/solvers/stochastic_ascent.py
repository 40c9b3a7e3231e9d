"""Stochastic and mini-batch ascent: θ ← θ + α ∇ℓ_batch(θ), for each batch in turn."""

from dataclasses import dataclass

import jax
from jax.tree import static

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.rows import Objective, Point
from lincls_jax.rows.batches import one_pass
from lincls_jax.solvers.schedules import Scheduled
from lincls_jax.solvers.solver import State, moved


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StochasticAscent(Scheduled):
    """One step is one pass over the rows: in order, or shuffled anew each pass if given a key."""

    batch_size: int = static(default=1)
    key: Array | None = None

    def step(
        self, objective: Objective, here: Point, state: State, t: Scalar
    ) -> tuple[Point, State]:
        def update(batch: Objective, params: Params) -> Params:
            return moved(params, self.rate(t), batch.at(params).gradient)

        params = one_pass(objective, update, here.params, self.batch_size, self.key, t)
        return objective.at(params), state
