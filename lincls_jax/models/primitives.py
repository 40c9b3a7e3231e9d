"""Scalar functions whose values and derivatives stay accurate in the tails."""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from lincls_jax.aliases import Array, Scalar
from lincls_jax.backend.arrays import namespace


@jax.custom_jvp
def _complement(z: Scalar) -> Scalar:
    """1 − σ(z), from the same exp as `log_sigmoid`, which the compiler then computes once."""
    e = jnp.exp(-abs(z))
    return jnp.where(z > 0, e, 1) / (1 + e)


@_complement.defjvp
def _(primals: tuple[Scalar], tangents: tuple[Scalar]) -> tuple[Scalar, Scalar]:
    (z,), (tangent,) = primals, tangents
    return _complement(z), tangent * -(_complement(z) * _complement(-z))


@jax.custom_jvp
def log_sigmoid(z: Scalar) -> Scalar:
    """log 1/(1 + e⁻ᶻ). `jax.nn.log_sigmoid` loses its second derivative beyond |z| = 40."""
    return jnp.minimum(z, 0) - _log1p(jnp.exp(-abs(z)))


log_sigmoid.defjvps(lambda tangent, _, z: tangent * _complement(z))


def sigmoid(z: Scalar) -> Scalar:
    """1/(1 + e⁻ᶻ)."""
    return _complement(-z)


def log_normalize(scores: Array) -> Array:
    """scores − log Σ exp(scores). The winner's result keeps its digits, even if it is −1e-300."""
    if len(scores) == 2:
        both = log_sigmoid(jnp.array([-1, 1], scores.dtype) * (scores[1] - scores[0]))
        return jnp.where(jnp.isfinite(scores.max()), both, jnp.nan)
    is_top = jnp.arange(len(scores)) == jnp.argmax(scores)
    gaps = jnp.where(is_top, 0, scores - jnp.where(is_top, scores, 0).sum())
    normalized = gaps - jnp.log1p(jnp.where(is_top, 0, jnp.exp(gaps)).sum())
    return jnp.where(jnp.isfinite(scores.max()), normalized, jnp.nan)


def normalize(scores: Array) -> Array:
    """The softmax of the scores. NaN if none is finite."""
    if len(scores) > 2:
        return jnp.exp(log_normalize(scores))
    gap = jnp.where(jnp.isfinite(jnp.maximum(*scores)), scores[1] - scores[0], jnp.nan)
    return jnp.stack([sigmoid(-gap), sigmoid(gap)])


def sum_to_zero_basis(n: int) -> np.ndarray:
    """n × (n − 1) orthonormal columns, each summing to zero (Helmert's contrasts)."""
    k = np.arange(1, n)
    return (np.eye(n, n - 1, -1) * k - np.triu(np.ones((n, n - 1)))) / np.sqrt(k * (k + 1))


# artanh(s)/s = Σ tᵏ/(2k + 1) with t = s² ≤ 1/9. Chebyshev economisation halves the terms needed.
_SERIES = Polynomial(1 / (2 * np.arange(24) + 1)).convert(kind=Chebyshev, domain=[0, 1 / 9])
_ARTANH = _SERIES.truncate(11).convert(kind=Polynomial).coef[::-1].tolist()


def _log1p(e: Scalar) -> Scalar:
    """log(1 + e) for 0 ≤ e ≤ 1, as 2 artanh(e / (2 + e)). XLA vectorises this, but not `log1p`."""
    s = e / (2 + e)
    t = s * s
    # Even and odd powers apart, so that the processor works on two chains at once.
    even, odd = (reduce(lambda total, c: total * (t * t) + c, _ARTANH[i::2]) for i in (0, 1))
    return 2 * s * (even + t * odd)


def log_power(counts: Array, probabilities: Array) -> Scalar:
    """log Π pᶜ, with 0⁰ = 1. Two dot products, so that a block of rows is two matrix products."""
    xp, possible = namespace(counts, probabilities), probabilities > 0
    ruled_out = counts @ (~possible).astype(counts.dtype) > 0
    return xp.where(ruled_out, -xp.inf, counts @ xp.log(xp.where(possible, probabilities, 1)))


def ratio_or(part: Array, whole: Array, otherwise: Scalar) -> Array:
    """part / whole, or `otherwise` where the whole is 0."""
    xp = namespace(part, whole)
    return xp.where(whole > 0, part / xp.where(whole > 0, whole, 1), otherwise)
