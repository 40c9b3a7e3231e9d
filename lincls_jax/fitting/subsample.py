"""A few rows that stand for all. They only guide a search, so a poor choice costs only time."""

from dataclasses import replace

import numpy as np

from lincls_jax.fitting.frame import Frame
from lincls_jax.fitting.problem import Problem

_ENOUGH = 40  # Rows in which a flag must be set, to say something of its coefficient.
_CHUNK = 2**16


def subsample(problem: Problem, size: int, frame: Frame) -> Problem:
    """About `size` evenly spaced rows, with extra ones of rare classes and rare flags."""
    assert frame.basis is not None
    counts = np.bincount(problem.y)
    quotas = np.maximum(size * counts // len(problem.y), size // (2 * len(counts)))
    strata = [
        _spaced(problem, np.flatnonzero(problem.y == k), quotas[k]) for k in np.flatnonzero(counts)
    ]
    rows, weight = map(np.concatenate, zip(*strata, strict=True))
    X, usual = (
        problem.X.take(rows, axis=0) if problem.X.flags.c_contiguous else problem.X[rows],
        frame.basis.center,
    )
    unusual = np.not_equal(X, usual)
    rare = [j for j in np.flatnonzero(unusual.sum(0) < _ENOUGH).tolist() if j not in frame.left_out]
    if rare:
        flagged = [
            _spaced(problem, rows, 2 * _ENOUGH)
            for rows in _unusual_rows(problem.X, rare, usual)
            if len(rows)
        ]
        plain = ~unusual[:, rare].any(1)
        rows, weight = map(np.concatenate, zip((rows[plain], weight[plain]), *flagged, strict=True))
        X, weight = problem.X[rows], weight * (problem.total_weight / weight.sum())
    return replace(problem, X=X, y=problem.y[rows], weight=weight)


def _spaced(problem: Problem, members: np.ndarray, quota: int) -> tuple[np.ndarray, np.ndarray]:
    """Some of these rows, weighted to stand for them all."""
    count = min(quota, len(members))
    rows = members[np.arange(count) * len(members) // count]
    if problem.weight is None:
        return rows, np.full(count, len(members) / count)
    return rows, problem.weight[rows] * (problem.weight[members].sum() / problem.weight[rows].sum())


def _unusual_rows(X: np.ndarray, columns: list[int], usual: np.ndarray) -> list[np.ndarray]:
    chunks = [
        X[i : i + _CHUNK].take(columns, axis=1) != usual[columns] for i in range(0, len(X), _CHUNK)
    ]
    return [
        np.flatnonzero(np.concatenate([chunk[:, j] for chunk in chunks]))
        for j in range(len(columns))
    ]
