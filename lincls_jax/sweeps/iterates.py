"""Chunks' runs of a solver chosen by name, as one compiled call."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.backend.arrays import flat, shaped
from lincls_jax.backend.compiler import Kernel
from lincls_jax.data import Dataset
from lincls_jax.fitting.certify import Referee
from lincls_jax.fitting.core import over_rows
from lincls_jax.models import Model
from lincls_jax.penalties import Ridge
from lincls_jax.rows import Rows
from lincls_jax.solvers import Status
from lincls_jax.solvers.loop import run
from lincls_jax.sweeps.grid import Grid, Stack
from lincls_jax.sweeps.groups import Group
from lincls_jax.sweeps.layout import Chunk
from lincls_jax.sweeps.options import seeded_solver


def iterate(chunks: list[Chunk], stack: Stack, datasets: list[list[Dataset]]) -> Grid:
    group, config = chunks[0].group, chunks[0].group.samples.config
    values = {k: np.vstack([chunk.setting(k) for chunk in chunks]) for k in ("seed", *group.axes)}
    starts = _starts(group, values.pop("start"), values["seed"])
    fixed = tuple(group.fixed.items())
    recipe = _Recipe(group.model, group.solver, fixed, config.steps, config.trace.params)
    record = None if config.n_recorded == config.steps + 1 else config.recorded
    grid = _runs(recipe, stack, starts, values, config.tol or None, record)
    free, status = jax.device_get((grid.pop("free"), grid["column"]["status"]))
    grid["column"]["status"] = status = status.copy()
    for c, own in enumerate(datasets):
        for i, data in enumerate(own, c * chunks[0].shape.samples):
            referee = Referee(group.problem(data))
            for j, l2 in enumerate(values["l2"][i].tolist()):
                params = None if group.model.concave else jax.tree.map(itemgetter((i, j)), free)
                status[i, j] = referee.of_run(Ridge(l2), Status(status[i, j]), params).status
    return grid


def _starts(group: Group, which: np.ndarray, seeds: np.ndarray) -> Params:
    starts = np.tile(flat(group.start), (*which.shape, 1))
    for i in np.unique(which):
        entry, chosen = group.axes["start"][i], which == i
        if isinstance(entry, list):
            starts[chosen] = entry
        elif isinstance(entry, dict):
            noise = [
                np.random.default_rng([s, 2]).normal(size=group.n_params) for s in seeds[chosen]
            ]
            starts[chosen] += entry["normal"] * np.array(noise)
    return shaped(starts, group.start)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Recipe:
    model: Model
    solver: str
    fixed: tuple[tuple[str, Any], ...]
    steps: int
    keep_path: bool


@Kernel
def _runs(
    recipe: _Recipe,
    stack: Stack,
    starts: Params,
    values: dict[str, Array],
    tol: Scalar,
    record: Any,
) -> Grid:
    model = recipe.model

    def one(rows: Rows, start: Params, values: dict[str, Scalar]) -> Grid:
        options = dict(recipe.fixed) | values
        objective = over_rows(model, rows, options.pop("l2"))
        solver = seeded_solver(recipe.solver, options.pop("seed"), options)
        end = run(objective, solver, start, recipe.steps, tol, record, recipe.keep_path)
        return {
            "column": {"status": end.status, "steps": end.steps, "objective": end.value},
            "trace": end.trace,
            "free": end.params,
            "params": model.constrained(end.params),
            "path": jax.vmap(model.constrained)(end.path) if recipe.keep_path else None,
        }

    return stack.map(one, starts, values)
