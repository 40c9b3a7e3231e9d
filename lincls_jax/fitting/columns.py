"""A frame for columns that are constant, redundant or nearly collinear."""

from dataclasses import dataclass

import numpy as np
from jax.tree_util import Partial
from scipy.linalg import solve_triangular

from lincls_jax.errors import InputError, listing
from lincls_jax.fitting.frame import Frame
from lincls_jax.fitting.problem import Problem
from lincls_jax.inference.columns import Dependencies, dependencies, triangular
from lincls_jax.rows.basis import Basis, ridge
from lincls_jax.rows.moments import column_moments


@dataclass(frozen=True)
class Columns:
    """What a full pass shows of the columns, in the coordinates of a rough frame."""

    basis: Basis
    root: (
        np.ndarray
    )  # RᵀR is the columns' covariance; or their mean product, if there is no intercept.
    dependencies: Dependencies
    typical: np.ndarray  # A central row. Unlike the medians, it obeys the columns' relations.

    @staticmethod
    def of(problem: Problem, rough: Frame) -> "Columns":
        basis = rough.basis
        assert basis is not None
        data = column_moments(problem.stream.in_basis(basis), "root")
        mean, root = data.means[0], np.asarray(data.scatter[0]) / np.sqrt(problem.total_weight)
        if len(wild := np.flatnonzero(~(abs(mean) < 1e60) | ~(abs(root.diagonal()) < 1e60))):
            raise InputError(
                f"Column {listing([problem.features[wild[0]]])} holds values over 1e60 times its usual "
                "spread. If they are placeholders, drop those rows or give them weight 0."
            )
        magnitude = np.hypot(np.linalg.norm(root, axis=0), mean + np.multiply(*basis))
        root = root if problem.fit_intercept else np.vstack([root, mean])
        few = problem.few_rows
        typical = few[abs(basis(few)).sum(1).argmin()] if problem.fit_intercept else basis.center
        return Columns(basis, root, dependencies(root, magnitude, problem.precision), typical)

    @property
    def spread(self) -> np.ndarray:
        return np.linalg.norm(self.root, axis=0)

    def frame(self, factor: np.ndarray, total_weight: float) -> Frame:
        """A frame with no redundant or nearly collinear columns, under the penalty ½‖factor·coef‖².

        A penalty shares the weight among redundant columns, so then only constant ones go.
        """
        center, scale = self.basis
        left_out = {j: s for j, s in self.dependencies.items() if not (s and factor.any())}
        kept = ~np.isin(np.arange(len(scale)), list(left_out))
        diagonal = np.where(kept, factor, 1)
        stacked = np.vstack([self.root * kept, np.diag(diagonal / np.sqrt(total_weight))])
        spread = np.linalg.norm(stacked, axis=0)
        if (abs(triangular(stacked).diagonal()) > 1e-3 * spread).all():
            basis = Basis(center, scale * kept)
            return Frame(Partial(ridge, diagonal), basis, np.maximum(spread, 1), left_out)
        mix = self._shares(factor) if factor.any() else np.diag(kept * 1.0)
        penalty = np.vstack([factor[:, None] * mix, np.diag(~mix.any(0))])
        R = triangular(np.vstack([self.root @ mix, penalty / np.sqrt(total_weight)]))
        inverse = solve_triangular(R, np.eye(len(R)))
        basis = Basis(self.typical, scale[:, None] * mix @ inverse)
        return Frame(Partial(ridge, penalty @ inverse), basis, np.ones(len(R)), left_out)

    def _shares(self, factor: np.ndarray) -> np.ndarray:
        """Column j holds the coefficients of least penalty that act as 1 on independent column j.

        Left to the solver, this split would drown in rounding where the columns are large.
        """
        p = len(factor)
        own = [j for j in range(p) if j not in self.dependencies]
        copies = [j for j, sources in self.dependencies.items() if sources]
        unit = self.root[:, own] / self.spread[own]
        weights = np.linalg.lstsq(unit, self.root[:, copies], rcond=0)[0] / self.spread[own, None]
        for column, j in zip(weights.T, copies, strict=True):
            column[~np.isin(own, list(self.dependencies[j]))] = 0
        rows = np.array(own + copies)
        effects = np.vstack([np.eye(len(own)), weights.T]) / factor[rows, None]
        order = np.argsort(-abs(effects).max(1))  # QR is accurate for graded rows in this order.
        Q, R = np.linalg.qr(effects[order])
        mix = np.zeros((p, p))
        mix[np.ix_(rows[order], np.array(own, int))] = (
            solve_triangular(R, Q.T).T / factor[rows[order], None]
        )
        return mix
