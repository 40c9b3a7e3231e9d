"""A few rows that stand for all."""

from dataclasses import replace

import numpy as np

from lincls_jax.data.matrices import Matrix, column_blocks, lazily, take
from lincls_jax.fitting.frame import Frame
from lincls_jax.fitting.problem import Problem

_ENOUGH = 40  # Rows in which a flag must be set, to say something of its coefficient.


def subsample(problem: Problem, size: int, frame: Frame) -> Problem:
    """About `size` evenly spaced rows, with extra ones of rare classes and rare flags."""
    assert frame.basis is not None
    counts, usual = np.bincount(problem.y), frame.basis.center
    size = -(-size * len(problem.y) // problem.n_rows)  # This process's share.
    quotas = np.maximum(size * counts // len(problem.y), size // (2 * len(counts)) + 1)
    strata = [
        _spaced(problem, np.flatnonzero(problem.y == k), quotas[k]) for k in np.flatnonzero(counts)
    ]
    rows, weight = map(np.concatenate, zip(*strata, strict=True))
    X = take(problem.X, rows)
    seen = problem.hosts.sum(sum((block != usual).sum(0) for block in lazily(X).read()))
    rare = np.setdiff1d(np.flatnonzero(seen < _ENOUGH), list(frame.left_out))
    if len(rare):
        members = [each for each in _unusual_rows(problem.X, rare, usual) if len(each)]
        flagged = [_spaced(problem, each, 2 * _ENOUGH) for each in members]
        plain, total = ~np.isin(rows, np.concatenate([[-1], *members])), weight.sum()
        rows, weight = map(np.concatenate, zip((rows[plain], weight[plain]), *flagged, strict=True))
        X, weight = take(problem.X, rows), weight * (total / weight.sum())
    return replace(problem, X=X, y=problem.y[rows], weight=weight)


def _spaced(problem: Problem, members: np.ndarray, quota: int) -> tuple[np.ndarray, np.ndarray]:
    """Some of these rows, weighted to stand for them all."""
    count = min(quota, len(members))
    if problem.weight is None:
        return members[np.arange(count) * len(members) // count], np.full(
            count, len(members) / count
        )
    weight = problem.weight[members]
    if count == len(members):
        return members, weight
    # Heavy rows are picked more often, but no row less than half as often as without weights.
    chance = weight + weight.mean()
    ends = np.cumsum(chance)
    picked = np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])
    share = weight[picked] / chance[picked]
    return members[picked], share * (weight.sum() / share.sum())


def _unusual_rows(X: Matrix, columns: np.ndarray, usual: np.ndarray) -> list[np.ndarray]:
    """For each of these columns, the rows that do not hold its usual value."""
    found = [
        np.argwhere(block != usual[columns]) + np.array([place.start, 0])
        for place, block in column_blocks(X, columns)
    ]
    rows, which = np.concatenate(found).T
    ends = np.cumsum(np.bincount(which, minlength=len(columns)))
    return np.split(rows[np.argsort(which, kind="stable")], ends[:-1])
