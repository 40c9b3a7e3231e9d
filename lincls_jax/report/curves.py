"""Curves from a sweep's result. Each function takes and returns a matplotlib `Axes`.

`runs` selects rows of `result.runs`, and is all of them by default. The loss is the negative of
the objective. A line is the median over seeds and folds, and its band holds 80% of them.
"""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lincls_jax.errors import InputError, unknown
from lincls_jax.report import scales, style
from lincls_jax.report.facets import describe, split, varying
from lincls_jax.sweeps.result import SCORES, Result, selected

_PLAIN_ASCENT = ["gradient_ascent", "sgd"]  # The solvers whose stability limit is 2/L.
_MOST_LINES = 8
_MOST_POINTS = 400
_BAND = (0.1, 0.5, 0.9)
_LIMITS = {"at_start": (":", "2/L at the start"), "at_optimum": ("--", "2/L at the optimum")}
_AXES = {
    "learning_rate": "learning rate α",
    "l2": "penalty l2",
    "train_size": "training rows",
    "error": "training error",
    "log_likelihood": "training log-likelihood",
    "test_error": "held-out error",
    "test_log_likelihood": "held-out log-likelihood",
    "excess_error": "error beyond Bayes' rule",
}


def with_rates(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs whose learning rate has a place on a logarithmic axis."""
    return runs[runs.learning_rate.between(1e-100, 1e100)]


def loss_by_step(result: Result, runs: pd.DataFrame | None = None, ax: Axes | None = None) -> Axes:
    """The loss against the step, for up to eight settings."""
    runs, ax = selected(result.runs, runs), style.axes(ax)
    lines = list(split(runs, result.settings, _MOST_LINES))
    by_rate = varying(runs, result.settings) == ["learning_rate"]
    shown = _thinned(result.steps)
    losses = [-result.traces[np.ix_(part.index, shown)] for _, part in lines]
    for i, ((name, _), loss) in enumerate(zip(lines, losses, strict=True)):
        look = {"color": style.shades(len(lines))[i]} if by_rate else style.line_style(i)
        # Large rates oscillate, so they go behind.
        look |= {"zorder": 2 - i / 100}
        _band(ax, result.steps[shown], _quantiles(loss), name, look)
    scales.for_steps(ax)
    scales.for_losses(ax, np.concatenate(losses), start=max(loss[:, 0].max() for loss in losses))
    _legend(ax)
    return style.label(ax, "step", "loss")


def gap_by_step(result: Result, runs: pd.DataFrame | None = None, ax: Axes | None = None) -> Axes:
    """For each solver's best setting, how far the loss is above the least that any run found."""
    runs, ax = selected(result.runs, runs), style.axes(ax)
    for i, (solver, own) in enumerate(runs.groupby("solver", sort=False)):
        best = _best_setting(own, result.settings)
        # The line ends where the last run stopped.
        shown = _thinned(result.steps[: np.searchsorted(result.steps, best.steps.max()) + 1])
        gaps = _quantiles(result.gaps(best)[:, shown].clip(1e-15))
        rate = describe("learning_rate", best.learning_rate.iloc[0])
        name = f"{solver}, {rate}" if rate else solver
        _band(ax, result.steps[shown], gaps, name, style.line_style(i))
    scales.for_steps(ax)
    ax.set_yscale("log")
    start = result.gaps(runs.iloc[:: len(runs) // 100 + 1])[:, 0].max()
    if start > 0:  # Runs that blow up leave the top.
        lowest = min(np.min(line.get_ydata()) for line in ax.lines)
        ax.set_ylim(min(lowest, start) / 3, min(3 * ax.dataLim.y1, 100 * start))
    _legend(ax)
    return style.label(ax, "step", "loss above the least found")


def loss_by_rate(result: Result, runs: pd.DataFrame | None = None, ax: Axes | None = None) -> Axes:
    """The final loss against the learning rate, with gradient ascent's stability limits 2/L."""
    runs, ax = with_rates(selected(result.runs, runs)), style.axes(ax)
    if runs.empty:
        raise InputError("None of these runs has a learning rate.")
    others = [name for name in result.settings if name != "learning_rate"]
    diverged = []
    for i, (name, part) in enumerate(split(runs, others, _MOST_LINES)):
        loss = (-part.objective).groupby(part.learning_rate).quantile(list(_BAND)).unstack()
        look = style.line_style(i) | {"marker": "." if len(loss) < 100 else ""}
        _band(ax, loss.index, loss.to_numpy().T, name, look)
        share = (part.status == "diverged").groupby(part.learning_rate).mean()
        diverged.append(loss[0.5][share >= 0.5])
    ax.set_xscale("log")
    scales.for_losses(ax, -runs.objective.to_numpy(), start=-result.traces[runs.index, 0].min())
    _mark_diverged(ax, pd.concat(diverged))
    _mark_limits(ax, result, runs[runs.solver.isin(_PLAIN_ASCENT)])
    _legend(ax)
    return style.label(ax, _AXES["learning_rate"], "final loss")


def held_out(
    result: Result,
    x: str,
    y: str = "test_error",
    runs: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean of outcome `y` against setting `x`, with bars of one standard error."""
    runs, ax = selected(result.runs, runs), style.axes(ax)
    if x not in runs:
        raise unknown("setting", x, result.settings)
    if y not in (outcomes := runs.select_dtypes(["number", "bool"])):
        if y in SCORES and "test_error" not in runs:
            raise InputError(f"This sweep held out no rows, so it has no {y}. Try y='error'.")
        raise unknown("outcome", y, outcomes)
    values = runs[x].dropna()
    numeric = values.dtype.kind in "iuf"
    others = [name for name in result.settings if name != x]
    for i, (name, part) in enumerate(split(runs, others, _MOST_LINES)):
        look: dict[str, Any] = style.line_style(i) | {"label": style.literal(fill(name, 60))}
        if numeric and part[x].nunique() <= 1 < values.nunique():  # This line has no such axis.
            look["linestyle"] = ":"
            ax.axhline(_means_and_errors(part[y], part.model).iloc[0, 0], **look)
            continue
        outcome = _means_and_errors(part[y], part[x], sort=numeric)
        places = outcome.index if numeric else [style.literal(v) for v in outcome.index]
        look |= {"marker": "."} if numeric else {"marker": "o", "linestyle": "none"}
        ax.errorbar(places, outcome["mean"], outcome["sem"].fillna(0), elinewidth=0.8, **look)
    if numeric:
        scales.for_setting(ax, values)
    else:
        ax.tick_params(axis="x", labelrotation=30 * (values.nunique() > 4))
        ax.margins(x=0.15)
    _legend(ax)
    return style.label(ax, *(_AXES.get(name, name.replace("_", " ")) for name in (x, y)))


def _means_and_errors(values: pd.Series, by: pd.Series, sort: bool = True) -> pd.DataFrame:
    """A setting with a failed run has no mean, and leaves a gap."""
    grouped = values.where(np.isfinite(values)).groupby(by, sort=sort)
    return grouped.agg(["mean", "sem"]).where(grouped.count() == grouped.size(), axis=0)


def _best_setting(runs: pd.DataFrame, settings: list[str]) -> pd.DataFrame:
    """The runs of the setting with the least mean loss, and then the fewest steps."""
    grouped = runs.groupby(settings, dropna=False, sort=False)
    ranks = grouped.steps.mean(), -grouped.objective.mean().round(9)
    return runs[grouped.ngroup() == np.lexsort(ranks)[0]]


def _thinned(steps: np.ndarray) -> np.ndarray:
    spread = (f(1, len(steps), _MOST_POINTS // 2) for f in (np.geomspace, np.linspace))
    return np.unique(np.concatenate(list(spread)).round()).astype(int) - 1


def _quantiles(values: np.ndarray) -> np.ndarray:
    return np.quantile(values.clip(-1e30, 1e30), _BAND, axis=0)


def _band(ax: Axes, x: Any, quantiles: np.ndarray, name: Any, look: dict[str, Any]) -> None:
    low, middle, high = quantiles.clip(-1e30, 1e30)
    ax.plot(x, middle, linewidth=1.3, label=style.literal(fill(name, 60)), **look)
    if (high > low).any():
        ax.fill_between(x, low, high, color=look["color"], alpha=0.2, linewidth=0)


def _legend(ax: Axes) -> None:
    """With as many columns as fit under a panel."""
    longest = max(map(len, ax.get_legend_handles_labels()[1]), default=0)
    style.legend_below(ax, max(1, min(4, 68 // (longest + 8))))


def _mark_diverged(ax: Axes, losses: pd.Series) -> None:
    if len(losses):
        marks = losses.iloc[:: len(losses) // 100 + 1].clip(upper=ax.get_ylim()[1])
        ax.plot(marks.index, marks, "kx", markersize=4, clip_on=False, label="diverged")


def _mark_limits(ax: Axes, result: Result, runs: pd.DataFrame) -> None:
    if runs.empty or result.limits.empty:
        return
    keys = result.limits.columns.drop(list(_LIMITS))
    own = result.limits.astype(runs[keys].dtypes).merge(runs[keys].drop_duplicates())
    for column, (dashes, name) in _LIMITS.items():
        for i, limit in enumerate(own[column].dropna()[:_MOST_LINES]):
            look: dict[str, Any] = {"color": style.GREY, "linestyle": dashes, "linewidth": 1}
            ax.axvline(limit, label=name if i == 0 else "", **look)
