"""Sur and Candès (2019): unless p/n is small, the fitted coefficients are too large by a factor."""

import numpy as np
from paper import reproduce
from scipy import optimize
from scipy.special import expit


def inflation(ratio, signal):
    """The α that solves the paper's three equations in (α, σ, λ), by Gauss–Hermite quadrature."""
    nodes, weight = np.polynomial.hermite_e.hermegauss(60)
    q1 = signal * nodes[:, None]
    weight = 2 * expit(q1) * np.outer(weight, weight) / weight.sum() ** 2

    def equations(unknowns):
        alpha, sigma, lam = unknowns
        q2 = -alpha * q1 + np.sqrt(ratio) * sigma * nodes
        p = expit(
            optimize.newton(
                lambda z: z + lam * expit(z) - q2, q2, lambda z: 1 + lam * expit(z) * expit(-z)
            )
        )
        terms = (lam * p / ratio) ** 2, q1 * lam * p, 1 / (1 + lam * p * (1 - p))
        return np.array([(weight * term).sum() for term in terms]) - [sigma**2, 0, 1 - ratio]

    return optimize.fsolve(equations, [1 + 2 * ratio, 3 + 8 * ratio, 12 * ratio])[0]


def measure(result):
    truth = result.sample(0).train.coef  # The same for every run.
    table = result.means(factor=result.params.stack("coef") @ truth / (truth @ truth))
    table["ratio"] = table.features / table.rows
    table["theory"] = list(map(inflation, table.ratio, table.signal))
    return table[["ratio", "status", "factor", "factor_se", "theory"]]


def draw(result, table, ax):
    ratios = np.linspace(0.005, 0.21, 25)
    ax.plot(
        ratios,
        [inflation(r, result.runs.signal[0]) for r in ratios],
        "k",
        linewidth=1,
        label="theory",
    )
    ax.axhline(1, color="k", linestyle="--", linewidth=1, label="classical theory")
    ax.errorbar(table.ratio, table.factor, table.factor_se, fmt="o", label="measured")
    ax.set(xlabel="p / n", ylabel="fitted coefficients ÷ true ones")
    ax.legend()


if __name__ == "__main__":
    reproduce("sur_candes", measure, draw)
