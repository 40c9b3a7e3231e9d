"""`lincls verify`: the notes' formulas, or a user's own, against autodiff."""

import json
import sys
import textwrap
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lincls_jax.errors import InputError, listing
from lincls_jax.progress import progress

if TYPE_CHECKING:
    from lincls_jax.derivations import Finding

_OPTIONAL = ("grad", "hessian", "symmetric", "estimate", "goal")


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
def verify(file: Path | None, as_json: bool) -> None:
    """Check hand derivations against autodiff.

    Without FILE, checks every formula of the notes. FILE is a Python file that defines a JAX
    function `f`, a point `at`, and any of `grad`, `hessian`, `estimate`, `symmetric` and `goal`,
    as lincls_jax.check takes them. Exits with 1 if a check fails.
    """
    data, text = _notes() if file is None else _script(file)
    click.echo(json.dumps(data, indent=2, allow_nan=False) if as_json else text)
    if not data["ok"]:
        raise click.exceptions.Exit(1)


def _script(file: Path) -> tuple[dict[str, Any], str]:
    import jax

    from lincls_jax.data.scripts import load_script
    from lincls_jax.derivations import check

    # Whatever the user's code prints must not mix with the result.
    with jax.enable_x64(), redirect_stdout(sys.stderr):
        names = load_script(file)
        if missing := [name for name in ("f", "at") if name not in names]:
            raise InputError(
                f"{file} does not define {listing(missing)}. It needs a function f, a point at, "
                "and the formulas to check as grad, hessian or estimate."
            )
        # After `from jax import grad, hessian`, those names are not the user's formulas.
        given = {
            name: names[name]
            for name in _OPTIONAL
            if name in names and names[name] is not getattr(jax, name, None)
        }
        if not given.keys() & {"grad", "hessian", "estimate"}:
            raise InputError(f"{file} defines no grad, hessian or estimate: nothing to check.")
        report = check(names["f"], names["at"], **given)
    return report.to_dict(), str(report)


def _notes() -> tuple[dict[str, Any], str]:
    from lincls_jax.derivations import verify_notes
    from lincls_jax.derivations.report import jsonable

    with progress("claims") as update:
        findings = verify_notes(update)
    data = {"ok": all(finding.ok for finding in findings), "findings": list(map(asdict, findings))}
    return jsonable(data), _table(findings)


def _table(findings: "list[Finding]") -> str:
    lines = [f"  {'id':<19}{'verdict':<13}{'error':>7}  as written"]
    for topic, group in groupby(findings, lambda finding: finding.topic):
        lines += ["", click.style(topic, bold=True)]
        lines += [line for finding in group for line in _rows(finding)]
    counts = Counter(finding.verdict for finding in findings)
    tally = ", ".join(f"{verdict}: {count}" for verdict, count in counts.items())
    surprises = [finding.id for finding in findings if not finding.ok]
    outcome = (
        f"Not as expected: {listing(surprises, len(surprises))}."
        if surprises
        else "Each formula that should hold does, and each known mistake is caught."
    )
    return "\n".join([*lines, "", f"{len(findings)} claims ({tally}).", outcome])


def _rows(finding: "Finding") -> list[str]:
    colour = "red" if not finding.ok else "green" if finding.verdict == "holds" else "yellow"
    verdict = click.style(f"{finding.verdict:<13}", fg=colour)
    rows = [f"  {finding.id:<19}{verdict}{finding.error:>7.2g}  {finding.written}"]
    if finding.corrected_error is not None:
        rows.append(f"{finding.corrected_error:>41.2g}  → {finding.corrected}")
    return rows + [" " * 43 + line for line in textwrap.wrap(finding.remark, 57)]
