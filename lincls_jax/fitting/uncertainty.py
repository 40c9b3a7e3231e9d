"""The covariance of an estimate, as a factor F with covariance FFᵀ so that contrasts stay exact."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from scipy.linalg import block_diag

from lincls_jax.aliases import Array, Params
from lincls_jax.backend.arrays import flat, shaped
from lincls_jax.backend.compiler import Kernel
from lincls_jax.errors import InputError
from lincls_jax.fitting.auto.objective import End, FlatObjective
from lincls_jax.fitting.auto.precondition import Preconditioner, by_factorising, by_medians
from lincls_jax.fitting.curvature import COLLINEAR, unit_diagonal
from lincls_jax.fitting.problem import Problem
from lincls_jax.models import Model
from lincls_jax.penalties import Ridge
from lincls_jax.rows import Linear
from lincls_jax.rows.objective import block_shape, sums_of

# (−H)⁻¹; or the sandwich H⁻¹ (Σ w g gᵀ) H⁻¹, which does not trust the model; or the same with w²,
# which treats the weights as a survey's.
Kind = Literal["hessian", "sandwich", "survey"]


class DataChangedError(InputError):
    """The rows are no longer those that were fitted."""


class Uncertainty(NamedTuple):
    free_factor: np.ndarray  # F for the flattened free parameters, in the user's units.
    factor: np.ndarray  # The same after `constrain`, by the delta method.
    n_parameters: float  # Those really fitted. A penalised one counts for less than 1.


@dataclass(frozen=True)
class Optimum:
    """A strict maximum, with all that its errors need but the rows."""

    free: Params  # In the user's units.
    penalty: Ridge
    preconditioner: Preconditioner | None = None  # With `theta`, the coordinates that `auto` used.
    theta: Any = None
    fingerprint: Any = None  # Of the rows: some θ, and the objective there.

    @staticmethod
    def of(objective: FlatObjective, end: End) -> "Optimum":
        free, last = objective.in_user_units(end.theta), end.last[:2]
        return Optimum(free, objective.penalty, objective.preconditioner, end.theta, last)

    def require_same_rows(self, problem: Problem) -> None:
        (theta, earlier), objective = self.fingerprint, self._objective(problem)
        value = objective.at(theta).value
        if not abs(value - earlier) <= 1e-12 * abs(earlier):
            raise DataChangedError(
                "The training data has changed since the fit. A large fit computes its standard "
                "errors on first use, from the arrays that it was given. Fit again."
            )

    def uncertainty(self, problem: Problem, kind: Kind) -> Uncertainty:
        """All NaN if the Hessian turns out not to be definite."""
        objective = self._objective(problem)
        theta = objective.from_user(self.free) if self.theta is None else self.theta
        whitener, inflation, definite = objective.at(theta, hessian=True).factor
        basis, total = objective.preconditioner.basis, problem.total_weight
        if basis is not None and basis.mix is None and not inflation < COLLINEAR:
            # A method that needs no Hessian leaves nearly equal columns as they are.
            objective = FlatObjective.of(
                problem, by_factorising(problem, self.penalty), self.penalty
            )
            theta = objective.from_user(self.free)
            whitener, _, definite = objective.at(theta, hessian=True).factor
        whitener = whitener * (1 if definite else np.nan)
        shrunk = (whitener @ objective.penalty_hessian(theta) * whitener).sum() / total
        factor = whitener.T / np.sqrt(total)
        if kind != "hessian" and definite:
            weight = problem.squared_weight if kind == "survey" else problem.weight
            factor = factor @ (factor.T @ _scores_factor(objective, theta, weight))
        free_factor = factor = _to_user(objective, factor)
        if problem.model.constrain is not None:
            factor = constraint_jacobian(problem.model, self.free) @ factor
        return Uncertainty(free_factor, factor, float(len(theta) - shrunk))

    def _objective(self, problem: Problem) -> FlatObjective:
        preconditioner = self.preconditioner or by_medians(problem, self.penalty)
        return FlatObjective.of(problem, preconditioner, self.penalty)


def _scores_factor(objective: FlatObjective, theta: np.ndarray, weight: Any) -> np.ndarray:
    """A factor of Σ weight × g gᵀ. Scaled to a unit diagonal first, small columns keep their digits."""
    model, params = objective.problem.model, objective.params(theta)
    rows = replace(objective.problem, weight=weight).rows.in_basis(objective.preconditioner.basis)
    outer = rows.reduce(
        sums_of(model).outer_gradients, model, params, **block_shape(model, params, True)
    )
    scaled, size = unit_diagonal(-outer)
    values, vectors = np.linalg.eigh(scaled)
    return np.asarray(size[:, None] * vectors * np.sqrt(values.clip(0)))


def _to_user(objective: FlatObjective, factor: np.ndarray) -> np.ndarray:
    """The map to the user's units is linear, so it applies to each column of a factor."""
    if objective.preconditioner.basis is None:
        return factor
    where, p = objective.coef, len(objective.problem.features)
    intercept = factor[: where.start].ravel() if where.start else None
    moved = objective.preconditioner.to_user(Linear(intercept, factor[where].reshape(p, -1)))
    return np.vstack([flat(moved).reshape(-1, factor.shape[1]), factor[where.stop :]])


def constraint_jacobian(model: Model, free: Params) -> np.ndarray:
    """Of the flattened parameters after `constrain`, in those before it."""
    if not model.is_linear:
        return np.asarray(_jacobian.fetch(model, free))
    of_extra = _jacobian.fetch(model, Linear(None, None, free.extra))
    return np.asarray(block_diag(np.eye(len(flat(free[:2]))), of_extra))


@Kernel
def _jacobian(model: Model, free: Params) -> Array:
    return jax.jacfwd(lambda theta: flat(model.constrained(shaped(theta, free))))(flat(free))
