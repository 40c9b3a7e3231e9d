"""Naive Bayes, as notes A state it."""

from functools import partial

import numpy as np

from lincls_jax.derivations.notes import truth
from lincls_jax.derivations.notes.claims import Claim, Outcome, every, numbers, same
from lincls_jax.derivations.notes.samples import Sample


def estimates(s: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's frequency, means and variances, with y = 0 first."""
    classes = [s.x[s.y == k] for k in (0, 1)]
    return (
        np.array([len(x) / len(s.y) for x in classes]),
        np.array([x.mean(axis=0) for x in classes]),
        np.array([x.var(axis=0) for x in classes]),
    )


def factors(s: Sample) -> np.ndarray:
    """P(xⱼ | c), by row, class and feature."""
    _, means, variances = estimates(s)
    return np.exp(-((s.x[:, None] - means) ** 2) / (2 * variances)) / np.sqrt(2 * np.pi * variances)


def is_linear(shared_variance: bool, s: Sample) -> Outcome:
    """The gap is between the log-odds and the linear function nearest to them."""
    log_odds = np.diff(truth.naive_bayes(s, shared_variance)[1])[:, 0]
    outcome = same(s.X @ np.linalg.lstsq(s.X, log_odds)[0], log_odds)
    squares = np.linalg.lstsq(np.column_stack([s.X, s.x**2]), log_odds)[0][-2:]
    remark = f"Naive Bayes gives x₁² and x₂² the weights {numbers(squares)}."
    return outcome.or_else(remark)


def features_are_independent(s: Sample) -> Outcome:
    """Whether, in the fitted model itself, P(x) = ∏ⱼ P(xⱼ)."""
    marginals = np.einsum("c,icj->ij", estimates(s)[0], factors(s))
    return same(marginals.prod(axis=1), np.exp(truth.naive_bayes(s)[1]).sum(axis=1))


def is_product(s: Sample) -> Outcome:
    return same(estimates(s)[0] * factors(s).prod(axis=2), np.exp(truth.naive_bayes(s)[1]))


def data_are_a_product(s: Sample) -> Outcome:
    """Against the Gaussian that fits each class when its features may be correlated."""
    full = [
        truth.gda_log_densities(s, {**s.gda, "mu1": x.mean(axis=0), "Sigma": np.cov(x.T, ddof=0)})
        for x in (s.x[s.y == 0], s.x[s.y == 1])
    ]
    overall, *within = (np.corrcoef(x.T)[0, 1] for x in (s.x, s.x[s.y == 0], s.x[s.y == 1]))
    remark = (
        f"The features' correlation is {overall:.2f} overall, "
        f"but {within[0]:.2f} where y = 0 and {within[1]:.2f} where y = 1."
    )
    return same(factors(s).prod(axis=2), np.exp(full)[:, :, 1].T).saying(remark)


def is_most_probable(s: Sample) -> Outcome:
    joint = estimates(s)[0] * factors(s).prod(axis=2)
    posterior = joint / joint.sum(axis=1, keepdims=True)
    return same(posterior.argmax(axis=1), truth.naive_bayes(s)[1].argmax(axis=1))


NAIVE_BAYES = [
    Claim(
        "A-taxonomy",
        "naive Bayes is a linear classifier",
        partial(is_linear, False),
        partial(is_linear, True),
        condition="for Gaussian features, if the classes share their variances",
    ),
    Claim(
        "A-nb-words",
        "naive Bayes assumes that the features are independent",
        features_are_independent,
        is_product,
        correction="independent given the class",
    ),
    Claim(
        "A-nb-product",
        "P(x|c) = ∏ⱼ P(xⱼ|c)",
        data_are_a_product,
        is_product,
        condition="in the model; the data need not obey it",
    ),
    Claim("A-nb-map", "ŷ = argmax P(y) P(x|y) / P(x)", is_most_probable),
    Claim(
        "X-nb-fit",
        "the estimates are each class's frequency, means and variances",
        lambda s: every(*map(same, estimates(s), truth.naive_bayes(s)[0])),
    ),
]
