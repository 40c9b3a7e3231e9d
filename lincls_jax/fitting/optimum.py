"""The uncertainty of a fit, on the scale of the parameters that the user sees."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from lincls_jax.aliases import Array, Params
from lincls_jax.errors import InputError
from lincls_jax.fitting import climb
from lincls_jax.fitting.frame import Frame
from lincls_jax.fitting.problem import Problem
from lincls_jax.inference.curvature import curvature
from lincls_jax.inference.standard_errors import covariance_factor
from lincls_jax.models import Model
from lincls_jax.rows import Linear
from lincls_jax.rows.basis import Basis
from lincls_jax.rows.portable import flat, shaped


class DataChangedError(InputError):
    """The rows are no longer those that were fitted."""


class Uncertainty(NamedTuple):
    free: Params  # In the user's units, before `constrain`.
    free_factor: np.ndarray  # F, such that FFᵀ is the covariance of the flattened `free`.
    factor: np.ndarray  # The same after `constrain`, by the delta method.
    n_parameters: float  # Those really fitted. A penalised one counts for less than 1.


@dataclass(frozen=True)
class Optimum:
    """A strict maximum in a solver's own coordinates. It holds no rows."""

    frame: Frame
    free: Params
    hessian: Any  # None until it is needed.
    fingerprint: Any = None  # Of the rows: some parameters, and the objective there.

    @property
    def free_in_user_units(self) -> Params:
        return self.free if self.frame.basis is None else self.frame.basis.to_user(self.free)

    def uncertainty(self, problem: Problem, sandwich: bool) -> Uncertainty:
        """All NaN if the Hessian turns out not to be definite."""
        objective, basis = self.frame.objective(problem), self.frame.basis
        hessian = self.hessian
        if hessian is None:
            at, earlier = self.fingerprint
            value, hessian = climb.value_and_hessian(objective, at, self.free)
            if not abs(value - earlier) <= 1e-12 * abs(earlier):
                raise DataChangedError(
                    "The training data has changed since the fit. A large fit computes its standard "
                    "errors on first use, from the arrays that it was given. Fit again."
                )
        whitener, shrunk = jax.device_get(_whiten(hessian, self.frame.penalty, self.free))
        n_parameters = len(whitener) - float(shrunk) / problem.total_weight
        factor, free = whitener, self.free
        if np.isfinite(whitener).all():
            factor = covariance_factor(objective, free, whitener, sandwich)
        if basis is not None:
            factor, free = _to_user(basis, factor, free), self.free_in_user_units
        if problem.model.constrain is None:
            return Uncertainty(free, factor, factor, n_parameters)
        jacobian = np.asarray(constraint_jacobian(problem.model, free))
        return Uncertainty(free, factor, jacobian @ factor, n_parameters)


@jax.jit
def _whiten(hessian: Array, penalty: jax.tree_util.Partial, free: Params) -> tuple[Array, Array]:
    """The Hessian's whitener, and tr((−H)⁻¹ × the penalty's Hessian)."""
    bend = curvature(hessian)
    whitener = jax.numpy.where(bend.definite, bend.whitener, np.nan)
    slope = jax.grad(lambda theta: penalty(shaped(theta, free)))
    pushed = jax.vmap(jax.linearize(slope, flat(free))[1])(whitener)
    return whitener, (whitener * pushed).sum()


@jax.jit
def constraint_jacobian(model: Model, free: Params) -> Array:
    return jax.jacfwd(lambda theta: flat(model.constrained(shaped(theta, free))))(flat(free))


def _to_user(basis: Basis, factor: np.ndarray, like: Linear) -> np.ndarray:
    """`basis.to_user` is linear, so it applies to each column of a covariance factor."""
    columns = shaped(factor.T, like)
    coef = np.moveaxis(columns.coef, 0, 1).reshape(len(like.coef), -1)
    intercept = None if like.intercept is None else columns.intercept.ravel()
    intercept, coef, _ = basis.to_user(Linear(intercept, coef))
    coef = np.moveaxis(coef.reshape(len(coef), len(factor), -1), 1, 0)
    leaves = jax.tree.leaves(Linear(intercept, coef, columns.extra))
    return np.hstack([leaf.reshape(len(factor), -1) for leaf in leaves]).T
