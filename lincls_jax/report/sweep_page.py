"""A sweep's figures and its page."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from lincls_jax.data.atomic import replacing
from lincls_jax.report import curves, style
from lincls_jax.report.page import Code, Picture, Section, Table, write_page
from lincls_jax.sweeps.result import Result

MOST_PANELS = 12
_MOST_ROWS = 100
_BANDS = " With several seeds or folds, a line is their median and its band holds 80% of them."


def write_sweep_report(result: Result, folder: Path) -> None:
    """Write `figures/`, and then `report.html`."""
    (folder / "figures").mkdir(exist_ok=True)
    pictures = []
    for name, caption, ax in _figures(result):
        pictures.append(Picture.of(ax, caption))
        with replacing(folder / "figures" / f"{name}.png") as draft:
            draft.write_bytes(pictures[-1].png)
        figure: Any = ax.get_figure(root=True)
        figure.set_layout_engine("none")  # The picture has just laid it out.
        with replacing(folder / "figures" / f"{name}.pdf") as draft:
            figure.savefig(draft, metadata={"CreationDate": None})
    statuses = result.runs.groupby(["solver", "status"], sort=False).size().unstack(fill_value=0)
    config = {key: _abridged(value) for key, value in result.config.items() if key != "criteria"}
    sections = [
        Section("Best settings", [Table(best_table(result).head(_MOST_ROWS))]),
        Section("How the runs ended", [Table(statuses.reset_index())]),
        *([Section("Figures", pictures)] if pictures else []),
        Section(
            "Config",
            [
                Code(
                    "\n".join(
                        f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in config.items()
                    )
                )
            ],
        ),
    ]
    summary = f"{len(result.runs):,} runs. runs.csv lists them all, and sweep.json holds the whole config."
    write_page(folder / "report.html", "Sweep", summary, sections)


def best_table(result: Result) -> pd.DataFrame:
    """`result.best()`, without the columns that say nothing."""
    best = result.best()
    settings = [
        n
        for n in result.settings
        if n in ("solver", "learning_rate") or curves.varying(result.runs, [n])
    ]
    outcomes = [
        "status",
        "steps",
        "log_likelihood",
        "test_log_likelihood",
        "test_error",
        "excess_error",
    ]
    return best[[*settings, *(name for name in outcomes if name in best)]].dropna(axis=1, how="all")


def problem_columns(result: Result) -> list[str]:
    """The settings that change what is being maximised, as opposed to how."""
    return [*result.settings[: result.settings.index("solver")], "l2"]


def faceted(
    plot: Callable[..., Axes], result: Result, runs: pd.DataFrame, columns: list[str]
) -> tuple[Axes, str]:
    """One panel for each value of the columns, and a remark if some had to be left out."""
    parts = list(curves.split(runs, columns, MOST_PANELS))
    for ax, (title, part) in zip(style.panels(len(parts)), parts, strict=True):
        plot(result, runs=part, ax=ax).set_title(style.literal(title), fontsize=10, wrap=True)
    total = len(runs[columns].drop_duplicates()) if columns else 1
    return ax, f" {len(parts)} of {total} settings are shown." * (total > len(parts))


def _figures(result: Result) -> Iterator[tuple[str, str, Axes]]:
    runs, problem = result.runs, problem_columns(result)
    traced = runs[runs.solver != "auto"]
    if len(traced):
        others = [name for name in result.settings if name != "learning_rate"]
        ax, remark = faceted(curves.loss_by_step, result, traced, others)
        yield (
            "loss_by_step",
            "The loss at each step, for up to eight learning rates." + remark + _BANDS,
            ax,
        )
    if (runs.learning_rate > 0).any():
        ax, remark = faceted(curves.loss_by_rate, result, runs[runs.learning_rate > 0], problem)
        yield (
            "loss_by_rate",
            "The final loss. Gradient ascent is stable below 2/L, where L is the largest curvature."
            + remark,
            ax,
        )
    if traced.solver.nunique() > 1:
        ax, remark = faceted(curves.gap_by_step, result, traced, problem)
        yield "solvers", "Each solver at its best setting." + remark, ax
    if "test_error" in runs:
        x = max(result.settings, key=lambda name: (runs[name].nunique(), name == "model"))
        left, right = style.panels(2)
        plot = partial(curves.held_out, result, x)
        plot("test_error", ax=left), plot("test_log_likelihood", ax=right)
        yield (
            "held_out",
            "Held-out scores: the mean over seeds and folds, and its standard error.",
            left,
        )


def _abridged(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _abridged(entry) for key, entry in value.items()}
    if isinstance(value, list):
        shown = value if len(value) <= 8 else [*value[:2], f"… {len(value) - 3} more …", value[-1]]
        return [_abridged(entry) for entry in shown]
    return value
