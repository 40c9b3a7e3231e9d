"""Gaussian discriminant analysis: y ~ Categorical(π), and x | y ~ N(μ_y, Σ) with one shared Σ."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from lincls_jax.aliases import Array, Scalar
from lincls_jax.models import constraints, gaussian
from lincls_jax.models.model import ClosedForm, Model
from lincls_jax.rows import Linear, Summable, dot
from lincls_jax.rows.moments import Moments, merge, moments


class Params(NamedTuple):
    priors: Any  # (classes,)
    means: Any  # (classes, features)
    cholesky: Any  # (features, features), lower: Σ = LLᵀ


def log_likelihood(params: Params, x: Array, y: Scalar) -> Scalar:
    """log p(x, y)."""
    return jnp.log(params.priors[y]) + gaussian.log_density(x, params.means[y], params.cholesky)


def posterior(params: Params, origin: Array) -> Linear:
    """The K scores, linear in x − origin, whose softmax is p(y | x). xᵀΣ⁻¹x cancels."""
    inverse = gaussian.whitener(params.cholesky)
    white = dot(inverse, (params.means - origin[None]).T)
    return Linear(jnp.log(params.priors) - (white**2).sum(0) / 2, dot(inverse.T, white))


def discriminant(params: Params, x: Array) -> Array:
    # Measuring from the middle of the data keeps large offsets out of the products.
    origin = dot(params.priors, params.means)
    scores = posterior(params, origin)
    return dot(x - origin, scores.coef) + scores.intercept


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
    return gaussian.summed_log_prior(params.priors, data.counts) + densities


model = Model(
    log_likelihood,
    init,
    constrain,
    kind="joint",
    discriminant=discriminant,
    closed_form=ClosedForm(statistics, merge, estimate, summed),
)
