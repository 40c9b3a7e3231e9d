"""Any optax optimiser, on all rows at once or in mini-batches."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import jax
import optax
from jax.tree import static

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.errors import unknown
from lincls_jax.rows import Objective, Point
from lincls_jax.rows.batches import one_pass
from lincls_jax.solvers.line_search import as_loss
from lincls_jax.solvers.schedules import Scheduled
from lincls_jax.solvers.solver import State


@cache
def optimizers() -> dict[str, Callable[..., Any]]:
    """optax's optimisers by name: the functions that it defines beside `adam`."""
    return {
        name: f
        for name, f in vars(optax).items()
        if inspect.isfunction(f) and f.__module__ == optax.adam.__module__
    }


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class Optax(Scheduled):
    """`Optax(0.1, optimizer="adam", options={"b1": 0.8})`, or `Optax(optimizer=optax.adam(0.1))`.

    An optimiser given as an object has its own learning rate. With a `batch_size`, one step is
    one pass over the rows, shuffled if there is a key.
    """

    optimizer: Any = static()
    options: dict[str, Scalar] = field(default_factory=dict)  # Traced keywords of the optimiser.
    fixed: tuple[tuple[str, Any], ...] = static(default=())  # The others, such as `nesterov`.
    batch_size: int | None = static(default=None)
    key: Array | None = None

    def init(self, objective: Objective, here: Point) -> State:
        return self._transformation(0).init(_as_vectors(here.params))

    def step(
        self, objective: Objective, here: Point, state: State, t: Scalar
    ) -> tuple[Point, State]:
        def update(batch: Objective, point: Point, state: State) -> tuple[Params, State]:
            def restored(vectors: Params) -> Params:
                return jax.tree.map(lambda v, p: v.reshape(p.shape), vectors, point.params)

            params, loss = _as_vectors(point.params), as_loss(batch, point)
            gradient = _as_vectors(loss["grad"])
            extra = loss | {"grad": gradient, "value_fn": lambda v: loss["value_fn"](restored(v))}
            change, new = self._transformation(t).update(gradient, state, params, **extra)
            return restored(optax.apply_updates(params, change)), optax.tree.cast_like(new, state)

        if self.batch_size is None:
            params, state = update(objective, here, state)
        else:
            params, state = one_pass(
                objective,
                lambda batch, carry: update(batch, batch.at(carry[0]), carry[1]),
                (here.params, state),
                self.batch_size,
                self.key,
                t,
            )
        return objective.at(params), state

    def _transformation(self, t: Scalar) -> Any:
        if not isinstance(self.optimizer, str):
            return optax.with_extra_args_support(self.optimizer)
        if self.optimizer not in optimizers():
            raise unknown("optax optimiser", self.optimizer, optimizers())
        make, keywords = optimizers()[self.optimizer], self.options | dict(self.fixed)
        if "key" in inspect.signature(make).parameters:
            keywords["key"] = 0 if self.key is None else self.key
        # Every optimiser's first argument is its learning rate, or the cap on it.
        return optax.with_extra_args_support(make(self.rate(t), **keywords))


def _as_vectors(tree: Params) -> Params:
    """Some optimisers, such as SM3, fail on a scalar leaf like the intercept."""
    return jax.tree.map(jax.numpy.atleast_1d, tree)
