"""The table of runs: what each one was, and how it ended."""

from typing import Any

import numpy as np
import pandas as pd

from lincls_jax.solvers import Status
from lincls_jax.sweeps.groups import Group
from lincls_jax.sweeps.result import OUTCOMES, REPEATS


def table_of(groups: list[Group], outcomes: list[dict[str, np.ndarray]]) -> pd.DataFrame:
    """The columns go from the data to the model, the solver, the repeats and the outcomes."""
    frames = [pd.DataFrame(_columns(g, own)) for g, own in zip(groups, outcomes, strict=True)]
    table = frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)
    first = [
        *(name for group in groups for name in group.samples.labels),
        "model",
        *(name for group in groups for name in group.model_options),
    ]
    last = [name for name in ("l2", "start", *REPEATS, *OUTCOMES) if name in table]
    table = table[list(dict.fromkeys([*first, *table.columns.drop(last), *last]))]
    if "shrinkage" in table and table.shrinkage.dtype == object:  # Numbers beside "auto".
        table = table.assign(shrinkage=table.shrinkage.map(str, na_action="ignore"))
    return table


def _columns(group: Group, outcomes: dict[str, np.ndarray]) -> dict[str, Any]:
    config = group.samples.config
    seed, fold = np.repeat(group.samples.keys, group.n_settings, axis=0).T
    columns: dict[str, Any] = group.labels | {"learning_rate": np.nan, "seed": seed}
    columns |= {name: np.tile(axis, group.n_samples) for name, axis in group.settings.items()}
    start = columns.pop("start")
    if config.start != ["init"]:
        columns["start"] = np.array([_start_label(s) for s in group.axes["start"]], object)[start]
    if config.folds:
        columns["fold"] = fold
    statuses = np.array([str(status) for status in Status], object)
    return columns | outcomes | {"status": statuses[outcomes["status"]]}


def _start_label(start: Any) -> str:
    if isinstance(start, list):
        return f"({', '.join(repr(value).removesuffix('.0') for value in start)})"
    return f"normal({start['normal']!r})" if isinstance(start, dict) else start
