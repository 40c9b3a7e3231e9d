"""Minka (2003): on correlated columns, optimisers that use the Hessian win by a wide margin."""

import numpy as np
import pandas as pd
from paper import reproduce
from scipy import linalg
from scipy.special import expit

import lincls_jax as lc

GAP = 1e-6


def with_maximum(runs):
    """Leave out the few draws that are separable."""
    return runs[~runs.seed.isin(runs.seed[runs.status == "separated"])]


def bounds(train, params, first_gap):
    """The most steps that each linear method would need, if the Hessian were the optimum's."""
    A = np.c_[np.ones(len(train.X)), train.X]
    p = expit(train.X @ params["coef"] + params["intercept"])
    hessian, digits = A.T * (p * (1 - p)) @ A, np.log(first_gap / GAP)
    slowest = linalg.eigvalsh(hessian, A.T @ A / 4)[0]
    fixed = digits / -np.log1p(-slowest) / 2
    conjugate = np.sqrt(np.linalg.cond(hessian)) * (digits + np.log(4)) / 4
    return {"fixed_hessian": np.ceil(fixed), "conjugate_gradient": np.ceil(conjugate)}


def measure(result):
    runs = with_maximum(result.runs)
    gaps, rows = result.gaps(), []
    for _, own in runs.groupby(["shift", "seed"]):
        best = own.objective.idxmax()
        theory = bounds(result.sample(best).train, result.params[best], gaps[best, 0])
        needed = (gaps[own.index] > GAP).sum(1)
        rows.append(
            own.assign(needed=needed, bound=own.solver.map(theory), short=gaps[own.index, -1] > GAP)
        )
    summary = {"steps": ("needed", "mean"), "se": ("needed", "sem"), "bound": ("bound", "mean")}
    grouped = pd.concat(rows).groupby(["shift", "solver"], sort=False)
    return grouped.agg(
        **summary, draws=("short", "size"), unfinished=("short", "sum")
    ).reset_index()


def draw(result, table, *axes):
    for ax, (shift, runs) in zip(axes, with_maximum(result.runs).groupby("shift"), strict=True):
        lc.plots.gap_by_step(result, runs, ax).set_title(
            f"columns shifted by {shift:g}", fontsize=10
        )
        own = table[table["shift"] == shift]
        ax.errorbar(own.steps, [GAP] * len(own), xerr=own.se, fmt="ko", label="mean steps to 10⁻⁶")
        colors = [f"C{i}" for i in range(len(own))]
        ax.scatter(own.bound, [GAP] * len(own), 60, colors, marker="<", label="the theory's bound")
        ax.set(xlim=(0, 1e5), ylim=(1e-10, 1))
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, fontsize=8)


if __name__ == "__main__":
    reproduce("minka", measure, draw, panels=2)
