"""Running a plan's chunks on every core, and assembling their parts into a result."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd

from lincls_jax.models import Model
from lincls_jax.rows.threads import in_parallel
from lincls_jax.solvers import Status
from lincls_jax.sweeps.engine import Part, compute
from lincls_jax.sweeps.limits import stability_limits
from lincls_jax.sweeps.plan import Chunk, Group, Plan
from lincls_jax.sweeps.result import OUTCOMES, REPEATS, ByRun, Result
from lincls_jax.sweeps.samples import forget_samples

OnProgress = Callable[[int, int], None]  # (runs done, runs in all)


class Checkpoints(Protocol):
    def load_part(self, number: int) -> Part | None: ...
    def save_part(self, number: int, part: Part) -> None: ...


def execute(plan: Plan, on_progress: OnProgress, checkpoints: Checkpoints | None = None) -> Result:
    def obtain(chunk: Chunk) -> Part:
        part = checkpoints and checkpoints.load_part(chunk.number)
        if not part:
            part = compute(plan, chunk)
            if checkpoints:
                checkpoints.save_part(chunk.number, part)
        return part

    # Each group's first chunk goes early, so that the groups compile side by side.
    chunks = sorted(plan.chunks(), key=lambda chunk: chunk.samples.start + chunk.settings.start > 0)
    sizes = [group.n_runs for group in plan.groups]
    traces = np.empty((sum(sizes), len(plan.record)))
    arrays: list[Part] = [{"trace": own} for own in np.split(traces, np.cumsum(sizes)[:-1])]
    done = 0
    on_progress(done, len(traces))
    try:
        for chunk, part in zip(chunks, in_parallel(obtain, chunks), strict=True):
            _store(arrays[chunk.group], plan.groups[chunk.group], chunk, part)
            done += chunk.n_runs
            on_progress(done, len(traces))
    finally:
        forget_samples()
    params, paths = (
        ByRun([_under(kind, own) for own in arrays], sizes) for kind in ("params", "path")
    )
    runs = _table(plan, [_under("column", own) for own in arrays])
    return Result(
        runs,
        plan.record,
        traces,
        params,
        paths,
        described(plan),
        sizes,
        partial(stability_limits, plan),
    )


def described(plan: Plan) -> dict[str, Any]:
    """The resolved config as plain data, and which of its models are mere criteria."""
    config = dict(plan.config) | {"trace": dict(plan.config.trace)}
    config["data"] = [
        {k: list(v) if isinstance(v, tuple) else v for k, v in entry.items() if k not in ("X", "y")}
        for entry in plan.config.data
    ]
    config["model"] = [
        entry | {"name": f"model {i + 1}"} if isinstance(entry["name"], Model) else entry
        for i, entry in enumerate(plan.config.model)
    ]
    criteria = {group.labels["model"] for group in plan.groups if group.model.kind == "criterion"}
    return config | {"criteria": sorted(criteria)}


def _store(arrays: Part, group: Group, chunk: Chunk, part: Part) -> None:
    runs = np.add.outer(np.array(chunk.samples) * group.n_settings, chunk.settings).ravel()
    for name, values in part.items():
        if name not in arrays:
            arrays[name] = np.empty((group.n_runs, *values.shape[1:]), values.dtype)
        arrays[name][runs] = values


def _under(kind: str, arrays: Part) -> Part:
    return {k.removeprefix(f"{kind}/"): v for k, v in arrays.items() if k.startswith(f"{kind}/")}


def _table(plan: Plan, outcomes: list[Part]) -> pd.DataFrame:
    frames = [
        pd.DataFrame(_columns(plan, g, own)) for g, own in zip(plan.groups, outcomes, strict=True)
    ]
    table = frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)
    of_data = {name for group in plan.groups for name in group.samples.labels}
    of_model = {name for group in plan.groups for name in group.model_options}
    last = ["l2", "start", *REPEATS, *OUTCOMES]

    def place(name: str) -> tuple[int, int]:
        kinds = [name in of_data, name == "model", name in of_model, name not in last, True]
        return kinds.index(True), last.index(name) if name in last else 0

    return table[sorted(table, key=place)]


def _columns(plan: Plan, group: Group, outcomes: Part) -> dict[str, Any]:
    keys = np.repeat(group.samples.keys, group.n_settings, axis=0)
    columns = group.labels | {"learning_rate": np.nan, "seed": keys[:, 0]}
    columns |= {
        name: np.tile(axis, len(group.samples.keys)) for name, axis in group.settings.items()
    }
    if plan.config.folds:
        columns["fold"] = keys[:, 1]
    starts = np.array([_start_label(entry) for entry in group.axes["start"]], object)[
        columns.pop("start")
    ]
    if plan.config.start != ["init"]:
        columns["start"] = starts
    statuses = np.array([str(status) for status in Status], object)
    return columns | outcomes | {"status": statuses[outcomes["status"]]}


def _start_label(entry: Any) -> str:
    if isinstance(entry, dict):
        return f"normal({entry['normal']!r})"
    return (
        entry
        if isinstance(entry, str)
        else f"({', '.join(repr(v).removesuffix('.0') for v in entry)})"
    )
