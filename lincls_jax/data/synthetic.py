"""Two-class data with a known truth, which depends on the settings and never on the seed."""

from collections.abc import Callable, Sequence

import numpy as np

from lincls_jax.data.dataset import Dataset
from lincls_jax.errors import InputError

Seed = int | Sequence[int]


def gaussian_classes(
    seed: Seed = 0,
    rows: int = 200,
    features: int = 2,
    distance: float = 2.0,
    correlation: float = 0.0,
    prior: float = 0.5,
) -> Dataset:
    """x | y ~ N(±μ, Σ), so that GDA is the true model.

    Args:
        distance: the Mahalanobis distance between the two means.
        correlation: that of neighbouring columns within a class; Σᵢⱼ is its power |i − j|.
        prior: p(y = 1).
    """
    if not 0 < prior < 1:
        raise InputError(f"The prior must lie between 0 and 1, not {prior}.")
    rng = np.random.default_rng(seed)
    gap = np.full(features, distance / np.sqrt(features))  # Between the means, before correlating.
    y = (rng.random(rows) < prior).astype(int)
    white = rng.standard_normal((rows, features)) + np.outer(y - 0.5, gap)
    log_odds = _scores(white, gap) + np.log(prior / (1 - prior))
    X = _correlate(white, correlation)
    # Column j of the white rows is (xⱼ − ρxⱼ₋₁) / √(1 − ρ²), which gives the coefficients on x.
    weights = gap / np.r_[1, np.full(features - 1, np.sqrt(1 - correlation**2))]
    return _dataset(X, y, log_odds, weights - correlation * np.r_[weights[1:], 0])


def logistic_truth(
    seed: Seed = 0,
    rows: int = 200,
    features: int = 2,
    signal: float = 1.0,
    correlation: float = 0.0,
    shift: float = 0.0,
) -> Dataset:
    """x ~ N(shift, Σ) and p(y = 1 | x) = σ(β·(x − shift)), so that logistic regression is true.

    Args:
        signal: the standard deviation of the log-odds. β's entries differ only in sign.
        correlation: that of neighbouring columns; Σᵢⱼ is its power |i − j|.
        shift: the mean of every column. It changes no label.
    """
    rng = np.random.default_rng(seed)
    X = _correlate(rng.standard_normal((rows, features)), correlation)
    lags = np.arange(1, features)
    variance = features + 2 * ((features - lags) * (-correlation) ** lags).sum()  # Of x₁ − x₂ + …
    coef = signal * (-1.0) ** np.arange(features) / np.sqrt(variance)
    log_odds = _scores(X, coef)
    return _dataset(X + shift, (rng.logistic(size=rows) < log_odds).astype(int), log_odds, coef)


GENERATORS: dict[str, Callable[..., Dataset]] = {
    "gaussian_classes": gaussian_classes,
    "logistic_truth": logistic_truth,
}


def _correlate(white: np.ndarray, correlation: float) -> np.ndarray:
    """In place, xⱼ = ρxⱼ₋₁ + √(1 − ρ²) zⱼ."""
    if not -1 < correlation < 1:
        raise InputError(f"The correlation must lie between -1 and 1, not {correlation}.")
    for j in range(1, white.shape[1]) if correlation else ():
        white[:, j] = correlation * white[:, j - 1] + np.sqrt(1 - correlation**2) * white[:, j]
    return white


def _scores(X: np.ndarray, coef: np.ndarray) -> np.ndarray:
    # A matrix product would leave BLAS's threads spinning on the cores that a sweep needs.
    return np.einsum("ij,j->i", X, coef)


def _dataset(X: np.ndarray, y: np.ndarray, log_odds: np.ndarray, coef: np.ndarray) -> Dataset:
    one = (1 + np.tanh(log_odds / 2)) / 2
    names = tuple(f"x{j + 1}" for j in range(X.shape[1]))
    return Dataset(X, y, names, (0, 1), np.c_[1 - one, one], coef)
