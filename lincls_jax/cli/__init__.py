"""The `lincls` command. Each subcommand imports what it needs when it runs, so --help is instant."""

from typing import Any

import click

from lincls_jax.cli import process
from lincls_jax.cli.compare import compare
from lincls_jax.cli.fit import fit
from lincls_jax.cli.notes import notes
from lincls_jax.cli.predict import predict
from lincls_jax.cli.sweep import sweep
from lincls_jax.cli.verify import verify
from lincls_jax.errors import InputError, spell


class _BadInput(click.ClickException):
    exit_code = 2


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            message = spell(error, "config" if ctx.invoked_subcommand == sweep.name else "terminal")
            raise _BadInput(" ".join(message.splitlines())) from error


@click.group(
    cls=_Group,
    commands=[compare, fit, notes, predict, sweep, verify],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="lincls_jax")
def main() -> None:
    """Linear classification on JAX.

    Exits with 0 on success, 1 if a check or a fit fails, and 2 on bad input.
    """
    process.write_utf8()
    process.share_the_machine()
    process.keep_compiled_code()
    process.collect_garbage_rarely()
