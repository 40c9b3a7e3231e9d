"""The `lincls` command. Each subcommand imports what it needs when it runs, so --help is instant."""

import os
from typing import Any

import click
from platformdirs import user_cache_path

from lincls_jax.cli.notes import notes
from lincls_jax.cli.sweep import sweep
from lincls_jax.cli.verify import verify
from lincls_jax.errors import InputError


class _BadInput(click.ClickException):
    exit_code = 2


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _BadInput(" ".join(str(error).splitlines())) from error


@click.group(
    cls=_Group,
    commands=[notes, sweep, verify],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="lincls_jax")
def main() -> None:
    """Linear classification on JAX.

    Exits with 0 on success, 1 if a check or a fit fails, and 2 on bad input.
    """
    _keep_compiled_code()


def _keep_compiled_code() -> None:
    """Have JAX cache its compiled code in a folder that only this user can write to."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = user_cache_path("lincls_jax")
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
        except OSError:
            return  # A read-only home costs only time.
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
