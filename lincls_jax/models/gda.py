"""Gaussian discriminant analysis: y ~ Categorical(π), and x | y ~ N(μ_y, Σ) with one shared Σ."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from lincls_jax.aliases import Array, Scalar
from lincls_jax.backend.arrays import dot, namespace
from lincls_jax.models import constraints, gaussian
from lincls_jax.models.model import Discriminant, Model
from lincls_jax.models.primitives import log_power
from lincls_jax.rows import Linear, Summable
from lincls_jax.rows.moments import Moments, moments


class Params(NamedTuple):
    priors: Any  # (classes,)
    means: Any  # (classes, features)
    cholesky: Any  # (features, features), lower: Σ = LLᵀ


def log_likelihood(params: Params, x: Array, y: Scalar) -> Scalar:
    """log p(x, y)."""
    return jnp.log(params.priors[y]) + gaussian.log_density(x, params.means[y], params.cholesky)


def posterior(params: Params, origin: Array) -> Linear:
    """The K scores, linear in x − origin, whose softmax is p(y | x). xᵀΣ⁻¹x cancels."""
    xp, inverse = namespace(params), gaussian.whitener(params.cholesky)
    white = dot(inverse, (params.means - origin[None]).T)
    return Linear(xp.log(params.priors) - (white**2).sum(0) / 2, dot(inverse.T, white))


def linear_rule(params: Params) -> gaussian.LinearRule:
    origin = dot(params.priors, params.means)
    scores = posterior(params, origin)
    return origin, scores.intercept, scores.coef.T


def init(n_features: int, n_classes: int) -> Params:
    triangle = n_features * (n_features + 1) // 2
    return Params(np.zeros(n_classes - 1), np.zeros((n_classes, n_features)), np.zeros(triangle))


def constrain(free: Params) -> Params:
    return Params(constraints.simplex(free.priors), free.means, constraints.cholesky(free.cholesky))


def statistics(rows: Summable, n_classes: int) -> Moments:
    return moments(rows, n_classes, "root", pooled=True)


def estimate(
    data: Moments, ddof: Scalar = 0, shrinkage: Scalar = 0.0, kept: Array | None = None
) -> Params:
    """π̂ₖ = nₖ/n, μ̂ₖ is the class mean, and Σ̂ = Σₖ nₖSₖ / (n − ddof·K)."""
    n = data.counts.sum()
    divisor = n - ddof * (data.counts > 0).sum()
    cholesky = gaussian.covariance_factor(data.scatter[0], divisor, shrinkage, data.variance, kept)
    return Params(data.counts / n, data.means, cholesky)


def summed(params: Params, data: Moments) -> Scalar:
    densities = gaussian.summed_log_density(params.cholesky, data.scatter[0], data.counts.sum())
    return log_power(data.counts, params.priors) + densities


model = Model(
    log_likelihood,
    init,
    constrain,
    kind="joint",
    discriminant=Discriminant(gaussian.linear_scores, linear_rule),
    closed_form=gaussian.closed_form(statistics, estimate, summed),
)
