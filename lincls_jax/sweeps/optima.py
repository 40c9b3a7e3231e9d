"""A chunk's runs of `auto`, which adapts to each sample and so takes them in turn."""

from typing import Any

import jax
import numpy as np

from lincls_jax.data import Dataset
from lincls_jax.fitting.closed_form import SingularCovarianceError, fit_closed_form, gather
from lincls_jax.fitting.path import fit_path
from lincls_jax.fitting.problem import Fit
from lincls_jax.solvers import Status
from lincls_jax.sweeps.grid import Grid
from lincls_jax.sweeps.groups import Group
from lincls_jax.sweeps.layout import Chunk


def optimize(chunk: Chunk, datasets: list[Dataset]) -> Grid:
    penalties, which = np.unique(chunk.setting("l2")[0], return_inverse=True)
    fits = [_fits(chunk.group, data, penalties.tolist()) for data in datasets]
    fits += fits[-1:] * (chunk.shape.samples - len(fits))
    runs = [_outcome(own[i]) for own in fits for i in which]
    return jax.tree.map(lambda *a: np.reshape(a, (*chunk.shape, *np.shape(a[0]))), *runs)


def _outcome(fit: Fit) -> dict[str, Any]:
    column = {"status": int(fit.status), "steps": fit.steps, "objective": fit.objective}
    return {"column": column, "params": fit.params, "trace": np.array([fit.objective])}


def _fits(group: Group, data: Dataset, penalties: list[float]) -> list[Fit]:
    problem = group.problem(data)
    if group.start is not None:
        return fit_path(problem, penalties)
    statistics, options = gather(problem), dict(group.model_options)
    if group.samples.coded:
        # A category that only held-out rows have must take no share of the smoothing.
        options["alpha"] = options.get("alpha", 1.0) * (statistics.events.sum(0)[None] > 0)
    try:
        return [fit_closed_form(problem, statistics, **options)]
    except SingularCovarianceError:
        like = fit_closed_form(problem, statistics, shrinkage=1.0).params
        return [Fit(jax.tree.map(lambda a: a * np.nan, like), Status.SINGULAR, np.nan, np.nan)]
