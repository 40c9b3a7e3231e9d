"""Writing a table of results, in which users' text stays text."""

import re
import shutil
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, time
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lincls_jax.data.atomic import replacing
from lincls_jax.data.tables import limits
from lincls_jax.errors import InputError

_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")


def write_table(frames: Iterable[pd.DataFrame], path: str | Path) -> None:
    """Write frames end to end, in the format of the extension: whole or not at all."""
    write = _WRITERS[check_output(path)]
    with replacing(path) as draft:
        write(iter(frames), draft)


def check_output(path: str | Path) -> str:
    """The extension, if `write_table` knows it. Lets a command refuse before it does the work."""
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise InputError(f"Cannot write {path}: its name must end in {', '.join(_WRITERS)}.")
    return suffix


def delimited_text(frames: Iterable[pd.DataFrame], delimiter: str = ",") -> Iterator[str]:
    """CSV in which an apostrophe precedes any text that a spreadsheet would run as a formula."""
    for i, frame in enumerate(frames):
        guarded = _map_text(frame, _guard).rename(columns=_guard)
        yield guarded.to_csv(sep=delimiter, index=False, header=i == 0, lineterminator="\n")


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


def _write_delimited(frames: Iterator[pd.DataFrame], path: Path, delimiter: str) -> None:
    is_ascii = True
    with TemporaryFile(dir=path.parent) as body, path.open("wb") as file:
        for text in delimited_text(frames, delimiter):
            body.write(text.encode())
            is_ascii &= text.isascii()
        # Without a byte-order mark, Excel reads anything beyond ASCII in the wrong encoding.
        file.write(b"" if is_ascii else BOM_UTF8)
        body.seek(0)
        shutil.copyfileobj(body, file)


def _write_parquet(frames: Iterator[pd.DataFrame], path: Path) -> None:
    first = _arrow(next(frames))
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], map(_arrow, frames)):
            writer.write_table(table)


def _arrow(frame: pd.DataFrame) -> pa.Table:
    """A column has one type here, so one that mixes types becomes text."""
    objects = {name: cells.dropna() for name, cells in frame.items() if cells.dtype == object}
    mixed = [name for name, cells in objects.items() if len(set(map(type, cells))) > 1]
    return pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "string")), preserve_index=False)


def _write_workbook(frames: Iterator[pd.DataFrame], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def stored(cell: Any) -> Any:
        if pd.isna(cell) is True:
            return None
        if _is_native(cell):
            return cell
        text = WriteOnlyCell(sheet, _escaped(cell))
        text.data_type = "s"  # openpyxl takes a leading = for a formula
        return text

    parts = []
    for part in frames:
        parts.append(part)
        if sum(map(len, parts)) >= 2**20:
            raise InputError(
                "A workbook holds 1,048,576 rows, which is too few. Write Parquet or CSV."
            )
    frame = pd.concat(parts)
    limits.check("For a workbook, the result", frame.shape[1], 2**14, "columns")
    _check_lengths(frame)
    with path.open("wb") as file:
        book = Workbook(write_only=True)
        sheet = book.create_sheet("results")
        for row in [frame.columns, *frame.itertuples(index=False, name=None)]:
            sheet.append([stored(cell) for cell in row])
        book.save(file)


def _escaped(cell: Any) -> str:
    return _NOT_XML.sub(lambda c: f"_x{ord(c[0]):04X}_", str(cell))


def _check_lengths(frame: pd.DataFrame) -> None:
    """openpyxl would cut a long cell in silence."""
    for name, cells in frame.items():
        texts = () if pd.api.types.is_numeric_dtype(cells) else cells
        for row, cell in enumerate([name, *texts], 1):
            length = len(_escaped(cell).encode("utf-16-le")) // 2  # As Excel counts.
            subject = f"For a workbook, row {row} of column {str(name)[:60]!r}"
            limits.check(subject, length, 2**15 - 1, "characters", " Write Parquet or CSV.")


def _is_native(cell: Any) -> bool:
    """Whether a spreadsheet can hold the value.

    It keeps 15 digits of an ID, no date before 1900, no time zone and nothing below a millisecond.
    """
    if isinstance(cell, int | np.integer):
        return abs(int(cell)) < 10**15
    if isinstance(cell, date) and cell.year < 1900:
        return False
    if isinstance(cell, datetime | time):
        return not (cell.tzinfo or cell.microsecond % 1000 or getattr(cell, "nanosecond", 0))
    return isinstance(cell, date) or (isinstance(cell, float | np.floating) and np.isfinite(cell))


_WRITERS: dict[str, Callable[[Iterator[pd.DataFrame], Path], None]] = {
    ".csv": partial(_write_delimited, delimiter=","),
    ".tsv": partial(_write_delimited, delimiter="\t"),
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
}
