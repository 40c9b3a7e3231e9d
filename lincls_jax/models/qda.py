"""Quadratic discriminant analysis: y ~ Categorical(π), and x | y ~ N(μ_y, Σ_y)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lincls_jax.aliases import Array, Scalar
from lincls_jax.models import constraints, gaussian, gda
from lincls_jax.models.model import ClosedForm, Model
from lincls_jax.rows import Summable
from lincls_jax.rows.moments import Moments, merge, moments


class Params(NamedTuple):
    priors: Any  # (classes,)
    means: Any  # (classes, features)
    cholesky: Any  # (classes, features, features), lower: Σₖ = LₖLₖᵀ


def discriminant(params: Params, x: Array) -> Array:
    densities = jax.vmap(gaussian.log_density, (None, 0, 0))(x, params.means, params.cholesky)
    return jnp.log(params.priors) + densities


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
    factors = jax.vmap(gaussian.covariance_factor, (0, 0, 0, None, None))
    shrinkage = jnp.broadcast_to(shrinkage, data.counts.shape)
    cholesky = factors(data.scatter, data.counts - ddof, shrinkage, data.variance, kept)
    return Params(data.counts / data.counts.sum(), data.means, cholesky)


def summed(params: Params, data: Moments) -> Scalar:
    densities = jax.vmap(gaussian.summed_log_density)(params.cholesky, data.scatter, data.counts)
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
