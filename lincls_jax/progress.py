"""Progress on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

_LOG_EVERY = 5.0  # Seconds between lines, when stderr is a file.


@contextmanager
def progress(unit: str) -> Iterator[Callable[[int, int], None]]:
    """Yield `update(done, total)`. A terminal gets a bar, and a log a line now and then."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = bars.BarColumn(), bars.MofNCompleteColumn(), unit, bars.TimeRemainingColumn(), "left"
    with bars.Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=False,
    ) as bar:
        task, logged = bar.add_task(unit, total=None), -float("inf")

        def update(done: int, total: int) -> None:
            nonlocal logged
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and (
                done == total or time.monotonic() > logged + _LOG_EVERY
            ):
                logged, left = time.monotonic(), bar.tasks[0].time_remaining
                ending = f", {timedelta(seconds=left)} left" if left else ""
                print(f"{done:,} of {total:,} {unit}{ending}", file=sys.stderr, flush=True)

        yield update
