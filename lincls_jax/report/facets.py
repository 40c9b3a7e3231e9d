"""Dividing a sweep's runs among panels and lines, each with a label."""

from collections.abc import Callable, Iterator, Sequence
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lincls_jax.report import style
from lincls_jax.sweeps.result import Result

_MOST_PANELS = 12


def varying(runs: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    return [name for name in columns if name in runs and runs[name].nunique(dropna=False) > 1]


def split(
    runs: pd.DataFrame, columns: Sequence[str], most: int
) -> Iterator[tuple[str, pd.DataFrame]]:
    """The runs grouped by those columns that vary, with labels. Past `most`, an even selection."""
    keys, ids = list[str](), pd.Series(0, runs.index)
    for name in varying(runs, columns):
        finer = runs.groupby([ids, name], dropna=False, sort=False).ngroup()
        # A column that the earlier ones determine would only lengthen the labels.
        if finer.max() > ids.max() or name in ("model", "solver", "learning_rate"):
            keys, ids = [*keys, name], finer
    for i in np.unique(np.linspace(0, ids.max(), most).round()):
        part = runs[ids == i]
        yield ", ".join(filter(None, (describe(key, part[key].iloc[0]) for key in keys))), part


def faceted(
    plot: Callable[..., Axes], result: Result, runs: pd.DataFrame, columns: list[str]
) -> tuple[Axes, str]:
    """One panel for each value of the columns, and a remark if some had to be left out."""
    parts = list(split(runs, columns, _MOST_PANELS))
    for ax, (title, part) in zip(style.panels(len(parts)), parts, strict=True):
        style.title(plot(result, runs=part, ax=ax), fill(title, 48))
    total = len(runs[columns].drop_duplicates()) if columns else 1
    return ax, f" {len(parts)} of {total} settings are shown." if total > len(parts) else ""


def describe(key: str, value: Any) -> str:
    if pd.isna(value):
        return ""
    if key == "standardize":
        return "standardised" if value else "raw"
    if key in ("data", "model", "solver"):
        return str(value)
    return f"{'α' if key == 'learning_rate' else key} = {style.number(value)}"
