"""Running a plan's chunks on every core, and gathering their parts into a result."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from lincls_jax.rows.threads import in_parallel
from lincls_jax.sweeps.engine import Part, compute
from lincls_jax.sweeps.layout import Chunk
from lincls_jax.sweeps.plan import Plan
from lincls_jax.sweeps.result import ByRun, Result
from lincls_jax.sweeps.samples import forget_samples, sample_of
from lincls_jax.sweeps.stability import stability_limits
from lincls_jax.sweeps.table import table_of

OnProgress = Callable[[int, int], None]  # (runs done, runs in all)
Obtain = Callable[[int, Chunk], Part]  # From a chunk's number and the chunk.


def execute(
    plan: Plan, on_progress: OnProgress, obtain: Obtain = lambda _, chunk: compute(chunk)
) -> Result:
    sizes = [group.n_runs for group in plan.groups]
    traces = np.empty((plan.n_runs, plan.config.n_recorded))
    arrays: list[Part] = [{"trace": own} for own in np.split(traces, np.cumsum(sizes)[:-1])]
    try:
        _fill(arrays, plan, on_progress, obtain)
    finally:
        forget_samples()
    return Result(
        runs=table_of(plan.groups, _under("column", arrays)),
        steps=plan.config.recorded,
        traces=traces,
        params=ByRun(_under("params", arrays), sizes),
        paths=ByRun(_under("path", arrays), sizes),
        config=plan.config.plain(),
        criteria=sorted({g.model_name for g in plan.groups if g.model.kind == "criterion"}),
        find_limits=partial(stability_limits, plan.groups),
        find_sample=partial(sample_of, plan.config, plan.sources),
    )


def _fill(arrays: list[Part], plan: Plan, on_progress: OnProgress, obtain: Obtain) -> None:
    chunks, done, total = plan.chunks(), 0, plan.n_runs
    # Each group's first chunk goes early, so that the groups compile side by side.
    order = sorted(range(len(chunks)), key=lambda i: i > 0 and chunks[i][0] == chunks[i - 1][0])
    on_progress(done, total)
    parts: Any = in_parallel(lambda i: obtain(i, chunks[i][1]), order)
    with closing(parts):  # After an interruption, no thread may go on writing.
        for i, part in zip(order, parts, strict=True):
            group, chunk = chunks[i]
            _store(arrays[group], chunk, part)
            done += len(chunk.samples) * len(chunk.settings)
            on_progress(done, total)


def _store(arrays: Part, chunk: Chunk, part: Part) -> None:
    runs = chunk.runs
    for name, values in part.items():
        if name not in arrays:
            arrays[name] = np.empty((chunk.group.n_runs, *values.shape[1:]), values.dtype)
        arrays[name][runs] = values


def _under(kind: str, arrays: list[Part]) -> list[Part]:
    prefix = f"{kind}/"
    return [
        {name.removeprefix(prefix): a for name, a in own.items() if name.startswith(prefix)}
        for own in arrays
    ]
