"""What a solver sees: a function to maximise, and its derivatives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.tree import static

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.errors import InputError
from lincls_jax.rows import linear
from lincls_jax.rows.blocks import Rows, add, full_precision
from lincls_jax.rows.moments import column_moments


class Point(NamedTuple):
    params: Params
    value: Scalar
    gradient: Params


class Objective:
    """A function to maximise. A subclass gives `value`, and may speed up the rest."""

    concave = False  # True promises that every stationary point is a global maximum.
    smooth = True

    def value(self, params: Params) -> Scalar:
        raise NotImplementedError

    def value_and_grad(self, params: Params) -> tuple[Scalar, Params]:
        return jax.value_and_grad(self.value)(params)

    def hessian(self, params: Params) -> Array:
        """One matrix, with the parameters in the order of `ravel_pytree`."""
        return _flat_hessian(self.value, params)

    def hvp(self, params: Params, vector: Params) -> Params:
        """The Hessian times a pytree like `params`, without forming the Hessian."""
        return jax.jvp(lambda p: self.value_and_grad(p)[1], (params,), (vector,))[1]

    def at(self, params: Params) -> Point:
        return Point(params, *self.value_and_grad(params))

    def steepness(self, gradient: Params) -> Scalar:
        """The size of a gradient, as the stopping rule measures it."""
        return jnp.sqrt(sum((leaf**2).sum() for leaf in jax.tree.leaves(gradient)))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FunctionObjective(Objective):
    """`f(params, *args)`, for a criterion that is not a sum over rows."""

    f: Callable[..., Scalar] = static()
    args: tuple[Any, ...] = ()

    def value(self, params: Params) -> Scalar:
        with full_precision():
            return self.f(params, *self.args)


class Likelihood(Protocol):
    """What a sum over rows needs of a model. All parameters here are the free ones."""

    @property
    def is_linear(self) -> bool: ...
    @property
    def concave(self) -> bool: ...
    @property
    def smooth(self) -> bool: ...
    def of_row(self, params: Params, x: Array, y: Scalar) -> Scalar: ...
    def of_score(self, z: Array, y: Scalar, extra: Params) -> Scalar: ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RowObjective(Objective):
    """(Σ wᵢ log pᵢ − penalty) / Σ wᵢ.

    Each block is differentiated and the results are summed. Differentiating the blocked sum would
    keep a copy of the data.
    """

    model: Likelihood
    rows: Rows
    penalty: jax.tree_util.Partial
    total_weight: Scalar
    center: Array | None = None  # Each column's mean and standard deviation, for `steepness`.
    spread: Array | None = None

    @staticmethod
    def of(model: Likelihood, rows: Rows, penalty: jax.tree_util.Partial) -> "RowObjective":
        if not model.is_linear:
            return RowObjective(model, rows, penalty, rows.reduce(_weight))
        columns = column_moments(rows)
        center, spread = columns.center, jnp.sqrt(columns.variance)
        spread = jnp.where(spread > 0, spread, jnp.maximum(abs(center), 1))
        return RowObjective(model, rows, penalty, columns.counts[0], center, spread)

    @property
    def concave(self) -> bool:  # type: ignore[override]
        return self.model.concave

    @property
    def smooth(self) -> bool:  # type: ignore[override]
        return self.model.smooth

    def log_likelihood(self, params: Params) -> Scalar:
        """The mean over rows, without the penalty."""
        return self.rows.reduce(_value, self.model, params) / self.total_weight

    def value(self, params: Params) -> Scalar:
        return self.log_likelihood(params) + self._minus_penalty(params) / self.total_weight

    def value_and_grad(self, params: Params) -> tuple[Scalar, Params]:
        summed = self.rows.reduce(_value_and_grad, self.model, params)
        return self._mean(summed, jax.value_and_grad(self._minus_penalty)(params))

    def hessian(self, params: Params) -> Array:
        summed = self.rows.reduce(_hessian, self.model, params)
        return self._mean(summed, _flat_hessian(self._minus_penalty, params))

    def steepness(self, gradient: Params) -> Scalar:
        """For a linear score, the gradient on standardised columns: tiny units cannot shrink it."""
        if self.center is None or self.spread is None:
            return super().steepness(gradient)
        coef, scale = gradient.coef.T, jnp.hypot(self.center, self.spread)
        if gradient.intercept is not None:
            coef = coef - jnp.tensordot(gradient.intercept, self.center, 0)
            scale = self.spread
        return super().steepness(gradient._replace(coef=coef / jnp.broadcast_to(scale, coef.shape)))

    def restricted(self, rows: Rows, share: Scalar) -> "RowObjective":
        """An unbiased estimate of this objective, from a random `share` of its rows."""
        return replace(self, rows=replace(rows, weight=rows.weight / share))

    def _minus_penalty(self, params: Params) -> Scalar:
        return -self.penalty(params)

    def _mean(self, summed: Any, minus_penalty: Any) -> Any:
        return jax.tree.map(lambda a: a / self.total_weight, add(summed, minus_penalty))


def require_rows(objective: Objective) -> RowObjective:
    if not isinstance(objective, RowObjective):
        raise InputError("Mini-batches need an objective that is a sum over rows.")
    return objective


def _flat_hessian(f: Callable[[Params], Scalar], params: Params) -> Array:
    flat, unravel = ravel_pytree(params)
    return jax.hessian(lambda theta: f(unravel(theta)))(flat)


def _weight(block: Rows) -> Scalar:
    return block.weight.sum()


def _value(block: Rows, model: Likelihood, params: Params) -> Scalar:
    return block.weight @ jax.vmap(model.of_row, (None, 0, 0))(params, block.X, block.y)


def _value_and_grad(block: Rows, model: Likelihood, params: Params) -> tuple[Scalar, Params]:
    if model.is_linear:
        return linear.value_and_grad(block, model.of_score, params)
    return jax.value_and_grad(_value, 2)(block, model, params)


def _hessian(block: Rows, model: Likelihood, params: Params) -> Array:
    if model.is_linear:
        return linear.hessian(block, model.of_score, params)
    return _flat_hessian(lambda p: _value(block, model, p), params)
