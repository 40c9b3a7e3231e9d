"""Gaussian naive Bayes: given the class, each xⱼ is an independent N(μ_yj, σ²_yj)."""

from typing import Any, NamedTuple

import numpy as np

from lincls_jax.aliases import Array, Scalar
from lincls_jax.backend.arrays import dot, each_class, namespace
from lincls_jax.models import constraints, gaussian
from lincls_jax.models.model import Discriminant, Model
from lincls_jax.models.primitives import log_power, ratio_or
from lincls_jax.rows.block import Summable, portable
from lincls_jax.rows.moments import Moments, is_rounding, moments


class Params(NamedTuple):
    priors: Any  # (classes,)
    means: Any  # (classes, features)
    variances: Any  # (classes, features). 0 marks a constant column, which is left out.


def log_likelihood(params: Params, x: Array, y: Scalar) -> Scalar:
    """log p(x, y)."""
    means, precision, constants = prepare(params)
    return constants[y] - distance(x, means[y], precision[y]) / 2


def terms(variances: Array) -> tuple[Array, Array]:
    """1/σ² and ½ log 2πσ², both 0 for a column that is left out."""
    xp, used = namespace(variances), variances > 0
    safe = xp.where(used, variances, 1)
    return xp.where(used, 1 / safe, 0), xp.where(used, xp.log(2 * np.pi * safe), 0) / 2


def prepare(params: Params) -> tuple[Array, Array, Array]:
    """Each class's μ, 1/σ², and log π − Σ ½ log 2πσ²."""
    precision, log_normalizer = terms(params.variances)
    return params.means, precision, namespace(params).log(params.priors) - log_normalizer.sum(1)


@portable(fuse=True)
def scores(classes: tuple[Array, Array, Array], x: Array) -> Array:
    means, precision, constants = classes
    return constants - each_class(distance, x, means, precision) / 2


def distance(x: Array, mean: Array, precision: Array) -> Array:
    return dot((x - mean) ** 2, precision)


def init(n_features: int, n_classes: int) -> Params:
    table = np.zeros((n_classes, n_features))
    return Params(np.zeros(n_classes - 1), table, table)


def constrain(free: Params) -> Params:
    return Params(
        constraints.simplex(free.priors), free.means, constraints.positive(free.variances)
    )


def statistics(rows: Summable, n_classes: int) -> Moments:
    return moments(rows, n_classes, "diagonal")


def estimate(data: Moments, ddof: Scalar = 0, shared_variance: Scalar = False) -> Params:
    """Class frequencies, means and variances.

    A variance of zero would rule out every other value. It becomes the column's overall variance
    over nₖ + 1, as if the class had one more row, a typical distance away.
    """
    xp, counts = namespace(data, ddof, shared_variance), data.counts[..., None]
    n, present = counts.sum(-2, keepdims=True), (counts > 0).sum(-2, keepdims=True)
    center, overall = data.center[..., None, :], data.variance[..., None, :]
    scatter = xp.where(shared_variance, data.scatter.sum(-2, keepdims=True), data.scatter)
    variances = ratio_or(scatter, xp.where(shared_variance, n - ddof * present, counts - ddof), 0)
    floor = overall / (xp.where(shared_variance, n, counts) + 1)
    variances = xp.where(is_rounding(variances, data.means), floor, variances)
    variances = xp.where(is_rounding(overall, center), 0, variances)
    return Params((counts / n)[..., 0], xp.where(counts > 0, data.means, center), variances)


def summed(params: Params, data: Moments) -> Scalar:
    return log_power(data.counts, params.priors) + summed_densities(params.variances, data)


def summed_densities(variances: Array, data: Moments) -> Scalar:
    precision, log_normalizer = terms(variances)
    return -(precision * data.scatter / 2 + data.counts[..., None] * log_normalizer).sum()


model = Model(
    log_likelihood,
    init,
    constrain,
    kind="joint",
    discriminant=Discriminant(scores, prepare),
    closed_form=gaussian.closed_form(statistics, estimate, summed),
)
