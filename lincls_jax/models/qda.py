"""Quadratic discriminant analysis: y ~ Categorical(π), and x | y ~ N(μ_y, Σ_y)."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lincls_jax.aliases import Array, Scalar
from lincls_jax.backend.arrays import dot, one_by_one
from lincls_jax.models import constraints, gaussian, gda
from lincls_jax.models.model import ClosedForm, Model
from lincls_jax.rows import Summable
from lincls_jax.rows.moments import Moments, merge, moments


class Params(NamedTuple):
    priors: Any  # (classes,)
    means: Any  # (classes, features)
    cholesky: Any  # (classes, features, features), lower: Σₖ = LₖLₖᵀ


class Whitened(NamedTuple):
    """The parameters with each factor inverted, which is what scoring a row needs."""

    means: Any
    whiteners: Any
    constants: Any  # log πₖ − ½ log det 2πΣₖ


def whitened(params: Params) -> Whitened:
    constants = jnp.log(params.priors) - jax.vmap(gaussian.log_normalizer)(params.cholesky)
    return Whitened(params.means, one_by_one(gaussian.whitener, params.cholesky), constants)


def scores(classes: Whitened, x: Array) -> Array:
    white = jax.vmap(dot)(classes.whiteners, x[None] - classes.means)
    return classes.constants - (white**2).sum(1) / 2


def discriminant(params: Params, x: Array) -> Array:
    return scores(whitened(params), x)


def log_likelihood(params: Params, x: Array, y: Scalar) -> Scalar:
    """log p(x, y)."""
    # Choosing the class last inverts each factor once for a block, instead of once for each row.
    return discriminant(params, x)[y]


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
    shrinkage = jnp.broadcast_to(shrinkage, data.counts.shape)
    cholesky = one_by_one(factor, data.scatter, data.counts - ddof, shrinkage)
    return Params(data.counts / data.counts.sum(), data.means, cholesky)


def summed(params: Params, data: Moments) -> Scalar:
    densities = one_by_one(gaussian.summed_log_density, params.cholesky, data.scatter, data.counts)
    seen = jnp.where(data.counts > 0, densities, 0).sum()
    return gaussian.summed_log_prior(params.priors, data.counts) + seen


model = Model(
    log_likelihood,
    init,
    constrain,
    kind="joint",
    discriminant=discriminant,
    closed_form=ClosedForm(statistics, merge, estimate, summed),
)
