"""Ng and Jordan (2001): naive Bayes wins with few rows, and logistic regression with many."""

import numpy as np
from paper import reproduce
from scipy import linalg, stats

import lincls_jax as lc

MODELS = ("gaussian_nb", "logistic")


def asymptotes(result):
    """Each model's error with unlimited rows of the Gaussian classes, whose variances are 1."""
    coef = result.sample(0).train.coef
    covariance = linalg.toeplitz(result.runs.correlation[0] ** np.arange(len(coef)))
    gap = covariance @ coef  # Between the means, and so naive Bayes's direction.
    return [stats.norm.cdf(-w @ gap / 2 / np.sqrt(w @ covariance @ w)) for w in (gap, coef)]


def measure(result):
    table = result.compare("test_error", model=MODELS).rename(
        columns=dict(zip("ab", MODELS, strict=True))
    )
    return table[["data", "train_size", *MODELS, "difference", "difference_se"]]


def draw(result, table, *axes):
    for i, (name, error) in enumerate(zip(MODELS, asymptotes(result), strict=True)):
        axes[0].axhline(
            error, color=f"C{i}", linestyle="--", linewidth=1, label=f"{name}, in the limit"
        )
    for ax, (name, runs) in zip(axes, result.runs.groupby("data", sort=False), strict=True):
        lc.plots.held_out(result, "train_size", runs=runs, ax=ax).set_title(name, fontsize=10)


if __name__ == "__main__":
    reproduce("ng_jordan", measure, draw, panels=2)
