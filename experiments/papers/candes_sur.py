"""Candès and Sur (2020): the likelihood has a maximum only while p/n is below a threshold."""

import numpy as np
from paper import reproduce
from scipy import optimize, special, stats


def threshold(signal):
    """The least E[(tV − Z)₊²], where V = ±X is the signed score and Z is standard normal."""
    v, weight = np.polynomial.hermite_e.hermegauss(200)
    weight = 2 * special.expit(signal * v) * weight / weight.sum()

    def expected(t):
        u = t * v
        return weight @ ((1 + u**2) * stats.norm.cdf(u) + u * stats.norm.pdf(u))

    return optimize.minimize_scalar(expected).fun


def measure(result):
    """For each seed, the threshold is the length of the range of p/n that has a maximum."""
    runs = result.runs.assign(
        ratio=result.runs.features / result.runs.rows, exists=result.runs.status != "separated"
    )
    grid = runs.pivot(index=["signal", "seed"], columns="ratio", values="exists").astype(float)
    lengths = grid.apply(lambda row: row.index[0] + np.trapezoid(row, row.index), axis=1)
    table = lengths.groupby("signal").agg(measured="mean", se="sem").reset_index()
    return table.assign(theory=table.signal.map(threshold))


def draw(result, table, left, right):
    shares = result.means(separable=1.0 * (result.runs.status == "separated"))
    for i, (signal, own) in enumerate(shares.groupby("signal")):
        label = f"γ = {signal:.3g}"
        left.errorbar(
            own.features / own.rows, own.separable, own.separable_se, fmt="o-", label=label
        )
        left.axvline(threshold(signal), color=f"C{i}", linestyle="--", linewidth=1)
    left.set(xlabel="p / n", ylabel="share of draws that are separable")
    left.legend(loc="lower right")
    signals = np.linspace(0, 6, 31)
    right.plot(signals, list(map(threshold, signals)), "k", linewidth=1, label="theory")
    right.errorbar(table.signal, table.measured, table.se, fmt="o", label="measured")
    right.set(xlabel="signal strength γ", ylabel="threshold of p / n")
    right.legend()


if __name__ == "__main__":
    reproduce("candes_sur", measure, draw, panels=2)
