"""Dealing a plan's chunks out to the cores or devices, and gathering their parts into a result."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from queue import SimpleQueue
from typing import Any

import jax
import numpy as np
import pandas as pd

from lincls_jax.backend.arrays import flat
from lincls_jax.backend.threads import in_parallel
from lincls_jax.fitting.auto.objective import FlatObjective
from lincls_jax.fitting.auto.precondition import Preconditioner
from lincls_jax.fitting.fit import fit
from lincls_jax.penalties import Ridge
from lincls_jax.rows.standardize import Basis
from lincls_jax.solvers import Status
from lincls_jax.sweeps.chunks import Chunk, Shape, chunks_of, workers
from lincls_jax.sweeps.data import forget_samples, sample_of
from lincls_jax.sweeps.plan import Group, Plan
from lincls_jax.sweeps.result import OUTCOMES, REPEATS, ByRun, Result
from lincls_jax.sweeps.run import Part, compute, forget_chunks

OnProgress = Callable[[int, int], None]  # (runs done, runs in all)
Obtain = Callable[[int, Chunk], Part]  # Given a chunk's place in the whole plan.

_MOST_PARAMETERS, _MOST_SETTINGS = 2000, 100  # For which stability limits are found.


def execute(
    plan: Plan,
    on_progress: OnProgress,
    shapes: list[Shape] | None = None,
    obtain: Obtain = lambda number, chunk: compute(chunk),
) -> Result:
    sizes, done = [group.n_runs for group in plan.groups], 0
    numbers = {group: i for i, group in enumerate(plan.groups)}
    traces, named = np.empty((plan.n_runs, plan.config.n_recorded)), dict[str, np.ndarray]()
    traces_of = np.split(traces, np.cumsum(sizes)[:-1])
    # Each group's first chunk goes early, so that the groups compile side by side.
    jobs = sorted(enumerate(chunks_of(plan, shapes)), key=lambda job: job[1].runs[0] > 0)
    parts: Any = in_parallel(_on_an_idle_worker(plan, obtain), jobs)
    on_progress(done, len(traces))
    try:
        with closing(parts):  # After an interruption, no thread may go on writing.
            for (_, chunk), part in zip(jobs, parts, strict=True):
                i, runs = numbers[chunk.group], chunk.runs
                traces_of[i][runs] = part.pop("trace")
                for name, a in part.items():
                    if (key := name.replace("/", f"/{i}/", 1)) not in named:
                        named[key] = np.empty((sizes[i], *a.shape[1:]), a.dtype)
                    named[key][runs] = a
                on_progress(done := done + len(runs), len(traces))
    finally:
        forget_samples()
        forget_chunks()
    return Result(
        runs=_table(plan.groups, ByRun(named, "column", sizes).groups),
        steps=plan.config.recorded,
        traces=traces,
        params=ByRun(named, "params", sizes),
        paths=ByRun(named, "paths", sizes),
        config=plan.config.plain(),
        criteria=sorted({g.model_name for g in plan.groups if g.model.kind == "criterion"}),
        find_limits=partial(stability_limits, plan.groups),
        find_sample=partial(sample_of, plan.config, plan.sources),
    )


def _on_an_idle_worker(plan: Plan, obtain: Obtain) -> Callable[[tuple[int, Chunk]], Part]:
    """Groups with the same workers share one queue of them."""
    teams = {group: workers(group) for group in plan.groups}
    idle = {team: SimpleQueue[Any]() for team in teams.values()}
    for team, queue in idle.items():
        for device in team:
            queue.put(device)

    def work(job: tuple[int, Chunk]) -> Part:
        queue = idle[teams[job[1].group]]
        device = queue.get()
        try:
            with jax.default_device(device or jax.default_device.value):
                return obtain(*job)
        finally:
            queue.put(device)

    return work


def _table(groups: list[Group], outcomes: list[Part]) -> pd.DataFrame:
    """The columns go from the data to the model, the solver, the repeats and the outcomes."""
    table = pd.concat(map(_rows, groups, outcomes), ignore_index=True)
    data = [name for group in groups for name in group.samples.labels]
    first = [*data, "model", *(name for group in groups for name in group.model_options)]
    last = [name for name in ("l2", "start", *REPEATS, *OUTCOMES) if name in table]
    table = table[list(dict.fromkeys([*first, *table.columns.drop(last), *last]))]
    if "shrinkage" in table and table.shrinkage.dtype == object:  # Numbers beside "auto".
        table = table.assign(shrinkage=table.shrinkage.map(str, na_action="ignore"))
    return table


def _rows(group: Group, outcomes: Part) -> pd.DataFrame:
    seed, fold = np.repeat(group.samples.keys, group.n_settings, axis=0).T
    columns = group.samples.labels | {"model": group.model_name, **group.model_options}
    columns |= {"solver": group.solver_name, **group.fixed, "learning_rate": np.nan, "seed": seed}
    columns |= {name: np.tile(axis, group.n_samples) for name, axis in group.settings.items()}
    start = columns.pop("start")
    if group.config.start != ["init"]:
        columns["start"] = np.array([_start_label(s) for s in group.axes["start"]], object)[start]
    if group.config.folds:
        columns["fold"] = fold
    statuses = np.array([str(status) for status in Status], object)
    return pd.DataFrame(columns | outcomes | {"status": statuses[outcomes["status"]]})


def _start_label(start: Any) -> str:
    if isinstance(start, list):
        return f"({', '.join(repr(value).removesuffix('.0') for value in start)})"
    return f"normal({start['normal']!r})" if isinstance(start, dict) else start


def stability_limits(groups: list[Group]) -> pd.DataFrame:
    """2/L for each setting of the data, model and l2 that has a learning rate; on its first sample."""
    wanted = {
        (*group.samples.labels.items(), ("model", group.model_name), ("l2", l2)): (group, l2)
        for group in groups
        if "learning_rate" in group.axes and group.model.smooth
        if group.n_params <= _MOST_PARAMETERS
        for l2 in group.axes["l2"]
    }
    with jax.enable_x64(), np.errstate(all="ignore"):
        rows = [dict(key) | _limits(*wanted[key]) for key in list(wanted)[:_MOST_SETTINGS]]
    return pd.DataFrame(rows, columns=None if rows else ["model", "l2", "at_start", "at_optimum"])


def _limits(group: Group, l2: float) -> dict[str, float]:
    problem = group.problem(group.samples.make(*group.samples.keys[0]).train)
    as_given = Basis(np.zeros(group.n_features), np.ones(group.n_features))
    coordinates = Preconditioner(as_given if group.model.is_linear else None)
    objective = FlatObjective.of(problem, coordinates, Ridge(l2))

    def limit(free: Any) -> float:
        hessian = objective.at(flat(free), hessian=True).hessian
        largest = np.linalg.eigvalsh(-hessian)[-1] if np.isfinite(hessian).all() else np.nan
        return 2 / largest if largest > 0 else np.nan

    best = fit(problem, Ridge(l2)) if np.isfinite(at_start := limit(group.start)) else None
    optimum = best.optimum if best and best.status == Status.CONVERGED else None
    return {"at_start": at_start, "at_optimum": limit(optimum.free) if optimum else np.nan}
