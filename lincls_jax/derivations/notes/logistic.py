"""The sigmoid, the logistic likelihood and its derivatives, as the notes write them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lincls_jax.derivations.checker import check
from lincls_jax.derivations.notes import truth
from lincls_jax.derivations.notes.claims import (
    Claim,
    Outcome,
    Test,
    differentiates,
    every,
    gap,
    same,
    same_number,
)
from lincls_jax.derivations.notes.samples import Sample

# A formula in the design matrix X, the labels y and the probabilities h = g(Xθ).
Formula = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def g(z: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-z))


def logit(p: np.ndarray) -> np.ndarray:
    return np.log(p / (1 - p))


def pmf(s: Sample) -> np.ndarray:
    h = g(s.z)
    return h**s.y * (1 - h) ** (1 - s.y)


def cross_terms(y: np.ndarray, h: np.ndarray) -> np.ndarray:
    return y * np.log(h) + (1 - y) * np.log(1 - h)


def score(X: np.ndarray, y: np.ndarray, h: np.ndarray) -> np.ndarray:
    return X.T @ (y - h)


def curvature(X: np.ndarray, h: np.ndarray) -> np.ndarray:
    return -X.T @ np.diag(h * (1 - h)) @ X


def is_log_likelihood(formula: Formula, sign: int = 1) -> Test:
    def test(s: Sample) -> Outcome:
        claimed = float(formula(s.X, s.y, g(s.z)))
        return same_number(claimed, sign * truth.log_likelihood(s), "It gives")

    return test


def is_gradient(formula: Formula, sign: int = 1, mean: bool = False) -> Test:
    """Whether the formula is the gradient of ±ℓ, or of its mean over the rows."""

    def test(s: Sample) -> Outcome:
        f = truth.summed(s, sign / len(s.y) if mean else sign)
        return differentiates(f, s.theta, lambda theta: formula(s.X, s.y, g(s.X @ theta)))

    return test


def is_pmf(s: Sample) -> Outcome:
    return same(pmf(s), truth.probability(s.z, s.y))


def is_sigmoid(s: Sample) -> Outcome:
    return same(g(s.z), truth.probability(s.z))


def sigmoid_slope(z: np.ndarray) -> np.ndarray:
    """dh/dz, from the library's log p(y = 1 | z) and its autodiff slope."""
    log_h, slope = truth.of_scores(z, 1)[:2]
    return np.exp(log_h) * slope


def is_dh(formula: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Test:
    return lambda s: same(formula(g(s.z)[:, None], s.X), sigmoid_slope(s.z)[:, None] * s.X)


def chain(sign: int, X: np.ndarray, y: np.ndarray, h: np.ndarray) -> np.ndarray:
    return X.T @ ((-y / h + sign * (1 - y) / (1 - h)) * h * (1 - h))


def is_hessian(s: Sample) -> Outcome:
    f = truth.summed(s)
    formula = lambda theta: curvature(s.X, g(s.X @ theta))  # noqa: E731
    holds = check(f, s.theta, hessian=formula).ok
    return Outcome(holds, gap(formula(s.theta), truth.hessian(f, s.theta)))


def is_likelihood(s: Sample) -> Outcome:
    return same(np.prod(pmf(s)), np.exp(truth.log_likelihood(s)))


is_summed_log = is_log_likelihood(lambda X, y, h: cross_terms(y, h).sum())

SIGMOID = [
    Claim("A-sigmoid", "p₁ = σ(wᵀx), with σ(z) = 1/(1 + e⁻ᶻ)", is_sigmoid),
    Claim(
        "A-p0",
        "p₀ = e⁻ᶻ/(1 + e⁻ᶻ) = 1 − p₁",
        lambda s: every(
            same(np.exp(-s.z) / (1 + np.exp(-s.z)), truth.probability(s.z, 0)),
            same(1 - g(s.z), truth.probability(s.z, 0)),
        ),
    ),
    Claim(
        "A-link",
        "the link f⁻¹ takes {0, 1} or [0, 1] back to wᵀx + b",
        lambda s: same(logit(np.round(truth.probability(s.z))), s.z),
        lambda s: same(logit(truth.probability(s.z)), s.z),
        condition="only on (0, 1), where it is the logit",
    ),
    Claim(
        "B-sigmoid",
        "g(z) = 1/(1 + e⁻ᶻ) = eᶻ/(1 + eᶻ)",
        lambda s: every(
            is_sigmoid(s), same(np.exp(s.z) / (1 + np.exp(s.z)), truth.probability(s.z))
        ),
    ),
    Claim(
        "B-threshold",
        "h ≥ ½ ⇔ θᵀx ≥ 0",
        lambda s: same(truth.probability(s.z) >= 0.5, 1.0 * (s.z >= 0)),
    ),
    Claim(
        "B-dsigmoid",
        "g′ = g(1 − g)",
        lambda s: same(g(s.z) * (1 - g(s.z)), sigmoid_slope(s.z)),
    ),
]

LIKELIHOOD = [
    Claim("A-pmf", "p(y|x) = p₁ʸ p₀¹⁻ʸ", is_pmf),
    Claim("A-loglik", "log ∏ P(yᵢ|xᵢ) = Σ [yᵢ log p₁ + (1 − yᵢ) log p₀]", is_summed_log),
    Claim(
        "A-index",
        "Σᵢ [yᵢ log φ(x; w) + (1 − yᵢ) log(1 − φ(x; w))], with one x for all rows",
        is_log_likelihood(lambda X, y, h: cross_terms(y, h[0]).sum()),
        is_summed_log,
        correction="xᵢ in place of x",
    ),
    Claim(
        "A-odds",
        "ℓ = Σ [y log(h/(1 − h)) + log(1 − h)]",
        is_log_likelihood(lambda X, y, h: np.sum(y * logit(h) + np.log(1 - h))),
    ),
    Claim(
        "A-softplus",
        "ℓ = Σ [y z − log(1 + eᶻ)]",
        lambda s: same(np.sum(s.y * s.z - np.log(1 + np.exp(s.z))), truth.log_likelihood(s)),
    ),
    Claim(
        "A-xent",
        "maximising ℓ ⇔ minimising the cross-entropy",
        lambda s: same(-cross_terms(s.y, g(s.z)).mean(), truth.cost(s)),
    ),
    Claim(
        "B-pmf",
        "p(y = 1|x) = hʸ(1 − h)¹⁻ʸ",
        lambda s: same(pmf(s), truth.probability(s.z, 1)),
        is_pmf,
        correction="p(y|x) = hʸ(1 − h)¹⁻ʸ",
    ),
    Claim("B-lik", "L = ∏ hʸ(1 − h)¹⁻ʸ", is_likelihood),
    Claim(
        "B-nll",
        "l = −Σ y log h + (1 − y) log(1 − h)",
        is_log_likelihood(lambda X, y, h: np.sum(-y * np.log(h) + (1 - y) * np.log(1 - h)), -1),
        is_log_likelihood(lambda X, y, h: -cross_terms(y, h).sum(), -1),
        correction="l = −Σ [y log h + (1 − y) log(1 − h)]",
    ),
    Claim(
        "C-model", "h = g(θᵀx); p(y|x) = hʸ(1 − h)¹⁻ʸ", lambda s: every(is_sigmoid(s), is_pmf(s))
    ),
    Claim(
        "C-loglik",
        "L = ∏ p; ℓ = Σ [y log h + (1 − y) log(1 − h)]",
        lambda s: every(is_likelihood(s), is_summed_log(s)),
    ),
]

DERIVATIVES = [
    Claim(
        "A-grad-sign",
        "∂L/∂w = −Σ (yᵢ − hᵢ) xᵢ",
        is_gradient(lambda X, y, h: -score(X, y, h)),
        is_gradient(lambda X, y, h: -score(X, y, h), -1),
        condition="if L is −ℓ, not the +ℓ that it is later",
    ),
    Claim(
        "B-minusplus",
        "∂l/∂θⱼ = Σ (−y/h −+ (1 − y)/(1 − h)) h(1 − h) xⱼ, read as minus",
        is_gradient(partial(chain, -1), -1),
        is_gradient(partial(chain, +1), -1),
        correction="Σ (−y/h + (1 − y)/(1 − h)) h(1 − h) xⱼ",
    ),
    Claim(
        "B-grad",
        "∂l/∂θⱼ = Σ (−y(1 − h) + (1 − y)h) xⱼ = −Σ (y − h) xⱼ",
        lambda s: every(
            is_gradient(lambda X, y, h: X.T @ (-y * (1 - h) + (1 - y) * h), -1)(s),
            is_gradient(lambda X, y, h: -score(X, y, h), -1)(s),
        ),
    ),
    Claim(
        "C-fraction",
        "∂ℓ/∂θⱼ = Σ (y − h)/(h(1 − h)) · ∂h/∂θⱼ",
        is_gradient(lambda X, y, h: ((y - h) / (h * (1 - h))) @ ((h * (1 - h))[:, None] * X)),
    ),
    Claim(
        "C-dh",
        "∂h/∂θⱼ = h(1 − h xⱼ, with the bracket closed at the end",
        is_dh(lambda h, X: h * (1 - h * X)),
        is_dh(lambda h, X: h * (1 - h) * X),
        correction="∂h/∂θⱼ = h(1 − h) xⱼ",
    ),
    Claim("C-grad", "∂ℓ/∂θⱼ = Σ (y − h) xⱼ", is_gradient(score)),
    Claim("X-hessian", "H = −Xᵀ diag(h(1 − h)) X", is_hessian),
]
