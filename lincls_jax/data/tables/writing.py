"""Writing a table of results, in which users' text stays text."""

import re
from collections.abc import Callable
from datetime import date, datetime, time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lincls_jax.data.atomic import replacing
from lincls_jax.data.tables import limits
from lincls_jax.errors import InputError

_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write a frame, without its index, in the format of the extension: whole or not at all."""
    write = _WRITERS[check_output(path)]
    with replacing(path) as draft:
        write(frame, draft)


def check_output(path: str | Path) -> str:
    """The extension, if `write_table` knows it. Lets a command refuse before it does the work."""
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise InputError(f"Cannot write {path}: its name must end in {', '.join(_WRITERS)}.")
    return suffix


def delimited_text(frame: pd.DataFrame, delimiter: str = ",") -> str:
    """CSV in which an apostrophe precedes any text that a spreadsheet would run as a formula."""
    guarded = _map_text(frame, _guard).rename(columns=_guard)
    return guarded.to_csv(sep=delimiter, index=False, lineterminator="\n")


def _guard(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    cell = re.sub(r"\r\n?", "\n", cell) if "\r" in cell else cell  # else it would not be quoted
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _map_text(frame: pd.DataFrame, change: Callable[[Any], Any]) -> pd.DataFrame:
    changed = frame.copy(deep=False)
    for name in frame:
        if not pd.api.types.is_numeric_dtype(frame[name]):
            cells = [change(cell) for cell in frame[name].astype(object)]
            changed[name] = pd.Series(cells, frame.index, object)
    return changed


def _write_delimited(frame: pd.DataFrame, path: Path, delimiter: str) -> None:
    text = delimited_text(frame, delimiter)
    # Without a byte-order mark, Excel reads anything beyond ASCII in the wrong encoding.
    path.write_text(text, "utf-8" if text.isascii() else "utf-8-sig", newline="")


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    """A column has one type here, so one that mixes types becomes text."""
    mixed = [name for name in frame if pd.api.types.infer_dtype(frame[name]).startswith("mixed")]
    frame.astype(dict.fromkeys(mixed, "string")).to_parquet(path, index=False)


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def stored(cell: Any) -> Any:
        if pd.isna(cell) is True:
            return None
        if _is_native(cell):
            return cell
        text = WriteOnlyCell(sheet, _NOT_XML.sub(lambda c: f"_x{ord(c[0]):04X}_", str(cell)))
        text.data_type = "s"  # openpyxl takes a leading = for a formula
        return text

    limits.check("For a workbook, the result", len(frame), 2**20 - 1, "rows")
    limits.check("For a workbook, the result", frame.shape[1], 2**14, "columns")
    with path.open("wb") as file:
        book = Workbook(write_only=True)
        sheet = book.create_sheet("results")
        for row in [frame.columns, *frame.itertuples(index=False, name=None)]:
            sheet.append([stored(cell) for cell in row])
        book.save(file)


def _is_native(cell: Any) -> bool:
    """Whether a spreadsheet can hold the value. It keeps 15 digits of an ID, and no time zone."""
    if isinstance(cell, int | np.integer):
        return abs(int(cell)) < 10**15
    if isinstance(cell, datetime | time):
        return cell.tzinfo is None
    return isinstance(cell, date) or (isinstance(cell, float | np.floating) and np.isfinite(cell))


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".csv": partial(_write_delimited, delimiter=","),
    ".tsv": partial(_write_delimited, delimiter="\t"),
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
}
