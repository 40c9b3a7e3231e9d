"""Squared error through a sigmoid is not convex: from some starts a solver never finds the optimum."""

import study
from matplotlib.figure import Figure

import lincls_jax as lc

result = study.sweep("squared_error")
runs = result.runs.assign(stuck=result.gaps()[:, -1] > 1e-3)
print(runs.groupby("model").stuck.agg(["sum", "count"]))

axes = Figure(figsize=(9, 3.6), layout="constrained").subplots(1, 2)
for ax, (model, own) in zip(axes, runs.groupby("model"), strict=False):
    lc.plots.loss_by_step(result, own, ax).set_title(model)
study.save(ax, "squared_error")
