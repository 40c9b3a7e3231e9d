"""Gaussian naive Bayes: given the class, each xⱼ is an independent N(μ_yj, σ²_yj)."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from lincls_jax.aliases import Array, Scalar
from lincls_jax.models import constraints, gaussian
from lincls_jax.models.model import ClosedForm, Model
from lincls_jax.models.primitives import ratio_or
from lincls_jax.rows import Summable
from lincls_jax.rows.moments import Moments, is_rounding, merge, moments


class Params(NamedTuple):
    priors: Any  # (classes,)
    means: Any  # (classes, features)
    variances: Any  # (classes, features). 0 marks a constant column, which is left out.


def log_likelihood(params: Params, x: Array, y: Scalar) -> Scalar:
    """log p(x, y)."""
    precision, log_normalizer = _terms(params.variances)
    distance = (precision[y] * (x - params.means[y]) ** 2).sum()
    return jnp.log(params.priors[y]) - distance / 2 - log_normalizer[y].sum()


def _terms(variances: Array) -> tuple[Array, Array]:
    """1/σ² and ½ log 2πσ², both 0 for a column that is left out."""
    used = variances > 0
    safe = jnp.where(used, variances, 1)
    return jnp.where(used, 1 / safe, 0), jnp.where(used, jnp.log(2 * jnp.pi * safe), 0) / 2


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
    counts, n = data.counts[:, None], data.counts.sum()
    scatter = jnp.where(shared_variance, data.scatter.sum(0, keepdims=True), data.scatter)
    divisor = jnp.where(shared_variance, n - ddof * (counts > 0).sum(), counts - ddof)
    variances = ratio_or(scatter, divisor, 0)
    floor = data.variance[None] / (jnp.where(shared_variance, n, counts) + 1)
    variances = jnp.where(is_rounding(variances, data.means), floor, variances)
    variances = jnp.where(is_rounding(data.variance, data.center)[None], 0, variances)
    return Params(data.counts / n, jnp.where(counts > 0, data.means, data.center[None]), variances)


def summed(params: Params, data: Moments) -> Scalar:
    precision, log_normalizer = _terms(params.variances)
    densities = -(precision * data.scatter).sum() / 2 - data.counts @ log_normalizer.sum(1)
    return gaussian.summed_log_prior(params.priors, data.counts) + densities


model = Model(
    log_likelihood,
    init,
    constrain,
    kind="joint",
    closed_form=ClosedForm(statistics, merge, estimate, summed),
)
