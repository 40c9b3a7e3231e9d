"""Weighted counts by class, the statistics of the discrete models."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lincls_jax.aliases import Array
from lincls_jax.backend.arrays import bincount, dot, namespace
from lincls_jax.data.matrices import canonical, is_sparse
from lincls_jax.rows.block import Rows, Summable, portable


class Counts(NamedTuple):
    classes: Array  # (classes,)
    events: Array  # (classes, events)


def counts(rows: Summable, n_classes: int) -> Counts:
    """Where X says how often each event occurs in each row."""
    return rows.reduce(Sums(n_classes), width=n_classes)


def presence_counts(rows: Summable, n_classes: int) -> Counts:
    """The events are x > 0 for each column, and then x ≤ 0.

    Counting both leaves exactly 0 for a feature that is never absent, whatever the weights.
    """
    return rows.reduce(Presence(n_classes), width=n_classes)


@portable(products=True)
@dataclass(frozen=True)
class Sums:
    n_classes: int

    def __call__(self, block: Rows) -> Counts:
        X, member = block.X, membership(block, self.n_classes)
        if not is_sparse(X):
            return Counts(member.sum(1), dot(member, X.astype(member.dtype)))
        if self.n_classes <= 16:
            transposed = sparse.csc_array(X.shape[::-1])  # X.T would copy a view's cells.
            transposed.data, transposed.indices, transposed.indptr = X.data, X.indices, X.indptr
            return Counts(member.sum(1), (transposed @ member.T).T.copy())
        # Making a matrix dense adds up the cells that share a place.
        lengths, shape = np.diff(X.indptr), (self.n_classes, X.shape[1])
        places = block.y.astype(X.indices.dtype).repeat(lengths), X.indices
        events = sparse.coo_array((X.data * block.weight.repeat(lengths), places), shape)
        return Counts(member.sum(1), events.toarray())


@portable(products=True, fuse=True)
@dataclass(frozen=True)
class Presence:
    n_classes: int

    def __call__(self, block: Rows) -> Counts:
        count, X, weight = Sums(self.n_classes), block.X, block.weight
        if not is_sparse(X):
            return count(replace(block, X=namespace(X).hstack([X > 0, X <= 0])))
        classes, present = count(block := replace(block, X=is_present(X)))
        absent: Any = classes[:, None] - present
        if (weight != 1).any():  # The subtraction may round either way.
            rows, marked = count(replace(block, weight=np.ones(len(weight))))
            absent = np.where(marked < rows[:, None], np.maximum(absent, weight.min()), 0)
        return Counts(classes, np.hstack([present, absent]))  # type: ignore[arg-type]


@portable()
@dataclass(frozen=True)
class Coded:
    """Where cell j holds the number of an event, from `offsets[j]` on. Negative means none."""

    n_classes: int
    n_events: int

    def __call__(self, block: Rows, offsets: Any) -> Counts:
        xp = namespace(block)
        weight = xp.where(block.X >= 0, block.weight[:, None], 0)
        events = xp.maximum(block.X, 0).astype(int) + offsets[None]
        cells = block.y[:, None] * self.n_events + events
        table = bincount(cells, weight, self.n_classes * self.n_events)
        return Counts(membership(block, self.n_classes).sum(1), table.reshape(self.n_classes, -1))


def is_present(X: Any) -> Any:
    """X > 0, as floats. A sparse matrix stays sparse."""
    if not is_sparse(X):
        return 1.0 * (X > 0)
    marks = copy(canonical(X))
    marks.data = 1.0 * (marks.data > 0)
    return marks


def membership(block: Rows, n_classes: int) -> Array:
    """(classes, rows): each row's weight, under its class."""
    xp = namespace(block.y, block.weight)
    return xp.where(block.y[None] == xp.arange(n_classes)[:, None], block.weight[None], 0)
