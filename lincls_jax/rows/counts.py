"""Weighted counts by class, the statistics of the discrete models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp

from lincls_jax.aliases import Array
from lincls_jax.rows.blocks import Rows, Summable


class Counts(NamedTuple):
    classes: Array  # (classes,)
    events: Array  # (classes, events)


def counts(rows: Summable, n_classes: int, events: Callable[[Array], Array]) -> Counts:
    """Where `events(X)` says how often each event occurs in each row."""
    return rows.reduce(_Dense(n_classes, events))


def code_counts(rows: Summable, n_classes: int, n_events: int, offsets: Any) -> Counts:
    """Where cell j holds the number of an event, from `offsets[j]` on. Negative means none."""
    return rows.reduce(_Coded(n_classes, n_events), offsets)


@dataclass(frozen=True)
class _Dense:
    n_classes: int
    events: Callable[[Array], Array]

    def __call__(self, block: Rows) -> Counts:
        member = membership(block, self.n_classes)
        return Counts(member.sum(1), member @ self.events(block.X).astype(member.dtype))


@dataclass(frozen=True)
class _Coded:
    n_classes: int
    n_events: int

    def __call__(self, block: Rows, offsets: Array) -> Counts:
        weight = jnp.where(block.X >= 0, block.weight[:, None], 0)
        cells = block.y[:, None], jnp.maximum(block.X, 0).astype(int) + offsets[None]
        events = jnp.zeros((self.n_classes, self.n_events), weight.dtype).at[cells].add(weight)
        return Counts(membership(block, self.n_classes).sum(1), events)


def membership(block: Rows, n_classes: int) -> Array:
    """(classes, rows): each row's weight, under its class."""
    return jnp.where(block.y[None] == jnp.arange(n_classes)[:, None], block.weight[None], 0)
