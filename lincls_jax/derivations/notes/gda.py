"""Gaussian discriminant analysis, from notes A."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import det, inv

from lincls_jax.derivations.checker import check
from lincls_jax.derivations.notes import truth
from lincls_jax.derivations.notes.claims import (
    Claim,
    Outcome,
    Test,
    every,
    gap,
    numbers,
    same,
    same_number,
)
from lincls_jax.derivations.notes.logistic import g, logit
from lincls_jax.derivations.notes.samples import Sample

Params = dict[str, Any]


def normal(x: np.ndarray, mu: np.ndarray, Sigma: np.ndarray) -> np.ndarray:
    exponent = -np.sum((x - mu) @ inv(Sigma) * (x - mu), axis=1) / 2
    return np.exp(exponent) / ((2 * np.pi) ** (len(mu) / 2) * np.sqrt(det(Sigma)))


def class_conditional(s: Sample) -> np.ndarray:
    one, two = (normal(s.x, s.gda[mu], s.gda["Sigma"]) for mu in ("mu1", "mu2"))
    return one**s.y * two ** (1 - s.y)


def log_prior_as_written(y: np.ndarray, phi: float) -> float:
    return np.log(phi**y * phi ** (1 - y)).sum()


def log_prior(y: np.ndarray, phi: float) -> float:
    return np.log(phi**y * (1 - phi) ** (1 - y)).sum()


def spread(x: np.ndarray, mu: np.ndarray) -> np.ndarray:
    """S = (1/N) Σ (xᵢ − μ)(xᵢ − μ)ᵀ."""
    return (x - mu).T @ (x - mu) / len(x)


def scatter(s: Sample, p: Params) -> np.ndarray:
    """N₁S₁ + N₂S₂."""
    one, two = s.x[s.y == 1], s.x[s.y == 0]
    return len(one) * spread(one, p["mu1"]) + len(two) * spread(two, p["mu2"])


def mu1_hat(s: Sample) -> np.ndarray:
    return s.y @ s.x / s.y.sum()


def mu2_hat(s: Sample) -> np.ndarray:
    return (1 - s.y) @ s.x / (1 - s.y).sum()


def sigma_hat(s: Sample) -> np.ndarray:
    return scatter(s, {"mu1": mu1_hat(s), "mu2": mu2_hat(s)}) / len(s.y)


def own_class(s: Sample, columns: np.ndarray) -> np.ndarray:
    return columns[np.arange(len(s.y)), s.y]


def log_densities(s: Sample) -> np.ndarray:
    return own_class(s, truth.gda_log_densities(s, s.gda))


def is_prior(prior: Callable[[np.ndarray, float], float], s: Sample) -> Outcome:
    true = np.sum(own_class(s, truth.gda_log_joint(s, s.gda)) - log_densities(s))
    return same_number(prior(s.y, s.gda["phi"]), true, "The prior term is")


def is_joint(prior: Callable[[np.ndarray, float], float], s: Sample) -> Outcome:
    claimed = np.log(class_conditional(s)).sum() + prior(s.y, s.gda["phi"])
    return same(claimed, truth.value(truth.gda_summed(s), s.gda))


def expands(s: Sample) -> Outcome:
    mu, P = s.gda["mu1"], inv(s.gda["Sigma"])
    expanded = np.sum(s.x @ P * s.x, axis=1) - 2 * mu @ P @ s.x.T + mu @ P @ mu
    normalizer = np.log(det(2 * np.pi * s.gda["Sigma"]))
    return same(expanded, -2 * truth.gda_log_densities(s, s.gda)[:, 1] - normalizer)


def is_trace_form(s: Sample) -> Outcome:
    (N, p), Sigma = s.x.shape, s.gda["Sigma"]
    start = -N * p / 2 * np.log(2 * np.pi) - N / 2 * np.log(det(Sigma))
    one = start - N / 2 * np.trace(spread(s.x, s.gda["mu1"]) @ inv(Sigma))
    both = start - np.trace(scatter(s, s.gda) @ inv(Sigma)) / 2
    all_in_one = truth.gda_log_densities(s, s.gda)[:, 1].sum()
    return every(same(one, all_in_one), same(both, log_densities(s).sum()))


def is_covariance(mu: np.ndarray, s: Sample) -> Outcome:
    """For the rows with y = 1."""
    return same(spread(s.x[s.y == 1], mu), np.cov(s.x[s.y == 1].T, ddof=0))


def is_derivative(leaf: str, formula: Callable[[Sample, Params], Any]) -> Test:
    """Autodiff supplies the other leaves, so that each derivative stands or falls alone."""

    def test(s: Sample) -> Outcome:
        f = truth.gda_summed(s)
        grad = lambda p: truth.gradient(f, p) | {leaf: formula(s, p)}  # noqa: E731
        holds = check(f, s.gda, grad, symmetric="Sigma").ok
        return Outcome(holds, gap(formula(s, s.gda), truth.gradient(f, s.gda)[leaf]))

    return test


def is_estimator(leaf: str, formula: Callable[[Sample], Any]) -> Test:
    """The library's closed form supplies the other leaves."""

    def test(s: Sample) -> Outcome:
        f, best, claimed = truth.gda_summed(s), truth.gda_fit(s), formula(s)
        estimate = best | {leaf: claimed}
        outcome = Outcome(
            check(f, best, estimate=estimate, symmetric="Sigma").ok, gap(claimed, best[leaf])
        )
        remark = (
            f"It gives {numbers(np.ravel(claimed))}, not {numbers(np.ravel(best[leaf]))}, and L "
            f"falls from {truth.value(f, best):.4g} to {truth.value(f, estimate):.4g}."
        )
        return outcome.or_else(remark)

    return test


def d_sigma_as_written(s: Sample, p: Params) -> np.ndarray:
    P = inv(p["Sigma"])
    return -(len(s.y) * P - scatter(s, p).T @ P @ P) / 2


def d_sigma(s: Sample, p: Params) -> np.ndarray:
    P = inv(p["Sigma"])
    return -(len(s.y) * P - P @ scatter(s, p) @ P) / 2


def linear_score(s: Sample, p: Params) -> np.ndarray:
    w = inv(p["Sigma"]) @ (p["mu1"] - p["mu2"])
    return s.x @ w - w @ (p["mu1"] + p["mu2"]) / 2 + logit(p["phi"])


def posterior_is_logistic(s: Sample) -> Outcome:
    joint = np.exp(truth.gda_log_joint(s, s.gda))
    return same(g(linear_score(s, s.gda)), joint[:, 1] / joint.sum(axis=1))


def is_fitted_boundary(s: Sample) -> Outcome:
    fitted = {"phi": s.y.mean(), "mu1": mu1_hat(s), "mu2": mu2_hat(s), "Sigma": sigma_hat(s)}
    return same(linear_score(s, fitted), np.diff(truth.gda_log_joint(s, truth.gda_fit(s)))[:, 0])


GDA = [
    Claim(
        "A-bernoulli",
        "P(y) = φʸ φ¹⁻ʸ",
        partial(is_prior, log_prior_as_written),
        partial(is_prior, log_prior),
        correction="P(y) = φʸ (1 − φ)¹⁻ʸ",
    ),
    Claim(
        "A-classcond",
        "P(x|y) = N(μ₁, Σ)ʸ N(μ₂, Σ)¹⁻ʸ",
        lambda s: same(class_conditional(s), np.exp(log_densities(s))),
    ),
    Claim(
        "A-joint",
        "L = Σ log P(xᵢ, yᵢ) = (1) + (2) + (3)",
        partial(is_joint, log_prior_as_written),
        partial(is_joint, log_prior),
        condition="once A-bernoulli is corrected",
    ),
    Claim(
        "A-dphi",
        "∂L/∂φ = Σ [yᵢ/φ − (1 − yᵢ)/(1 − φ)]",
        is_derivative("phi", lambda s, p: np.sum(s.y / p["phi"] - (1 - s.y) / (1 - p["phi"]))),
    ),
    Claim("A-phi", "φ̂ = N₁/N", is_estimator("phi", lambda s: s.y.sum() / len(s.y))),
    Claim("A-expand", "(x − μ)ᵀΣ⁻¹(x − μ) = xᵀΣ⁻¹x − 2μᵀΣ⁻¹x + μᵀΣ⁻¹μ", expands),
    Claim(
        "A-dmu1",
        "∂L/∂μ₁ = −½ Σ yᵢ (−2Σ⁻¹xᵢ + 2Σ⁻¹μ₁)",
        is_derivative("mu1", lambda s, p: -s.y @ ((-2 * s.x + 2 * p["mu1"]) @ inv(p["Sigma"])) / 2),
    ),
    Claim("A-mu1", "μ̂₁ = Σ yᵢxᵢ / N₁", is_estimator("mu1", mu1_hat)),
    Claim(
        "A-mu2",
        "μ̂₂ = Σ yᵢxᵢ / N₂",
        is_estimator("mu2", lambda s: s.y @ s.x / (1 - s.y).sum()),
        is_estimator("mu2", mu2_hat),
        correction="μ̂₂ = Σ (1 − yᵢ) xᵢ / N₂",
    ),
    Claim("A-traceform", "Σ log N(μ, Σ) = C − (N/2) log det Σ − (N/2) tr(SΣ⁻¹)", is_trace_form),
    Claim(
        "A-S",
        "S = (1/N) Σ (xᵢ − μ)(xᵢ − μ)ᵀ is the covariance matrix",
        lambda s: is_covariance(s.gda["mu1"], s),
        lambda s: is_covariance(mu1_hat(s), s),
        condition="if μ is the sample mean",
    ),
    Claim(
        "A-dSigma",
        "∂L/∂Σ = −½ (NΣ⁻¹ − N₁S₁ᵀΣ⁻² − N₂S₂ᵀΣ⁻²)",
        is_derivative("Sigma", d_sigma_as_written),
        is_derivative("Sigma", d_sigma),
        correction="−½ (NΣ⁻¹ − Σ⁻¹(N₁S₁ + N₂S₂)Σ⁻¹)",
    ),
    Claim("A-Sigma", "Σ̂ = (N₁S₁ + N₂S₂)/N", is_estimator("Sigma", sigma_hat)),
    Claim("X-why-sigmoid", "GDA's posterior P(y = 1|x) is σ(wᵀx + b)", posterior_is_logistic),
    Claim("X-gda-boundary", "w = Σ⁻¹(μ₁ − μ₂), b = −½ wᵀ(μ₁ + μ₂) + logit φ", is_fitted_boundary),
]
