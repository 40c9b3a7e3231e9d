"""A change of coordinates for the columns, which a linear score absorbs exactly."""

from typing import Any, NamedTuple

import numpy as np

from lincls_jax.rows.linear import Linear


class Basis(NamedTuple):
    """x ↦ (x − center) M. A vector stands for a diagonal M."""

    center: Any
    matrix: Any

    def __call__(self, X: Any, rows: int = 0) -> Any:
        """`rows` is their axis in X."""
        each: Any = (slice(None), None) if rows else None
        shifted = X - self.center[each]
        if self.matrix.ndim == 1:
            return shifted * self.matrix[each]
        return self.matrix.T @ shifted if rows else shifted @ self.matrix

    def to_user(self, params: Linear) -> Linear:
        """The parameters that give the same scores on the original columns."""
        coef = times(self.matrix, params.coef)
        intercept = None if params.intercept is None else params.intercept - self.center @ coef
        return Linear(intercept, coef, params.extra)

    def from_user(self, params: Linear) -> Linear:
        """The inverse of `to_user`, for a diagonal basis. A column scaled by 0 gets 0."""
        inverse = 1 / np.where(self.matrix != 0, self.matrix, np.inf)
        coef = times(inverse, params.coef)
        intercept = params.intercept
        intercept = None if intercept is None else intercept + self.center @ params.coef
        return Linear(intercept, coef, params.extra)


def times(matrix: Any, coef: Any) -> Any:
    """M @ coef, where a vector stands for a diagonal M."""
    return matrix @ coef if matrix.ndim == 2 else matrix.reshape(-1, *[1] * (coef.ndim - 1)) * coef


def ridge(factor: Any, params: Linear) -> Any:
    """½‖F coef‖². With F = √l2 M, it is the penalty on the user's coefficients."""
    return (times(factor, params.coef) ** 2).sum() / 2
