"""Chunks' runs of a solver chosen by name, as one compiled call."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.fitting.core import over_rows
from lincls_jax.inference.curvature import LARGEST_HESSIAN, examine, verdict
from lincls_jax.models import Model
from lincls_jax.rows import Rows
from lincls_jax.rows.portable import flat, shaped
from lincls_jax.rows.threads import call_once_compiled, kernel
from lincls_jax.solvers import Status
from lincls_jax.solvers.loop import run
from lincls_jax.sweeps.grid import Grid, Stack
from lincls_jax.sweeps.groups import Group
from lincls_jax.sweeps.layout import Chunk
from lincls_jax.sweeps.options import seeded_solver


def iterate(chunks: list[Chunk], stack: Stack) -> Grid:
    group, config = chunks[0].group, chunks[0].group.samples.config
    values = {k: np.vstack([chunk.setting(k) for chunk in chunks]) for k in ("seed", *group.axes)}
    starts = _starts(group, values.pop("start"), values["seed"])
    fixed = tuple(group.fixed.items())
    recipe = _Recipe(group.model, group.solver, fixed, config.steps, config.trace.params)
    record = None if config.n_recorded == config.steps + 1 else config.recorded
    grid = call_once_compiled(_runs, recipe, stack, starts, values, config.tol or None, record)
    free, status = jax.device_get((grid.pop("free"), grid["column"]["status"]))
    if group.model.smooth and group.n_params <= LARGEST_HESSIAN:
        grid["column"]["status"] = _confirmed(group.model, stack, values["l2"], free, status)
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


@kernel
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


def _confirmed(
    model: Model, stack: Stack, l2: np.ndarray, free: Params, status: np.ndarray
) -> np.ndarray:
    """Check each run that stopped on a small gradient. For a concave model, once for each sample."""
    status, known = status.copy(), dict[Any, int]()
    for i, j in np.argwhere(status == Status.CONVERGED).tolist():
        if model.concave and l2[i, j] > 0:
            continue
        key = i if model.concave else (i, j)
        if key not in known:
            args = model, *stack.locate(i), l2[i, j], jax.tree.map(itemgetter((i, j)), free)
            # The first look is usually enough, and compiles in a third of the time.
            known[key] = int(call_once_compiled(_first_look, *args))
            if known[key] != Status.CONVERGED:
                known[key] = int(call_once_compiled(_verdict, *args))
        status[i, j] = known[key]
    return status


@jax.jit
def _first_look(model: Model, rows: Rows, i: Scalar, l2: Scalar, free: Params) -> Scalar:
    return examine(over_rows(model, jax.tree.map(lambda a: a[i], rows), l2), free).status


@jax.jit
def _verdict(model: Model, rows: Rows, i: Scalar, l2: Scalar, free: Params) -> Scalar:
    return verdict(over_rows(model, jax.tree.map(lambda a: a[i], rows), l2), free)
