"""Soudry et al. (2018): on separable rows, gradient ascent turns towards the widest margin.

The coefficients are ŵ ln t + w̃ + o(1), so the gap between the two directions falls as 1 / ln t.
"""

import numpy as np
import pandas as pd
from paper import reproduce
from scipy import optimize, stats


def expansion(train, learning_rate):
    """ŵ, the hard-margin solution, and w̃, from its dual weights: rate/n · exp(−x·w̃) = α."""
    signed = train.X * (2 * train.y - 1)[:, None]
    root = np.linalg.cholesky(signed @ signed.T)
    dual, _ = optimize.nnls(root.T, np.linalg.solve(root, np.ones(len(root))))
    offsets = np.log(learning_rate / len(signed) / dual[dual > 0])
    return signed.T @ dual, np.linalg.lstsq(signed[dual > 0], offsets)[0]


def gap(path, target):
    directions = path / np.linalg.norm(path, axis=1, keepdims=True)
    return np.linalg.norm(directions - target / np.linalg.norm(target), axis=1)


def measure(result):
    """The gap × ln t, as a mean over draws of the data."""
    late = result.steps >= 10
    log_t, measured, theory, limits = np.log(result.steps[late]), [], [], []
    for i, run in result.runs.iterrows():
        widest, offset = expansion(result.sample(i).train, run.learning_rate)
        measured.append(log_t * gap(result.paths[i]["coef"][late], widest))
        theory.append(log_t * gap(np.outer(log_t, widest) + offset, widest))
        across = offset - widest * (offset @ widest) / (widest @ widest)
        limits.append(np.linalg.norm(across) / np.linalg.norm(widest))
    table = {
        "step": result.steps[late],
        "measured": np.mean(measured, 0),
        "se": stats.sem(measured),
    }
    return pd.DataFrame(table | {"theory": np.mean(theory, 0), "limit": np.mean(limits)})


def draw(result, table, left, right):
    for ax, scale in (left, np.log(table.step)), (right, 1):
        ax.semilogx(table.step, table.theory / scale, "k", linewidth=1, label="ŵ ln t + w̃")
        ax.errorbar(table.step, table.measured / scale, table.se / scale, fmt="o", label="measured")
    right.axhline(table.limit[0], color="k", linestyle="--", linewidth=1, label="the limit")
    left.set(xlabel="step t", ylabel="gap to the widest margin's direction", ylim=0)
    right.set(xlabel="step t", ylabel="gap × ln t", ylim=(0, 1.3 * table.limit[0]))
    right.legend(loc="lower right")


if __name__ == "__main__":
    reproduce("soudry", measure, draw, panels=2)
