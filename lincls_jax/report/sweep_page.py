"""A sweep's figures and its page."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes

from lincls_jax.data.atomic import replacing
from lincls_jax.report import curves
from lincls_jax.report.facets import faceted, varying
from lincls_jax.report.page import Code, Picture, Section, Table, write_page
from lincls_jax.sweeps.result import Result

_MOST_ROWS = 100
_SHOWN = ["status", "steps", "log_likelihood", "test_log_likelihood", "test_error", "excess_error"]
_BANDS = " With several seeds or folds, a line is their median and its band holds 80% of them."
_CAPTIONS = {
    "loss_by_step": "The loss at each step, for up to eight settings in a panel." + _BANDS,
    "loss_by_rate": "The final loss. Gradient ascent is stable below 2/L, where L is the largest "
    "curvature." + _BANDS,
    "solvers": "Each solver at its best setting." + _BANDS,
}
_BARS = "The mean over seeds and folds, with bars of one standard error."

Drawing = tuple[Axes, str]  # With a remark on what it leaves out.


def write_sweep_report(result: Result, folder: Path) -> None:
    """Write `figures/`, and then `report.html`."""
    (folder / "figures").mkdir(exist_ok=True)
    pictures = [
        _saved(ax, _CAPTIONS.get(name, _BARS) + remark, folder / "figures" / name)
        for name, (ax, remark) in chain(_solver_figures(result), _score_figures(result))
    ]
    statuses = result.runs.groupby(["solver", "status"], sort=False).size().unstack(fill_value=0)
    config = [
        f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in _abridged(result.config).items()
    ]
    best = best_table(result)
    cut = f"The first {_MOST_ROWS} of {len(best):,}." if len(best) > _MOST_ROWS else ""
    sections = [
        Section("Best settings", [Table(best.head(_MOST_ROWS), cut)]),
        Section("How the runs ended", [Table(statuses.reset_index())]),
        *([Section("Figures", pictures)] if pictures else []),
        Section("Config", [Code("\n".join(config))]),
    ]
    summary = (
        f"runs.csv lists all {len(result.runs):,} runs, and sweep.json holds the whole config."
    )
    write_page(folder / "report.html", "Sweep", summary, sections)


def best_table(result: Result) -> pd.DataFrame:
    """`result.best()`, without the columns that say nothing."""
    best, solvers = result.best(), result.runs.groupby("solver")
    own = result.settings[result.settings.index("solver") :]
    chosen = [k for k in own if k in ("solver", "learning_rate") or solvers[k].nunique().max() > 1]
    problem = varying(result.runs, result.settings[: -len(own)])
    return best[[*problem, *chosen, *(k for k in _SHOWN if k in best)]].dropna(axis=1, how="all")


def _saved(ax: Axes, caption: str, stem: Path) -> Picture:
    picture = Picture.of(ax, caption)
    with replacing(stem.with_suffix(".png")) as draft:
        draft.write_bytes(picture.png)
    figure: Any = ax.get_figure(root=True)
    figure.set_layout_engine("none")  # The picture has just laid it out.
    # Many journals refuse matplotlib's usual Type 3 fonts.
    with replacing(stem.with_suffix(".pdf")) as draft, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(draft, metadata={"CreationDate": None})
    return picture


def _solver_figures(result: Result) -> Iterator[tuple[str, Drawing]]:
    runs, problem = result.runs[result.runs.solver != "auto"], result.problem_settings
    rated = curves.with_rates(runs)
    by_rate = (rated.groupby("solver").learning_rate.nunique() > 1).any()
    if len(runs):
        panels = (
            [name for name in result.settings if name != "learning_rate"] if by_rate else problem
        )
        yield "loss_by_step", faceted(curves.loss_by_step, result, runs, panels)
    if len(rated):
        yield "loss_by_rate", faceted(curves.loss_by_rate, result, rated, problem)
    if runs.solver.nunique() > 1:
        yield "solvers", faceted(curves.gap_by_step, result, runs, problem)


def _score_figures(result: Result) -> Iterator[tuple[str, Drawing]]:
    """Against the setting with the most values. Without a trace, the training scores will do."""
    runs, settings = result.runs, result.settings
    x = max(settings, key=lambda name: (runs[name].nunique(), name == "model"))
    panels = [name for name in settings[: settings.index("model")] if name != x]
    if "test_error" in runs:
        scores = ["test_error", "test_log_likelihood", "excess_error"]
    else:
        scores = ["error", "log_likelihood"] if (runs.solver == "auto").all() else []
    for score in (name for name in scores if name in runs):
        # A criterion is not on the scale of a log-likelihood.
        own = runs[~runs.model.isin(result.criteria)] if "likelihood" in score else runs
        if len(own):
            yield score, faceted(partial(curves.held_out, x=x, y=score), result, own, panels)


def _abridged(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _abridged(entry) for key, entry in value.items()}
    if isinstance(value, list):
        shown = value if len(value) <= 8 else [*value[:2], f"… {len(value) - 3} more …", value[-1]]
        return [_abridged(entry) for entry in shown]
    return value
