"""Ascent against Newton, BFGS and Adam."""

import study

import lincls_jax as lc

result = study.sweep("solvers")
shown = ["standardize", "solver", "learning_rate", "status", "steps", "log_likelihood"]
print(result.best()[shown].to_string())
study.save(lc.plots.gap_by_step(result, result.runs[result.runs.standardize]), "solvers")
