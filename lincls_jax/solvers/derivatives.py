"""Giving a result other derivatives than those of the loop that found it."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from lincls_jax.aliases import Array, Scalar
from lincls_jax.backend.arrays import add

T = TypeVar("T")


def as_constant(f: Callable[[], T]) -> tuple[T, list[Array]]:
    """f(), which no derivative enters; and the traced inputs that it closes over."""
    closed, inputs = jax.closure_convert(f)
    return closed(*lax.stop_gradient(inputs)), inputs


@jax.custom_jvp
def with_derivative(values: T, source: T) -> T:
    """These values, with the derivatives of `source`. If none are taken, it is never computed."""
    # Under `vmap`, a result must be batched wherever its derivative is. XLA drops the `where`.
    return jax.tree.map(partial(jnp.where, True), values, source)


@with_derivative.defjvp
def _(primals: Any, tangents: Any) -> Any:
    return with_derivative(*primals), tangents[1]


def nan_unless(known: Scalar, source: T, inputs: list[Array]) -> T:
    """For `with_derivative`: `source`, whose derivatives in all the inputs are NaN unless `known`."""
    # 1, with derivatives of every order in every input.
    total = sum((a.sum() for a in inputs if jnp.issubdtype(a.dtype, jnp.floating)), 0.0)
    one = jnp.exp(with_derivative(jnp.zeros_like(total), total))

    def poison(like: Array) -> Array:
        # A linear solve is how JAX takes one rule for forward mode and another for reverse. In
        # reverse, a result that the caller masks out or never uses must not spoil the others.
        nan = lax.custom_linear_solve(
            lambda a: a,
            jnp.full_like(like, one),
            lambda _, a: a * jnp.nan,
            lambda _, a: jnp.where(a == 0, a, jnp.nan),
        )
        return jnp.where(known, 0, nan)

    return add(source, jax.tree.map(poison, source))
