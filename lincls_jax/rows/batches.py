"""One pass over the rows in mini-batches."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from lincls_jax.aliases import Array, Scalar
from lincls_jax.errors import InputError
from lincls_jax.rows.block import Rows
from lincls_jax.rows.objective import Objective, RowObjective
from lincls_jax.rows.sources.padded_sparse import SparseRows

T = TypeVar("T")
_MOST_DENSE_CELLS = 2**24


def one_pass(
    objective: Objective,
    update: Callable[[Objective, T], T],
    state: T,
    batch_size: int,
    key: Array | None,
    number: Scalar,
) -> T:
    """Apply `update(batch, state)` to each batch in turn.

    A key shuffles the rows, differently for each pass `number`.
    Rows of weight 0 take no place in a batch. The last batch may be short. Sparse rows are made
    dense, one batch at a time.
    """
    if not (isinstance(objective, RowObjective) and isinstance(objective.rows, Rows)):
        raise InputError("Mini-batches need an objective that is a sum over rows.")
    rows, weight = objective.rows, jnp.asarray(objective.rows.weight)
    live = jnp.sum(weight > 0)
    size = min(batch_size, len(weight))
    if isinstance(rows, SparseRows) and size > (most := _MOST_DENSE_CELLS // rows.X.n_columns + 1):
        raise InputError(
            f"Each mini-batch of sparse rows is made dense, so with {rows.X.n_columns:,} columns "
            f"batch_size can be at most {most:,}. Lower it, or leave it out."
        )

    def visit(batch: Rows, taken: Scalar, state: T) -> T:
        # Scaled up to stand for all rows, a batch gives an unbiased estimate of the objective.
        scale = (live / jnp.maximum(taken, 1)).astype(weight.dtype)
        new = update(replace(objective, rows=replace(batch, weight=batch.weight * scale)), state)
        return jax.tree.map(lambda a, b: jnp.where(taken > 0, a, b), new, state)

    if size == 1 and key is None and not isinstance(rows, SparseRows):
        # With nothing to gather, a row costs a tenth as much.
        def in_place(state: T, row: Rows) -> tuple[T, None]:
            return visit(row, row.weight[0] > 0, state), None

        return lax.scan(in_place, state, replace(rows, stand_in=None).each(lambda a: a[:, None]))[0]

    order = _order(weight > 0, None if key is None else jax.random.fold_in(key, number))

    def gathered(i: Array, state: T) -> T:
        places = i * size + jnp.arange(size)
        index = order[jnp.minimum(places, live - 1)]
        batch = rows.take(index, jnp.where(places < live, weight[index], 0))
        return visit(batch, jnp.clip(live - i * size, 0, size), state)

    return lax.fori_loop(0, -(-len(weight) // size), gathered, state)


def _order(live: Array, key: Array | None) -> Array:
    """The indices of the live rows, then filler. Padding does not change the order."""
    index = jnp.nonzero(live, size=len(live))[0]
    if key is None:
        return index
    rank = jnp.arange(len(live))
    draws = jax.vmap(lambda i: jax.random.bits(jax.random.fold_in(key, i), dtype="uint32"))(rank)
    last = jnp.iinfo(draws.dtype).max
    return index[jnp.argsort(jnp.where(rank < live.sum(), draws, last))]
