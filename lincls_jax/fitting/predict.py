"""Predictions, and how good they are."""

from dataclasses import dataclass
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from lincls_jax.aliases import Array, Params
from lincls_jax.backend.arrays import dot, is_jax, namespace
from lincls_jax.data.matrices import Matrix, is_sparse
from lincls_jax.models import Model
from lincls_jax.models.model import Discriminant
from lincls_jax.models.primitives import log_normalize, normalize
from lincls_jax.rows import Linear, Rows, linear
from lincls_jax.rows.block import portable
from lincls_jax.rows.per_row import per_row
from lincls_jax.rows.sources import place

Output = Literal["scores", "log_proba", "proba", "class"]
COMPILED_PRODUCTS = 2**31  # Rows × parameters, from which compiling beats NumPy in any layout.


def class_scores(
    model: Model,
    params: Params,
    X: Matrix,
    n_classes: int,
    output: Output = "scores",
    finite: bool = False,
) -> np.ndarray:
    """For each row: every class's score, log-probability or probability, or the best class.

    A row that no class can explain gets NaN probabilities, and the class −1. With `finite`, so does
    one with a cell that is not finite, which saves the caller a pass over X. X may be sparse.
    """
    kind = _OfScore if model.is_linear else _OfRow
    with np.errstate(all="ignore"):
        if isinstance(model.discriminant, Discriminant):
            params = model.discriminant.prepare(jax.tree.map(np.asarray, params))
            products = X.shape[0] * sum(leaf.size for leaf in jax.tree.leaves(params))
            kind = _InNumPy if products < COMPILED_PRODUCTS or is_sparse(X) else _OfPrepared
        return place(X).map(kind(model, n_classes, output, finite), params, width=4 * n_classes)


def best_class(model: Model, scores: Array) -> Array:
    """A linear score of 0 predicts the later class, as in the notes. Other ties go to the earlier."""
    return jax.vmap(_FromScores("class", model.is_linear), (None, 0))(None, scores)


@dataclass(frozen=True)
class _FromScores:
    """A row's output, from its scores. It holds no model, so all share its compiled code."""

    output: Output
    later_wins: bool

    def __call__(self, _: None, scores: Array) -> Array:
        if self.output == "scores":
            return scores
        if self.output != "class":
            return normalize(scores) if self.output == "proba" else log_normalize(scores)
        top, classes = scores.max(), jnp.arange(len(scores))
        if self.later_wins:
            best = jnp.where(scores == top, classes, -1).max()
        else:
            best = jnp.where(scores == top, classes, len(scores)).min()
        return jnp.where(jnp.isfinite(top), best, -1)


@dataclass(frozen=True)
class _OfRow:
    """The prediction of any model, compiled for this number of columns."""

    model: Model
    n_classes: int
    output: Output
    finite: bool

    def __call__(self, block: Rows, params: Params) -> Array:
        xp, scores = namespace(block.X), self.scores(params, block.X)
        if self.finite:  # The factor keeps a sum of finite cells from overflowing.
            sums = dot(block.X, xp.full(block.X.shape[1], 2.0**-40))
            scores += xp.where(xp.isfinite(sums), 0, np.nan)[:, None]
        if self.output == "scores":
            return scores
        return per_row(_FromScores(self.output, False), None, scores, size=self.n_classes // 2)

    def scores(self, params: Params, X: Array) -> Array:
        return self.model.class_scores(params, X, self.n_classes)


class _OfPrepared(_OfRow):
    """That of a `Discriminant`, from its prepared parameters."""

    fuse = property(lambda self: self.model.discriminant.scores.fuse)

    def scores(self, params: Params, X: Array) -> Array:
        rule: Any = self.model.discriminant
        return (jax.vmap(rule.scores, (None, 0)) if is_jax(X) else rule.scores)(params, X)


class _InNumPy(_OfPrepared):
    """The same, with the marks of a `portable` function."""

    portable = True
    products = property(lambda self: self.model.discriminant.scores.products)


@jax.tree_util.register_static
@portable(products=True)
class _OfScore(_OfRow):
    """That of a linear score, of which only the function of z is compiled."""

    def __call__(self, block: Rows, params: Linear) -> Array:
        z = linear.score(params, block.X)
        return per_row(_of_score, (self, params.extra), z, size=self.n_classes // 2)


def _of_score(given: tuple[_OfScore, Params], z: Array) -> Array:
    """The model's output for a row whose only feature is z itself."""
    task, extra = given
    params = Linear(None, jnp.eye(z.size).reshape(z.size, *z.shape), extra)
    scores = jnp.where(jnp.isfinite(z).all(), task.scores(params, z.reshape(1, -1))[0], jnp.nan)
    return _FromScores(task.output, True)(None, scores)


def evaluate(model: Model, params: Params, rows: Rows, n_classes: int) -> dict[str, Array]:
    """The mean of log p(y | x), or of a criterion, and the error rate.

    If `rows.per_row` holds the true class probabilities, they also give the error beyond that of the
    best possible rule.
    """

    def totals(block: Rows) -> dict[str, Array]:
        X, truth = block.X, block.per_row
        chosen = best_class(model, model.class_scores(params, X, n_classes))
        if model.kind == "criterion":
            own = jax.vmap(model.log_likelihood, (None, 0, 0))(params, X, block.y)
        else:
            own = _at(model.log_proba(params, X, n_classes), block.y)
        columns = {"log_likelihood": own, "error": chosen != block.y, "weight": jnp.ones_like(own)}
        if truth is not None:
            columns["excess_error"] = truth.max(1) - _at(truth, chosen)
        # Parameters that are NaN predict nothing, which is not the same as predicting wrongly.
        columns["error"] = jnp.where(jnp.isnan(own) & (chosen < 0), jnp.nan, columns["error"])
        live = block.weight > 0
        return {k: block.weight @ jnp.where(live, v, 0.0) for k, v in columns.items()}

    sums = rows.reduce(totals)
    return {name: total / sums["weight"] for name, total in sums.items() if name != "weight"}


def _at(table: Array, index: Array) -> Array:
    return jnp.where(jnp.arange(table.shape[1])[None] == index[:, None], table, 0).sum(1)
