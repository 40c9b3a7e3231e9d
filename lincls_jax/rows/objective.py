"""What a solver sees: a function to maximise, and its derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.tree import static
from jax.tree_util import Partial

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.rows import linear
from lincls_jax.rows.basis import times
from lincls_jax.rows.blocks import Products, Rows, Summable, full_precision
from lincls_jax.rows.moments import column_moments
from lincls_jax.rows.portable import norm
from lincls_jax.rows.source import Source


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
        return _flat_hessian(self.value)(params)

    def hvp(self, params: Params, vector: Params) -> Params:
        """The Hessian times a pytree like `params`, without forming the Hessian."""
        return jax.jvp(lambda p: self.value_and_grad(p)[1], (params,), (vector,))[1]

    def at(self, params: Params) -> Point:
        return Point(params, *self.value_and_grad(params))

    @property
    def ruler(self) -> Partial:
        """How the stopping rule measures a gradient."""
        return Partial(norm)

    @property
    def streamed(self) -> bool:
        """Whether evaluating it needs Python, so that it cannot be traced."""
        return False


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
    rows: Summable
    penalty: Partial
    total_weight: Scalar
    measure: Partial

    @staticmethod
    def of(model: Likelihood, rows: Summable, penalty: Partial) -> "RowObjective":
        if not model.is_linear:
            return RowObjective(model, rows, penalty, rows.reduce(Products(_weight)), Partial(norm))
        columns = column_moments(rows)
        center, spread = columns.center, jnp.sqrt(columns.variance)
        spread = jnp.where(spread > 0, spread, jnp.maximum(abs(center), 1))
        measure = Partial(_standardized_norm, center, spread)
        return RowObjective(model, rows, penalty, rows.reduce(Products(_weight)), measure)

    @property
    def ruler(self) -> Partial:
        return self.measure

    @property
    def streamed(self) -> bool:
        return isinstance(self.rows, Source)

    @property
    def concave(self) -> bool:  # type: ignore[override]
        return self.model.concave

    @property
    def smooth(self) -> bool:  # type: ignore[override]
        return self.model.smooth

    def log_likelihood(self, params: Params) -> Scalar:
        """The mean over rows, without the penalty."""
        return self._sum(_value, params) / self.total_weight

    def value(self, params: Params) -> Scalar:
        return self.log_likelihood(params) - self.penalty(params) / self.total_weight

    def value_and_grad(self, params: Params) -> tuple[Scalar, Params]:
        summed = self._sum(_value_and_grad, params)
        return self._less_penalty(jax.value_and_grad, summed, params)

    def hessian(self, params: Params) -> Array:
        summed = self.rows.reduce(
            block_hessian, self.model, params, long=is_wide(self.model, params)
        )
        return self._less_penalty(_flat_hessian, summed, params)

    def hvp(self, params: Params, vector: Params) -> Params:
        summed = self._sum(_hvp, params, vector)
        return self._less_penalty(_hvp_of, summed, (params, vector))

    def column_hessians(self, params: linear.Linear) -> tuple[Array, Array, Array]:
        """As `linear.column_hessians`, under a penalty whose Hessian is diagonal."""
        summed = self._sum(_column_hessians, params)
        return self._less_penalty(_diagonal_of, summed, params)

    def change(self, before: linear.Linear, after: linear.Linear) -> Scalar:
        """As `linear.change`."""
        return self.rows.reduce(_change, self.model, before, after, combine=jnp.maximum)

    def _less_penalty(self, derivative: Any, summed: Any, params: Params) -> Any:
        result = _penalized(derivative, summed, self.penalty, params, self.total_weight)
        return jax.tree.map(np.asarray, result) if self.streamed else result

    def _sum(self, f: Callable[..., Any], *args: Any) -> Any:
        return self.rows.reduce(Products(f) if self.model.is_linear else f, self.model, *args)


@partial(jax.jit, static_argnums=0, inline=True)
def _penalized(
    derivative: Any, summed: Any, penalty: Partial, params: Params, total: Scalar
) -> Any:
    return jax.tree.map(lambda a, b: (a - b) / total, summed, derivative(penalty)(params))


def is_wide(model: Likelihood, params: Params) -> bool:
    """Whether a block's Hessian is large beside the block, and one matrix product of it."""
    return model.is_linear and params.coef.ndim == 1 and len(params.coef) > 64


def scaled_norm(scale: Array, gradient: linear.Linear) -> Scalar:
    """The size that a gradient would have if each column were divided by its scale."""
    return norm(gradient._replace(coef=times(1 / scale, gradient.coef)))


def _standardized_norm(center: Array, spread: Array, gradient: linear.Linear) -> Scalar:
    """The size that a gradient would have on standardised columns: tiny units cannot shrink it."""
    if gradient.intercept is None:
        return scaled_norm(jnp.hypot(center, spread), gradient)
    offsets = times(center, jnp.broadcast_to(gradient.intercept, gradient.coef.shape))
    return scaled_norm(spread, gradient._replace(coef=gradient.coef - offsets))


def _flat_hessian(f: Callable[[Params], Scalar]) -> Callable[[Params], Array]:
    def hessian(params: Params) -> Array:
        flat, unravel = ravel_pytree(params)
        return jax.hessian(lambda theta: f(unravel(theta)))(flat)

    return hessian


def _hvp_of(f: Callable[[Params], Scalar]) -> Callable[[tuple[Params, Params]], Params]:
    return lambda pair: jax.jvp(jax.grad(f), pair[:1], pair[1:])[1]


def _diagonal_of(penalty: Partial) -> Callable[[linear.Linear], tuple[Any, ...]]:
    def diagonal(params: linear.Linear) -> tuple[Any, ...]:
        each = _hvp_of(penalty)((params, jax.tree.map(jnp.ones_like, params))).coef
        return 0, 0, jax.vmap(jnp.diag)(each.reshape(len(each), -1))

    return diagonal


def _weight(block: Rows) -> Scalar:
    return block.weight.sum()


def _value(block: Rows, model: Likelihood, params: Params) -> Scalar:
    if model.is_linear:
        z = linear.score(params, block.X)
        return block.weight @ jax.vmap(model.of_score, (0, 0, None))(z, block.y, params.extra)
    return block.weight @ jax.vmap(model.of_row, (None, 0, 0))(params, block.X, block.y)


def _value_and_grad(block: Rows, model: Likelihood, params: Params) -> tuple[Scalar, Params]:
    if model.is_linear:
        return linear.value_and_grad(block, model.of_score, params)
    return jax.value_and_grad(_value, 2)(block, model, params)


def _hvp(block: Rows, model: Likelihood, params: Params, vector: Params) -> Params:
    return jax.jvp(lambda p: _value_and_grad(block, model, p)[1], (params,), (vector,))[1]


def _column_hessians(block: Rows, model: Likelihood, params: Params) -> tuple[Array, ...]:
    return linear.column_hessians(block, model.of_score, params)


def _change(block: Rows, model: Likelihood, before: Params, after: Params) -> Scalar:
    return linear.change(block, model.of_score, before, after)


def block_hessian(block: Rows, model: Likelihood, params: Params) -> Array:
    if model.is_linear:
        return linear.hessian(block, model.of_score, params)
    return _flat_hessian(lambda p: _value(block, model, p))(params)
