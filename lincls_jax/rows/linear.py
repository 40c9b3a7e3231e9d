"""Derivatives of a block's sum when each row is seen only through its score z = x·W + b.

Autodiff differentiates the row's function of z, and the chain rule gives Xᵀg and XᵀDX.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.rows.blocks import Rows, dot, wide_product

LogProb = Callable[[Array, Scalar, Params], Scalar]  # (z, y, extra)


class Linear(NamedTuple):
    """The parameters of a linear-score model. Flattened, they are θ = (b, W, extra)."""

    intercept: Any  # () or (scores,); None for a model without one
    coef: Any  # (features,) or (features, scores)
    extra: Params = None


def score(params: Linear, X: Array) -> Array:
    """z for one row, or for a block of them."""
    z = dot(X, params.coef)
    return z if params.intercept is None else z + jnp.broadcast_to(params.intercept, z.shape)


def value_and_grad(block: Rows, log_prob: LogProb, params: Linear) -> tuple[Scalar, Linear]:
    def weighted(z: Array, y: Scalar, extra: Params, weight: Scalar) -> Scalar:
        return weight * log_prob(z, y, extra)

    per_row = jax.vmap(jax.value_and_grad(weighted, (0, 2)), (0, 0, None, 0))
    values, (by_score, by_extra) = per_row(
        score(params, block.X), block.y, params.extra, block.weight
    )
    total = partial(_total, block)
    by_intercept = None if params.intercept is None else total(by_score)
    if len(by_score) == 1:  # Without a matrix product, XLA fuses this into the update.
        by_coef = jax.vmap(lambda x: x * by_score[0])(block.X[0])
    else:
        by_coef = (by_score.T @ block.X).T
    return total(values), Linear(by_intercept, by_coef, jax.tree.map(total, by_extra))


def _total(block: Rows, weighted: Array) -> Array:
    """The sum over rows, in the form that XLA runs fastest on a CPU. A plain sum is 50% slower."""
    if len(weighted) == 1:
        return weighted[0]
    if jax.__version_info__ >= (0, 11):
        return jax.lax.optimization_barrier(weighted).sum(0)
    return jnp.tensordot(weighted, jnp.minimum(jnp.ceil(block.weight), 1), (0, 0))


def _row_hessians(block: Rows, log_prob: LogProb, params: Linear) -> Array:
    """D: each row's weighted Hessian in its scores, and then in any extra parameters."""

    def row_hessian(z: Array, y: Scalar) -> Array:
        flat, unravel = ravel_pytree((z, params.extra))
        return jax.hessian(lambda u: log_prob(unravel(u)[0], y, unravel(u)[1]))(flat)

    return jax.vmap(row_hessian)(score(params, block.X), block.y) * block.weight[:, None, None]


def change(block: Rows, log_prob: LogProb, before: Linear, after: Linear) -> Scalar:
    """The most that any row's score moves, or that its curvature changes as a fraction."""
    D, later = (_row_hessians(block, log_prob, params) for params in (before, after))
    bent = abs(later - D).sum((1, 2)) / (abs(D).sum((1, 2)) + jnp.finfo(D.dtype).tiny)
    moved = abs(score(after, block.X) - score(before, block.X))
    return jnp.nan_to_num(jnp.maximum(bent.max(), moved.max()), nan=jnp.inf)


def column_hessians(block: Rows, log_prob: LogProb, params: Linear) -> tuple[Array, Array, Array]:
    """Σ D, and Σ x D and Σ x² D for each column: the Hessian without its pairs of columns."""
    m = params.coef[0].size
    D = _row_hessians(block, log_prob, params)[:, :m, :m]
    by_pair, X = D.reshape(len(D), -1).T, block.X
    squares = by_pair @ X**2 if isinstance(X, jax.Array) else X.squares(by_pair)
    edge, diagonal = (each.T.reshape(-1, *D.shape[1:]) for each in (by_pair @ X, squares))
    return D.sum(0), edge, diagonal


def hessian(block: Rows, log_prob: LogProb, params: Linear) -> Array:
    D = _row_hessians(block, log_prob, params)
    X, m = block.X, params.coef[0].size
    by_scores = _weighted_grams(X, D[:, :m, :m])
    if params.intercept is not None:
        # The intercept's column of ones is left implicit: joining it to X would cost a copy.
        edge = (
            wide_product(D[:, :m, :m].reshape(len(X), -1).T, X).reshape(m, m, -1).mT.reshape(m, -1)
        )
        by_scores = jnp.block([[_total(block, D[:, :m, :m]), edge], [edge.T, by_scores]])
    if D.shape[1] == m:
        return by_scores
    mixed = jnp.einsum("na,nke->ake", X, D[:, :m, m:]).reshape(X.shape[1] * m, -1)
    if params.intercept is not None:
        mixed = jnp.vstack([D[:, :m, m:].sum(0), mixed])
    return jnp.block([[by_scores, mixed], [mixed.T, D[:, m:, m:].sum(0)]])


def _weighted_grams(A: Array, D: Array) -> Array:
    """Σ (a aᵀ) ⊗ D over rows. D is symmetric, so only its upper triangle is multiplied out."""
    p, m = A.shape[1], D.shape[1]
    if m == 1:
        return wide_product((A * D[:, 0]).T, A)
    k, j = np.triu_indices(m)
    pair = np.zeros((m, m), int)
    pair[k, j] = pair[j, k] = np.arange(len(k))
    grams = wide_product(D[:, k, j].T[:, None, :] * A.T[None], A)
    return grams[pair].transpose(2, 0, 3, 1).reshape(p * m, p * m)
