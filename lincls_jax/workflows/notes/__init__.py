"""The main job: the notes end to end, as one report."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from lincls_jax.errors import InputError
from lincls_jax.report.page import write_page
from lincls_jax.rows.threads import in_parallel
from lincls_jax.workflows.notes import derivations, family, iterations, optimisation


class Outcome(NamedTuple):
    report: Path
    models: pd.DataFrame
    verification: str
    ok: bool


# Each study computes its results on a worker thread, and is then drawn on the main one.
_STUDIES: dict[str, tuple[Callable[[], Any], Callable[[Any], Any]]] = {
    "family": (family.fit_all, family.table_section),
    "sigmoid": (derivations.sigmoid, derivations.sigmoid_section),
    "slider": (iterations.tracks, iterations.slider_section),
    "rates": (optimisation.learning_rates, optimisation.rates_section),
    "solvers": (optimisation.solvers, optimisation.solvers_section),
    "hand": (derivations.hand_gradients, derivations.hand_section),
    "squares": (optimisation.squared_error, optimisation.squares_section),
    "generative": (family.generative, family.generative_section),
    "quadratic": (family.quadratic, family.quadratic_section),
    "verify": (derivations.verify_notes, derivations.findings_section),
}


def run_notes(out: Path, on_progress: Callable[[int, int], None]) -> Outcome:
    if (out / "sweep.json").exists():
        raise InputError(
            f"{out} holds a sweep, whose report this would replace. Choose another folder."
        )
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from None
    results, sections = {}, {}
    # The two longest start first, one on each core, and the rest fill in behind them.
    order = sorted(_STUDIES, key=lambda name: name not in ("slider", "verify"))
    on_progress(0, len(order))
    for name, result in zip(
        order, in_parallel(lambda name: _STUDIES[name][0](), order), strict=True
    ):
        results[name], sections[name] = result, _STUDIES[name][1](result)
        on_progress(len(sections), len(order))
    verification = derivations.tally(results["verify"])
    write_page(
        out / "report.html",
        "Linear classification: the notes, run end to end",
        "Every model in three sets of lecture notes (A, B and C), fitted to their own data, with "
        f"each hand derivation compared with autodiff. {verification}",
        [sections[name] for name in _STUDIES],
    )
    ok = all(finding.ok for finding in results["verify"])
    return Outcome(out / "report.html", results["family"], verification, ok)
