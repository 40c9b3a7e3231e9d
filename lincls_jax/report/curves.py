"""Curves from a sweep's result. Each function takes and returns a matplotlib `Axes`.

`runs` selects rows of `result.runs`, and is all of them by default. The loss is the negative of
the objective. A line is the median over seeds and folds, and its band holds 80% of them.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from lincls_jax.report import style
from lincls_jax.sweeps.result import Result

MOST_LINES = 8
_MOST_POINTS = 400
_BAND = (0.1, 0.5, 0.9)


def varying(runs: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    return [name for name in columns if name in runs and runs[name].nunique(dropna=False) > 1]


def split(
    runs: pd.DataFrame, columns: Sequence[str], most: int
) -> Iterator[tuple[str, pd.DataFrame]]:
    """The runs grouped by those columns that vary, with labels. Past `most`, an even selection."""
    keys = varying(runs, columns)
    ids = (
        runs.groupby(keys, dropna=False, sort=False).ngroup() if keys else pd.Series(0, runs.index)
    )
    for i in np.unique(np.linspace(0, ids.max(), most).round()):
        part = runs[ids == i]
        yield ", ".join(filter(None, (_describe(key, part[key].iloc[0]) for key in keys))), part


def _describe(key: str, value: Any) -> str:
    if pd.isna(value):
        return ""
    if key == "standardize":
        return "standardised" if value else "raw"
    if key in ("data", "model", "solver"):
        return str(value)
    return f"{'α' if key == 'learning_rate' else key} = {style.number(value)}"


def loss_by_step(result: Result, runs: pd.DataFrame | None = None, ax: Axes | None = None) -> Axes:
    """The loss against the step, for up to eight settings."""
    runs, ax = result.runs if runs is None else runs, style.axes(ax)
    lines = list(split(runs, result.settings, MOST_LINES))
    by_rate = varying(runs, result.settings) == ["learning_rate"]
    shown = _thinned(result.steps)
    losses = [-result.traces[np.ix_(part.index, shown)] for _, part in lines]
    for i, ((name, _), loss) in enumerate(zip(lines, losses, strict=True)):
        look = {"color": style.shades(len(lines))[i]} if by_rate else style.line_style(i)
        # Large rates oscillate, so they go behind.
        look |= {"zorder": 2 - i / 100}
        _band(ax, result.steps[shown], np.quantile(loss, _BAND, axis=0), name, look)
    ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    _loss_scale(ax, np.concatenate(losses), start=max(loss[:, 0].max() for loss in losses))
    style.legend_below(ax, 3 if by_rate else 1)
    return style.label(ax, "step", "loss")


def gap_by_step(result: Result, runs: pd.DataFrame | None = None, ax: Axes | None = None) -> Axes:
    """For each solver's best setting, how far the loss is above the least that any run found."""
    runs, ax = result.runs if runs is None else runs, style.axes(ax)
    repeats = [runs[name] for name in ("seed", "fold") if name in runs]
    least = (-runs.objective).groupby(repeats).transform("min")
    shown = _thinned(result.steps)
    for i, (solver, own) in enumerate(runs.groupby("solver", sort=False)):
        settings = own.groupby(result.settings, dropna=False, sort=False)
        ranks = pd.DataFrame(
            {"loss": -settings.objective.mean().round(9), "steps": settings.steps.mean()}
        )
        best = own[
            settings.ngroup()
            == ranks.reset_index(drop=True).sort_values(["loss", "steps"]).index[0]
        ]
        gaps = -result.traces[np.ix_(best.index, shown)] - least[best.index].to_numpy()[:, None]
        gaps = np.quantile(gaps.clip(1e-15), _BAND, axis=0)
        # The line ends where the last run stopped.
        end = np.searchsorted(result.steps[shown], best.steps.max()) + 1
        rate = _describe("learning_rate", best.learning_rate.iloc[0])
        name = f"{solver}, {rate}" if rate else solver
        _band(ax, result.steps[shown][:end], gaps[:, :end], name, style.line_style(i))
    ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    ax.set_yscale("log")
    style.legend_below(ax)
    return style.label(ax, "step", "loss above the least found")


def loss_by_rate(result: Result, runs: pd.DataFrame | None = None, ax: Axes | None = None) -> Axes:
    """The final loss against the learning rate, with gradient ascent's stability limits 2/L."""
    runs, ax = result.runs if runs is None else runs, style.axes(ax)
    runs = runs[runs.learning_rate > 0]
    others = [name for name in result.settings if name != "learning_rate"]
    crosses = []
    for i, (name, part) in enumerate(split(runs, others, MOST_LINES)):
        loss = (-part.objective).groupby(part.learning_rate).quantile(list(_BAND)).unstack()
        look = style.line_style(i) | {"marker": "." if len(loss) < 100 else ""}
        _band(ax, loss.index, loss.to_numpy().T, name, look)
        crosses.append(
            loss[0.5][(part.status == "diverged").groupby(part.learning_rate).mean() >= 0.5]
        )
    ax.set_xscale("log")
    start = -result.traces[runs.index, 0].min()
    _loss_scale(ax, -runs.objective.to_numpy(), start)
    diverged = pd.concat(crosses)
    if len(diverged):
        marks = diverged.iloc[:: len(diverged) // 100 + 1].clip(upper=ax.get_ylim()[1])
        ax.plot(
            marks.index, marks, "x", color="black", markersize=4, clip_on=False, label="diverged"
        )
    _mark_limits(ax, result.limits, runs)
    style.legend_below(ax, 3)
    return style.label(ax, "learning rate α", "final loss")


def held_out(
    result: Result,
    x: str,
    y: str = "test_error",
    runs: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean of outcome `y` against setting `x`, with bars of one standard error."""
    runs, ax = result.runs if runs is None else runs, style.axes(ax)
    others = [name for name in result.settings if name != x]
    values = runs[x].dropna()
    numeric = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
    for i, (name, part) in enumerate(split(runs, others, MOST_LINES)):
        outcome = (
            part.groupby(x, sort=numeric)[y].agg(["mean", "sem"]).replace([np.inf, -np.inf], np.nan)
        )
        look = style.line_style(i) | {"label": style.literal(name)}
        if numeric and len(outcome) <= 1 < values.nunique():  # This setting has no such axis.
            ax.axhline(
                np.nan_to_num(part[y].mean(), nan=np.nan, neginf=np.nan),
                **look | {"linestyle": ":"},
            )
            continue
        places = outcome.index if numeric else [style.literal(v) for v in outcome.index]
        look |= {} if numeric else {"linestyle": "none"}
        ax.errorbar(
            places, outcome["mean"], outcome["sem"].fillna(0), marker=".", elinewidth=0.8, **look
        )
    if not numeric:
        ax.tick_params(axis="x", labelrotation=30)
    elif values.max() > 10 * values[values > 0].min():
        ax.set_xscale(
            "symlog", linthresh=values[values > 0].min()
        ) if values.min() <= 0 else ax.set_xscale("log")
    style.legend_below(ax)
    return style.label(ax, x.replace("_", " "), y.replace("_", " "))


def _thinned(steps: np.ndarray) -> np.ndarray:
    return np.unique(np.r_[0, np.geomspace(1, len(steps), _MOST_POINTS).round() - 1]).astype(int)


def _band(ax: Axes, x: Any, quantiles: np.ndarray, name: Any, look: dict[str, Any]) -> None:
    low, middle, high = quantiles.clip(-1e30, 1e30)
    ax.plot(x, middle, linewidth=1.3, label=style.literal(name), **look)
    if (high > low).any():
        ax.fill_between(x, low, high, color=look["color"], alpha=0.2, linewidth=0)


def _loss_scale(ax: Axes, losses: np.ndarray, start: float) -> None:
    """Keep the starting loss in view, and let runs that blow up leave the top."""
    losses = losses[np.isfinite(losses)]
    if not len(losses):
        return
    low, high = losses.min(), max(losses.max(), start)
    if low > 0:
        ax.set_yscale("log")
        top = min(high, 100 * start) * 1.2
        ax.set_ylim(max(low, top * 1e-16) / 1.1, top)
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top < 1000 * low else (1,)))
        if top < 3 * low:
            ax.set_yscale("linear")
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.3g}"))
        ax.yaxis.set_minor_formatter(NullFormatter())
    elif high > start + 100 * (start - low) > start:
        ax.set_ylim(low - (start - low) / 20, start + 3 * (start - low))


def _mark_limits(ax: Axes, limits: pd.DataFrame, runs: pd.DataFrame) -> None:
    ascent = runs[runs.solver.isin(["gradient_ascent", "sgd"])]
    if ascent.empty or limits.empty:
        return
    keys = [name for name in limits if name not in ("at_start", "at_optimum")]
    own = limits.merge(ascent[keys].drop_duplicates().astype(limits[keys].dtypes))
    for column, dashes, name in [
        ("at_start", ":", "2/L at the start"),
        ("at_optimum", "--", "2/L at the optimum"),
    ]:
        for i, limit in enumerate(own[column].dropna()[:MOST_LINES]):
            ax.axvline(
                limit, color=style.GREY, linestyle=dashes, linewidth=1, label=name * (i == 0)
            )
