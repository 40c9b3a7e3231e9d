"""Predictions, and how good they are."""

from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from lincls_jax.aliases import Array, Params
from lincls_jax.data.matrices import Matrix
from lincls_jax.models import Model
from lincls_jax.models.primitives import log_normalize, normalize
from lincls_jax.rows import Linear, Rows, linear
from lincls_jax.rows.block import portable
from lincls_jax.rows.per_row import per_row
from lincls_jax.rows.sources import place

Output = Literal["scores", "log_proba", "proba", "class"]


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
    one with a cell that is not finite, which saves the caller a pass over X. Only a linear score takes
    a sparse X.
    """
    task = (_OfScore if model.is_linear else _OfRow)(model, n_classes, output, finite)
    return place(X).map(task, params, width=4 * n_classes)


def best_class(model: Model, scores: Array) -> Array:
    """A linear score of 0 predicts the later class, as in the notes. Other ties go to the earlier."""
    top, classes = scores.max(axis=1, keepdims=True), jnp.arange(scores.shape[1])[None]
    if model.is_linear:
        best = jnp.where(scores == top, classes, -1).max(1)
    else:
        best = jnp.where(scores == top, classes, scores.shape[1]).min(1)
    return jnp.where(jnp.isfinite(top[:, 0]), best, -1)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _OfRow:
    """The prediction of any model, compiled for this number of columns."""

    model: Model
    n_classes: int
    output: Output
    finite: bool

    def __call__(self, block: Rows, params: Params) -> Array:
        scores = self.model.class_scores(params, block.X, self.n_classes)
        if self.finite:
            sums = block.X @ jnp.full(block.X.shape[1], 2.0**-40)
            scores = jnp.where(jnp.isfinite(sums)[:, None], scores, jnp.nan)
        return jax.vmap(self.from_scores)(scores)

    def from_scores(self, scores: Array) -> Array:
        if self.output == "class":
            return best_class(self.model, scores[None])[0]
        return {"scores": jnp.asarray, "proba": normalize, "log_proba": log_normalize}[self.output](
            scores
        )  # type: ignore[operator]


@jax.tree_util.register_static
@portable(products=True)
class _OfScore(_OfRow):
    """That of a linear score, of which only the function of z is compiled."""

    def __call__(self, block: Rows, params: Linear) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            z = linear.score(params, block.X)
        found = per_row(_of_score, (self, params.extra), z, size=self.n_classes // 2)
        return found if self.output != "class" else found.astype(int)


def _of_score(given: tuple[_OfScore, Params], z: Array) -> Array:
    """The model's scores for a row whose only feature is z itself."""
    task, extra = given
    params = Linear(None, jnp.eye(z.size).reshape(z.size, *z.shape), extra)
    scores = task.model.class_scores(params, z.reshape(1, -1), task.n_classes)[0]
    return task.from_scores(jnp.where(jnp.isfinite(z).all(), scores, jnp.nan))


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
