"""Weighted counts by class, the statistics of the discrete models."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy import sparse

from lincls_jax.aliases import Array
from lincls_jax.data.matrices import positive
from lincls_jax.rows.blocks import Rows, Summable


class Counts(NamedTuple):
    classes: Array  # (classes,)
    events: Array  # (classes, events)


def counts(rows: Summable, n_classes: int) -> Counts:
    """Where X says how often each event occurs in each row."""
    return rows.reduce(_Sums(n_classes))


def presence_counts(rows: Summable, n_classes: int) -> Counts:
    """The events are x > 0 for each column, and then x ≤ 0.

    Counting both leaves exactly 0 for a feature that is never absent, whatever the weights.
    """
    return rows.reduce(_Presence(n_classes))


def code_counts(rows: Summable, n_classes: int, n_events: int, offsets: Any) -> Counts:
    """Where cell j holds the number of an event, from `offsets[j]` on. Negative means none."""
    return rows.reduce(_Coded(n_classes, n_events), offsets)


@dataclass(frozen=True)
class _Sums:
    n_classes: int

    def __call__(self, block: Rows) -> Counts:
        member = membership(block, self.n_classes)
        return Counts(member.sum(1), member @ block.X.astype(member.dtype))

    def of_sparse(self, X: Any, y: np.ndarray, weight: np.ndarray | None) -> Counts:
        weight = np.ones(len(y)) if weight is None else weight
        if self.n_classes <= 4:
            events = np.array([(weight * (y == k)) @ X for k in range(self.n_classes)])
        else:  # Making a matrix dense adds up the cells that share a place.
            lengths, shape = np.diff(X.indptr), (self.n_classes, X.shape[1])
            places = y.astype(X.indices.dtype).repeat(lengths), X.indices
            events = sparse.coo_array((X.data * weight.repeat(lengths), places), shape).toarray()
        totals: Any = np.bincount(y, weight, self.n_classes), events
        return Counts(*totals)


@dataclass(frozen=True)
class _Presence:
    n_classes: int

    def __call__(self, block: Rows) -> Counts:
        return _Sums(self.n_classes)(replace(block, X=jnp.hstack([block.X > 0, block.X <= 0])))

    def of_sparse(self, X: Any, y: np.ndarray, weight: np.ndarray | None) -> Counts:
        count = partial(_Sums(self.n_classes).of_sparse, positive(X), y)
        classes, present = count(weight)
        rows, marked = (classes, present) if weight is None else count(None)
        absent: Any = classes[:, None] - present
        if weight is not None:
            absent = np.where(marked < rows[:, None], np.maximum(absent, weight.min()), 0)
        events: Any = np.hstack([present, absent])
        return Counts(classes, events)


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
