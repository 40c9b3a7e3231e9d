"""Progress and notices on stderr, and tables on stdout."""

import json
from typing import Any

import click

from lincls_jax.errors import spell


def notice(text: str) -> None:
    click.echo(text, err=True)


class Notices(list[str]):
    """Call it with a message of the library, to print that for a terminal's user and keep it."""

    def __call__(self, message: str) -> None:
        self.append(" ".join(spell(message, "terminal").splitlines()))
        notice(self[-1])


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
