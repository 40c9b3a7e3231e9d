"""Predictions, and how good they are."""

from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from lincls_jax.aliases import Array, Params
from lincls_jax.data.matrices import Matrix, is_sparse
from lincls_jax.models import Model
from lincls_jax.models.primitives import log_normalize, normalize
from lincls_jax.rows import Rows
from lincls_jax.rows.placement import place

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
    if is_sparse(X):  # One product is not worth converting the rows for.
        coef = params.coef.reshape(X.shape[1], -1)
        X, params = (
            X @ coef,
            params._replace(coef=np.eye(coef.shape[1]).reshape(-1, *params.coef.shape[1:])),
        )
    return place(X).map(_Predict(model, n_classes, output, finite), params)


def best_class(model: Model, scores: Array) -> Array:
    """A linear score of 0 predicts the later class, as in the notes. Other ties go to the earlier."""
    top, classes = scores.max(axis=1, keepdims=True), jnp.arange(scores.shape[1])[None]
    if model.is_linear:
        best = jnp.where(scores == top, classes, -1).max(1)
    else:
        best = jnp.where(scores == top, classes, scores.shape[1]).min(1)
    return jnp.where(jnp.isfinite(top[:, 0]), best, -1)


@dataclass(frozen=True)
class _Predict:
    model: Model
    n_classes: int
    output: Output
    finite: bool

    def __call__(self, block: Rows, params: Params) -> Array:
        X = block.X
        scores = self.model.class_scores(params, X, self.n_classes)
        if self.finite:
            sums = X @ jnp.full(X.shape[1], 2.0**-40)
            scores = jnp.where(jnp.isfinite(sums)[:, None], scores, jnp.nan)
        if self.output in ("scores", "class"):
            return scores if self.output == "scores" else best_class(self.model, scores)
        return jax.vmap(normalize if self.output == "proba" else log_normalize)(scores)


def evaluate(
    model: Model, params: Params, rows: Rows, n_classes: int, posterior: bool = False
) -> dict[str, Array]:
    """The mean of log p(y | x), or of a criterion, and the error rate.

    With `posterior`, each row's X is followed by its true class probabilities, which also give the
    error beyond that of the best possible rule.
    """

    def totals(block: Rows) -> dict[str, Array]:
        X, truth = jnp.split(block.X, [block.X.shape[1] - n_classes * posterior], axis=1)
        chosen = best_class(model, model.class_scores(params, X, n_classes))
        if model.kind == "criterion":
            own = jax.vmap(model.log_likelihood, (None, 0, 0))(params, X, block.y)
        else:
            own = _at(model.log_proba(params, X, n_classes), block.y)
        columns = {"log_likelihood": own, "error": chosen != block.y, "weight": jnp.ones_like(own)}
        if posterior:
            columns["excess_error"] = truth.max(1) - _at(truth, chosen)
        # Parameters that are NaN predict nothing, which is not the same as predicting wrongly.
        columns["error"] = jnp.where(jnp.isnan(own) & (chosen < 0), jnp.nan, columns["error"])
        live = block.weight > 0
        return {k: block.weight @ jnp.where(live, v, 0.0) for k, v in columns.items()}

    sums = rows.reduce(totals)
    return {name: total / sums["weight"] for name, total in sums.items() if name != "weight"}


def _at(table: Array, index: Array) -> Array:
    return jnp.where(jnp.arange(table.shape[1])[None] == index[:, None], table, 0).sum(1)
