"""Gradient ascent's learning rate on raw and standardised features, against the limit 2/L."""

import study
from matplotlib.figure import Figure

import lincls_jax as lc

result = study.sweep("learning_rates")
shown = ["standardize", "learning_rate", "status", "steps", "log_likelihood"]
print(result.best()[shown].to_string())
print(result.limits[["standardize", "at_start", "at_optimum"]])

axes = Figure(figsize=(9, 3.6), layout="constrained").subplots(1, 2)
for ax, (standardize, runs) in zip(axes, result.runs.groupby("standardize"), strict=False):
    lc.plots.loss_by_rate(result, runs, ax).set_title("standardised" if standardize else "raw")
study.save(ax, "learning_rates")
