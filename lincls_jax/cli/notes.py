"""`lincls notes`: the main job."""

from pathlib import Path
from typing import Any

import click

from lincls_jax.cli import process
from lincls_jax.cli.terminal import show
from lincls_jax.progress import progress


@click.command()
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="results/notes",
    show_default=True,
    help="The folder for report.html.",
)
def notes(out: Path) -> None:
    """Run the lecture notes end to end, and write one report.

    Fits every model to the notes' exam scores, checks every derivation against autodiff, and
    sweeps learning rates. Exits with 1 if a derivation does not behave as expected.
    """
    process.compile_quickly()
    # The checks and the sweeps both spend their time in Python, where threads would take turns.
    with progress("sections") as update, process.aside(_verify) as findings:
        from lincls_jax.workflows.notes import run_notes

        outcome = run_notes(out, update, findings)
    show(outcome.models)
    click.echo(f"\n{outcome.verification}\nThe report is {outcome.report}")
    if not outcome.ok:
        raise click.exceptions.Exit(1)


def _verify() -> list[Any]:
    from lincls_jax.derivations import verify_notes

    return verify_notes()
