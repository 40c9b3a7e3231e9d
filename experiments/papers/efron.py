"""Efron (1975): on Gaussian classes, logistic regression makes less of its rows than GDA does."""

import numpy as np
from paper import reproduce
from scipy import stats


def efficiency(distance):
    """GDA's excess error over logistic regression's, for many rows and equal priors."""
    mean = stats.norm.expect(lambda z: 1 / np.cosh(distance * z / 2), lb=-12, ub=12)
    return (1 + distance**2 / 4) * np.exp(-(distance**2) / 8) * mean


def measure(result):
    table = result.compare("excess_error", model=("gda", "logistic"))
    return table[["distance", "ratio", "ratio_se"]].assign(theory=table.distance.map(efficiency))


def draw(result, table, ax):
    distances = np.linspace(0, 4, 41)
    ax.plot(distances, list(map(efficiency, distances)), "k", linewidth=1, label="theory")
    ax.errorbar(table.distance, table.ratio, table.ratio_se, fmt="o", label="measured")
    ax.set(xlabel="Mahalanobis distance Δ", ylabel="efficiency of logistic regression")
    ax.legend()


if __name__ == "__main__":
    reproduce("efron", measure, draw)
