"""One pass over the rows in mini-batches."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lincls_jax.aliases import Array, Scalar
from lincls_jax.backend.compiler import native_loop
from lincls_jax.errors import InputError, option
from lincls_jax.rows.block import Rows, window
from lincls_jax.rows.objective import Objective, Penalty, RowObjective
from lincls_jax.rows.sources.padded_sparse import SparseRows

T = TypeVar("T")
_MOST_DENSE_CELLS = 2**24
_GATHERED_ROWS = 64  # Single rows are fetched together, so that their waits for memory overlap.
_ROUNDS = 12  # Of the shuffle. Only very few rows need so many.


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
            + option("batch_size")
            + f" can be at most {most:,}. Lower it, or leave it out."
        )

    # Dividing by the total weight here spares every step a division of the whole gradient.
    share = 1 / objective.total_weight
    mean = replace(objective, penalty=_Scaled(objective.penalty, share), total_weight=1.0)

    def visit(batch: Rows, taken: Scalar, state: T) -> T:
        # Scaled up to stand for all rows, a batch gives an unbiased estimate of the objective.
        scale = (live * share / jnp.maximum(taken, 1)).astype(weight.dtype)
        new = update(replace(mean, rows=replace(batch, weight=batch.weight * scale)), state)
        return jax.tree.map(lambda a, b: jnp.where(taken > 0, a, b), new, state)

    def row_by_row(block: Rows, state: T) -> T:
        def one(i: Scalar, state: T) -> T:
            row = replace(block, stand_in=None).each(lambda array: window(array, i, 1))
            return visit(row, row.weight[0] > 0, state)

        return native_loop(0, len(block.y), one, state)

    single = size == 1 and not isinstance(rows, SparseRows)
    if single and key is None:
        return row_by_row(rows, state)
    order = _places_of(weight > 0)
    if key is not None:
        order = order[permutation(jax.random.fold_in(key, number), live, len(weight))]
    length = min(_GATHERED_ROWS, len(weight)) if single else size

    def gathered(i: Array, state: T) -> T:
        places = i * length + jnp.arange(length)
        index = order[jnp.minimum(places, live - 1)]
        block = rows.take(index, jnp.where(places < live, weight[index], 0))
        if single:
            return row_by_row(block, state)
        return visit(block, jnp.clip(live - i * size, 0, size), state)

    return lax.fori_loop(0, -(-len(weight) // length), gathered, state)


class _Scaled(NamedTuple):
    penalty: Penalty
    factor: Scalar

    def value(self, coef: Array) -> Scalar:
        return self.factor * self.penalty.value(coef)


def _places_of(live: Array) -> Array:
    """The indices of the live rows, then filler. Usually the others are all padding, at the end."""
    in_front, every = (live[:-1] >= live[1:]).all(), jnp.arange(len(live))
    return lax.cond(in_front, lambda: every, lambda: jnp.nonzero(live, size=len(live))[0])


def permutation(key: Array, n: Scalar, length: int) -> Array:
    """0 … n − 1 in a random order, then filler up to `length`, which does not affect the order.

    It is a Feistel network with cycle walking. A sort would take longer than the pass that it orders.
    """
    side = jnp.ceil(jnp.sqrt(n)).astype("uint32")
    round_keys, last = jax.random.bits(key, (_ROUNDS,), "uint32"), (n - 1).astype("uint32")

    def scrambled(i: Array) -> Array:
        """A bijection on the cells of a square. Each round shifts every row, then transposes."""
        row, column = lax.div(i, side), lax.rem(i, side)
        for round_key in round_keys:
            shifted = column + ((_hashed(row ^ round_key) >> 16) * side >> 16)
            row, column = jnp.where(shifted < side, shifted, shifted - side), row
        return row * side + column

    def walk(i: Array) -> Array:
        return jnp.where(i > last, scrambled(i), i)

    first = scrambled(jnp.minimum(jnp.arange(length, dtype="uint32"), last))
    return lax.while_loop(lambda i: (i > last).any(), walk, first)


def _hashed(bits: Array) -> Array:
    """MurmurHash3's finaliser, whose high bits each depend on all of the input."""
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
    return (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
