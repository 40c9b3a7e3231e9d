"""The coordinates in which `auto` works, so that the columns' units and offsets do not matter."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from lincls_jax.aliases import Params
from lincls_jax.data.matrices import reach, spaced, take
from lincls_jax.errors import InputError, listing
from lincls_jax.fitting.problem import Problem
from lincls_jax.fitting.redundancy import DISTINCT, Dependencies, dependencies, triangular
from lincls_jax.penalties import Ridge
from lincls_jax.rows import Linear
from lincls_jax.rows.moments import column_moments
from lincls_jax.rows.standardize import Basis, times


@dataclass(frozen=True)
class Preconditioner:
    """A basis for a linear score's columns. Any other model keeps its own coordinates."""

    basis: Basis | None = None
    left_out: Dependencies = field(default_factory=dict)

    def to_user(self, free: Params) -> Params:
        """The parameters that give the same scores on the original columns."""
        if self.basis is None:
            return free
        coef = self.basis.coefficients(free.coef)
        shift = self.basis.center @ coef
        return Linear(None if free.intercept is None else free.intercept - shift, coef, free.extra)

    def from_user(self, free: Params) -> Params:
        """The inverse of `to_user`."""
        if self.basis is None:
            return free
        center, scale, mix = self.basis
        coef = times(1 / np.where(scale != 0, scale, np.inf), free.coef)
        coef = coef if mix is None else np.linalg.lstsq(mix, coef, rcond=1e-18)[0]
        shift = center @ free.coef
        return Linear(None if free.intercept is None else free.intercept + shift, coef, free.extra)

    def allowing_for(self, penalty: Ridge, problem: Problem) -> "Preconditioner":
        """A penalty that outweighs a column's own curvature, at most ¼ for a logit, sets its scale."""
        if self.basis is None or penalty.l2 == 0:
            return self
        center, scale, _ = self.basis
        weight = 2 * scale * np.sqrt(penalty.strengths / problem.total_weight)
        return Preconditioner(Basis(center, scale / np.hypot(1, weight)), self.left_out)

    @property
    def dead(self) -> np.ndarray:
        """Which of the new columns are all zero."""
        assert self.basis is not None
        return self.basis.scale == 0 if self.basis.mix is None else ~self.basis.mix.any(0)

    @property
    def is_trustworthy(self) -> bool:
        """False if some column may be constant, or constant but for rounding."""
        assert self.basis is not None
        center, scale, _ = self.basis
        return bool(scale.min() > 0 and abs(center * scale).max() < 1e12)


def by_medians(problem: Problem, penalty: Ridge) -> Preconditioner:
    """Centre and scale by the medians of a few rows. Newton's method needs no better."""
    if not problem.model.is_linear:
        return Preconditioner()
    few = problem.few_rows
    center = _middle(few) if problem.fit_intercept else np.zeros(few.shape[1])
    distances = abs(few - center)
    if not (spread := _middle(distances)).all():
        # Where most cells are equal, as in a flag, the least other distance is the robust choice.
        spread = np.where(spread > 0, spread, np.where(distances > 0, distances, np.inf).min(0))
        for thorough in False, True:
            if len(unsure := np.flatnonzero(np.isinf(spread))):
                rows = problem.X if thorough else take(problem.X, spaced(len(problem.y), 4096))
                far = problem.hosts.max(reach(rows, unsure, center[unsure]))
                spread[unsure] = np.where(far > 0, far, np.inf)
    return Preconditioner(Basis(center, 1 / spread)).allowing_for(penalty, problem)


def _middle(values: np.ndarray) -> np.ndarray:
    return np.sort(values, axis=0)[len(values) // 2]


def by_moments(problem: Problem, penalty: Ridge) -> Preconditioner:
    """Centre and scale by exact means and spreads, which a method without a Hessian needs."""
    center = _middle(problem.few_rows) * problem.fit_intercept
    rough = Basis(center, np.ones(len(center)))
    mean, variance = problem.center_and_variance(column_moments(problem.rows.in_basis(rough)))
    problem.refuse_variances(~np.isfinite(variance))
    scale = 1 / np.sqrt(np.where(variance > 0, variance, np.inf))
    left_out: Dependencies = dict.fromkeys(np.flatnonzero(variance == 0).tolist(), ())
    return Preconditioner(Basis(center + mean, scale), left_out).allowing_for(penalty, problem)


def by_factorising(problem: Problem, penalty: Ridge, whiten: float = 0.0) -> Preconditioner:
    """Leave out redundant columns, and replace a nearly redundant one by what is its own.

    A penalty shares the weight among redundant columns, so then only constant ones go.

    Args:
        whiten: if positive, a typical row's curvature. All the columns are then decorrelated.
    """
    rough = by_medians(problem, penalty).basis
    assert rough is not None
    mean, root, found = _column_root(problem, rough)
    factor = np.sqrt(penalty.strengths / problem.total_weight / (whiten or 1)) * rough.scale
    shared = [j for j, sources in found.items() if sources and factor[[j, *sources]].all()]
    left_out = {j: sources for j, sources in found.items() if j not in shared}
    kept = ~np.isin(np.arange(len(factor)), list(left_out))
    mix = np.diag(kept * 1.0)
    R, close = _factor_of(root, factor, mix)
    if not (close.any() or whiten):
        return Preconditioner(rough._replace(scale=rough.scale * kept), left_out)
    if shared:
        mix = _shares(root, found, shared, factor)
        R, close = _factor_of(root, factor, mix)
    # The other columns stay as they are. Mixing them would spread one column's outlier to all.
    residuals = np.where(close | bool(whiten), solve_triangular(R, np.eye(len(R))), np.eye(len(R)))
    # Unlike the medians, a real row obeys the columns' relations.
    few = problem.few_rows
    center = few[abs(rough(few)).sum(1).argmin()]
    if whiten:  # The mean obeys them too, and is uncorrelated with the intercept.
        center = rough.center + mean / np.where(rough.scale > 0, rough.scale, 1)
    return Preconditioner(
        Basis(center * problem.fit_intercept, rough.scale, mix @ residuals), left_out
    )


def _column_root(problem: Problem, basis: Basis) -> tuple[Any, np.ndarray, Dependencies]:
    """The columns' mean; R, with RᵀR their covariance (with no intercept, mean product); and relations."""
    data = column_moments(problem.rows.in_basis(basis), "root")
    mean, root = data.means[0], np.asarray(data.scatter[0]) / np.sqrt(problem.total_weight)
    if len(wild := np.flatnonzero(~(abs(mean) < 1e60) | ~(abs(root.diagonal()) < 1e60))):
        raise InputError(
            f"Column {listing([problem.features[wild[0]]])} holds values over 1e60 times its usual "
            "spread. If they are placeholders, drop those rows or give them weight 0."
        )
    magnitude = np.hypot(np.linalg.norm(root, axis=0), mean + basis.center * basis.scale)
    root = root if problem.fit_intercept else np.vstack([root, mean])
    return mean, root, dependencies(root, magnitude, problem.precision)


def _factor_of(
    root: np.ndarray, factor: np.ndarray, mix: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The triangular factor of the mixed columns with their penalty, and which are nearly redundant."""
    stacked = np.vstack([root @ mix, factor[:, None] * mix, np.diag(~mix.any(0))[~mix.any(0)]])
    R = triangular(stacked)
    return R, abs(R.diagonal()) <= DISTINCT * np.linalg.norm(stacked, axis=0)


def _shares(
    root: np.ndarray, found: Dependencies, copies: list[int], factor: np.ndarray
) -> np.ndarray:
    """Column j holds the coefficients of least penalty that act as 1 on independent column j.

    Left to the solver, this split would drown in rounding where the columns are large.
    """
    own = np.array([j for j in range(len(factor)) if j not in found], int)
    mix = np.zeros((len(factor), len(factor)))
    mix[own, own] = 1
    own = own[factor[own] > 0]
    spread = np.linalg.norm(root[:, own], axis=0)
    weights = np.linalg.lstsq(root[:, own] / spread, root[:, copies], rcond=0)[0] / spread[:, None]
    for column, j in zip(weights.T, copies, strict=True):
        column[~np.isin(own, list(found[j]))] = 0
    rows = np.r_[own, copies]
    effects = np.vstack([np.eye(len(own)), weights.T]) / factor[rows, None]
    order = np.argsort(-abs(effects).max(1))  # QR is accurate for graded rows in this order.
    Q, R = np.linalg.qr(effects[order])
    mix[np.ix_(rows[order], own)] = solve_triangular(R, Q.T).T / factor[rows[order], None]
    return mix
