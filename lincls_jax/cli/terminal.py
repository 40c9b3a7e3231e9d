"""Progress and notices on stderr, and tables on stdout."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import click

from lincls_jax.cli.advice import for_terminal

_LOG_EVERY = 5.0  # Seconds between lines, when stderr is a file.


def notice(text: str) -> None:
    click.echo(text, err=True)


class Notices(list[str]):
    """Call it with a message of the library, to print that for a terminal's user and keep it."""

    def __call__(self, message: str) -> None:
        self.append(for_terminal(message))
        notice(self[-1])


@contextmanager
def progress(unit: str) -> Iterator[Callable[[int, int], None]]:
    """Yield `update(done, total)`. A terminal gets a bar, and a log a line now and then."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = bars.BarColumn(), bars.MofNCompleteColumn(), unit, bars.TimeRemainingColumn(), "left"
    with bars.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task, logged = bar.add_task(unit, total=None), -float("inf")

        def update(done: int, total: int) -> None:
            nonlocal logged
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and (
                done == total or time.monotonic() > logged + _LOG_EVERY
            ):
                logged, left = time.monotonic(), bar.tasks[0].time_remaining
                notice(
                    f"{done:,} of {total:,} {unit}"
                    + (f", {timedelta(seconds=left)} left" if left else "")
                )

        yield update


def show(frame: Any) -> None:
    """Print a DataFrame whole, however narrow the terminal."""
    click.echo(frame.to_string(index=False, na_rep="", float_format="{:.6g}".format))


def show_text(frame: Any) -> None:
    """Print a DataFrame of text, aligned to the left."""
    rows = [list(frame.columns), *frame.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def echo_json(data: Any) -> None:
    """JSON has no NaN or infinity, so they become null."""
    click.echo(json.dumps(json.loads(json.dumps(data), parse_constant=lambda _: None), indent=2))
