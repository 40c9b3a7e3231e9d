"""Running a plan's chunks on every core or device, and gathering their parts into a result."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from itertools import count

import numpy as np

from lincls_jax.backend.threads import in_parallel
from lincls_jax.sweeps.engine import Part, compute
from lincls_jax.sweeps.grid import forget_rows
from lincls_jax.sweeps.layout import Chunk, chunks_of, chunks_per_call, n_threads
from lincls_jax.sweeps.plan import Plan
from lincls_jax.sweeps.result import ByRun, Result
from lincls_jax.sweeps.samples import forget_samples, sample_of
from lincls_jax.sweeps.stability import stability_limits
from lincls_jax.sweeps.table import table_of

OnProgress = Callable[[int, int], None]  # (runs done, runs in all)
Numbered = dict[int, Chunk]  # A chunk's place in the whole plan names its checkpoint.
Obtain = Callable[[Numbered], list[Part]]


def execute(
    plan: Plan, on_progress: OnProgress, obtain: Obtain = lambda chunks: compute([*chunks.values()])
) -> Result:
    sizes = [group.n_runs for group in plan.groups]
    traces = np.empty((plan.n_runs, plan.config.n_recorded))
    arrays: list[Part] = [{"trace": own} for own in np.split(traces, np.cumsum(sizes)[:-1])]
    try:
        _fill(arrays, plan, on_progress, obtain)
    finally:
        forget_samples()
        forget_rows()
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
    calls, done, total = _calls(plan), 0, plan.n_runs
    on_progress(done, total)
    results = _each(obtain, [chunks for _, chunks in calls])
    with closing(results):  # After an interruption, no thread may go on writing.
        for (group, chunks), parts in zip(calls, results, strict=True):
            for chunk, part in zip(chunks.values(), parts, strict=True):
                _store(arrays[group], chunk, part)
                done += len(chunk.samples) * len(chunk.settings)
            on_progress(done, total)


def _calls(plan: Plan) -> list[tuple[int, Numbered]]:
    """The chunks that are computed together, with the number of their group."""
    numbers, first, rest = count(), [], []
    for i, (group, shape) in enumerate(zip(plan.groups, plan.shapes, strict=True)):
        own, size = [(next(numbers), c) for c in chunks_of(group, shape)], chunks_per_call(group)
        calls = [(i, dict(own[j : j + size])) for j in range(0, len(own), size)]
        # On threads, each group's first call goes early, so that the groups compile side by side.
        early = 1 if n_threads() > 1 else len(calls)
        first += calls[:early]
        rest += calls[early:]
    return first + rest


def _each(obtain: Obtain, calls: list[Numbered]) -> Generator[list[Part], None, None]:
    if n_threads() > 1:
        yield from in_parallel(obtain, calls)
        return
    for call in calls:
        yield from in_parallel(obtain, [call])  # On this thread, and still in float64.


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
