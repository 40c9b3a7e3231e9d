"""Quadratic discriminant analysis: y ~ Categorical(π), and x | y ~ N(μ_y, Σ_y)."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from lincls_jax.aliases import Array, Scalar
from lincls_jax.backend.arrays import dot, each_class, namespace, one_by_one
from lincls_jax.models import constraints, gaussian, gda
from lincls_jax.models.model import Discriminant, Model
from lincls_jax.models.primitives import log_power
from lincls_jax.rows.block import Summable, portable
from lincls_jax.rows.moments import Moments, moments


class Params(NamedTuple):
    priors: Any  # (classes,)
    means: Any  # (classes, features)
    cholesky: Any  # (classes, features, features), lower: Σₖ = LₖLₖᵀ


def whitened(params: Params) -> tuple[Array, Array, Array]:
    """Each class's μ, L⁻¹, and log π − ½ log det 2πΣ."""
    constants = namespace(params).log(params.priors) - gaussian.log_normalizer(params.cholesky)
    return params.means, one_by_one(gaussian.whitener, params.cholesky), constants


@portable(fuse=True)
def scores(classes: tuple[Array, Array, Array], x: Array) -> Array:
    def distance(x: Array, mean: Array, whitener: Array) -> Array:
        return (dot(x - mean, whitener.T) ** 2).sum(-1)

    means, whiteners, constants = classes
    return constants - each_class(distance, x, means, whiteners) / 2


def log_likelihood(params: Params, x: Array, y: Scalar) -> Scalar:
    """log p(x, y)."""
    # Choosing the class last inverts each factor once for a block, instead of once for each row.
    return scores(whitened(params), x)[y]


def init(n_features: int, n_classes: int) -> Params:
    priors, means, cholesky = gda.init(n_features, n_classes)
    return Params(priors, means, np.tile(cholesky, (n_classes, 1)))


def constrain(free: Params) -> Params:
    cholesky = jax.vmap(constraints.cholesky)(free.cholesky)
    return Params(constraints.simplex(free.priors), free.means, cholesky)


def statistics(rows: Summable, n_classes: int) -> Moments:
    return moments(rows, n_classes, "root")


def estimate(
    data: Moments, ddof: Scalar = 0, shrinkage: Scalar = 0.0, kept: Array | None = None
) -> Params:
    """π̂ₖ = nₖ/n, μ̂ₖ is the class mean, and Σ̂ₖ is its scatter over nₖ − ddof."""
    factor = partial(gaussian.covariance_factor, variance=data.variance, kept=kept)
    shrinkage = namespace(data, shrinkage).broadcast_to(shrinkage, data.counts.shape)
    cholesky = one_by_one(factor, data.scatter, data.counts - ddof, shrinkage)
    return Params(data.counts / data.counts.sum(), data.means, cholesky)


def summed(params: Params, data: Moments) -> Scalar:
    densities = one_by_one(gaussian.summed_log_density, params.cholesky, data.scatter, data.counts)
    return log_power(data.counts, params.priors) + densities.sum()


model = Model(
    log_likelihood,
    init,
    constrain,
    kind="joint",
    discriminant=Discriminant(scores, whitened),
    closed_form=gaussian.closed_form(statistics, estimate, summed),
)
