"""The report of one fit: what was read, the summary, how well it predicts, and the slider."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lincls_jax.report import diagnostics, style
from lincls_jax.report.page import Gallery, Picture, Section, Table, write_page
from lincls_jax.workflows.table.fit import Fitted
from lincls_jax.workflows.table.plane import table_slider
from lincls_jax.workflows.table.scoring import Predictions

# These keep the page small, however wide the table.
_MOST_ROWS, _MOST_COLUMNS, _MOST_NOTICES = 200, 20, 50


def write_fit_report(
    path: Path,
    source: str,
    fitted: Fitted,
    predictions: Predictions,
    notices: Sequence[str],
    seed: int,
) -> None:
    slider = table_slider(fitted.table, seed)
    more = [f"There were {len(notices) - _MOST_NOTICES:,} more notices."]
    shown = [*notices[:_MOST_NOTICES], *more * (len(notices) > _MOST_NOTICES)]
    sections = [
        Section("The table", [_abridged(fitted.roles), *shown]),
        _model_section(fitted),
        _quality_section(predictions, fitted.table.schema.classes),
        Section("Step by step", [slider or "No column has enough different values to draw."]),
    ]
    write_page(path, f"{fitted.name} on {source}", fitted.describe(), sections)


def _model_section(fitted: Fitted) -> Section:
    summary = fitted.summary
    index = summary.table.index.to_flat_index()
    terms = [": ".join(map(str, term)) if isinstance(term, tuple) else term for term in index]
    table = summary.table.reset_index(drop=True)
    table.insert(0, "", terms)
    facts = f"{summary.title}. The status is {summary.status}."
    if summary.log_likelihood is not None:
        facts += f" The log-likelihood is {summary.log_likelihood:.4f}."
    return Section("The model", [facts, _abridged(table), *summary.notes])


def _quality_section(predictions: Predictions, classes: tuple[Any, ...]) -> Section:
    labels = np.array(classes, object)
    y, scores = labels[predictions.y], predictions.scores
    which = "" if len(classes) == 2 else " Each class is set against the rest."
    if len(classes) > diagnostics.MOST_CURVES:
        which += f" The {diagnostics.MOST_CURVES} commonest are shown."
    figures: list[tuple[Any, np.ndarray, str]] = [
        (
            diagnostics.confusion,
            labels[predictions.predicted],
            "The confusion matrix. The shade is the share of the true class.",
        ),
        (diagnostics.roc, scores, f"The ROC curve.{which}"),
    ]
    text = predictions.describe()
    if predictions.probabilistic:
        caption = (
            f"Calibration, with 95% intervals. Honest probabilities follow the diagonal.{which}"
        )
        figures.append((diagnostics.calibration, np.exp(scores), caption))
    else:
        text += " This model gives no probabilities, so it has no calibration."
    with warnings.catch_warnings():
        # matplotlib's font lacks some scripts. The page's own text shows those names in full.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        pictures = [
            Picture.of(draw(y, values, labels, style.panels(1, size=(2.8, 3.1))[0]), caption)
            for draw, values, caption in figures
        ]
    return Section("How well it predicts", [text, Gallery(pictures)])


def _abridged(frame: pd.DataFrame) -> Table:
    shown = frame.iloc[:_MOST_ROWS, :_MOST_COLUMNS]
    cuts = zip(shown.shape, frame.shape, ("rows", "columns"), strict=True)
    return Table(
        shown, " ".join(f"The first {n} of {of:,} {what}." for n, of, what in cuts if n < of)
    )
