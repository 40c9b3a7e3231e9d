"""Excel workbooks."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from datetime import time
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from lincls_jax.data.tables import limits
from lincls_jax.data.tables.layout import HEAD_ROWS, Row, find_layout, is_blank, matches
from lincls_jax.data.tables.numerals import decimal_mark
from lincls_jax.data.tables.spelling import find_name
from lincls_jax.data.tables.table import Request, Table
from lincls_jax.errors import InputError, listing, option, unknown

_EXTENT = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')


def read_workbook(request: Request) -> Table:
    """The values that the spreadsheet last computed. A cell that shows an error is missing."""
    path, options = request.path, request.options
    _check_size(path)
    with CalamineWorkbook.from_path(path) as book:
        sheets = {name: _rows(book, name, path) for name in _candidates(book, options.sheet)}
        name = _choose(sheets, request)
        notices = [f"Read the sheet {name!r}."] if len(book.sheet_names) > 1 else []
    layout = find_layout(sheets[name][: (options.header_row or 0) + HEAD_ROWS], request, "row")
    body = [row for row in sheets[name] if row[0] >= layout.sample[0][0]]
    grid = np.array([[_plain(cell) for cell in cells] for _, cells in body], object)
    decimal = options.decimal or decimal_mark(grid[:HEAD_ROWS].flat, usual=".")
    columns = dict(zip(layout.names, grid.T, strict=True))
    rows = np.array([number for number, _ in body])
    return Table(path, options, columns, rows, "row", decimal, notices + layout.notices)


def _check_size(path: Path) -> None:
    """calamine allocates the whole rectangle up to a sheet's last cell, however little is in it."""
    limits.check_unpacked(path, limits.MAX_WORKBOOK_BYTES)
    for letters, rows in _extents(path):
        columns = sum((letter - ord("@")) * 26**i for i, letter in enumerate(reversed(letters)))
        sheet = f"{path}: a sheet that reaches to {(letters + rows).decode()}"
        limits.check(sheet, int(rows) * columns, limits.MAX_WORKBOOK_CELLS, "cells")


def _extents(path: Path) -> Iterator[tuple[bytes, bytes]]:
    with ZipFile(path) as archive:
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                with archive.open(name) as part:
                    yield from _EXTENT.findall(part.read(4096))


def _candidates(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    if wanted is None:
        usable = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        return [s.name for s in book.sheets_metadata if (s.typ, s.visible) == usable]
    name = find_name(wanted, book.sheet_names)
    if name is None:
        raise unknown("sheet", wanted, book.sheet_names)
    return [name]


def _rows(book: CalamineWorkbook, name: str, path: Path) -> list[Row]:
    """The rows that are not empty. A cell merged down several rows belongs to each of them."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    grid = sheet.to_python(skip_empty_area=False)
    if any(time in map(type, cells) for cells in grid):
        _restore_early_dates(grid, path, name)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for cells in grid[top + 1 : bottom + 1]:
            cells[left : left + 1] = grid[top][left : left + 1]
    margin = sheet.start[1] if sheet.start else 0
    return [(i, cells[margin:]) for i, cells in enumerate(grid, 1) if not is_blank(cells)]


def _restore_early_dates(grid: list[list[Any]], path: Path, name: str) -> None:
    """pandas and LibreOffice store a date before 1900 as a negative number of days.

    calamine keeps only its time of day. openpyxl is much slower, but keeps the date.
    """
    from openpyxl import load_workbook

    with (
        warnings.catch_warnings(action="ignore"),  # They name what openpyxl would lose on saving.
        closing(load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        rows = book[name].iter_rows(1, len(grid), 1, len(grid[0]), values_only=True)
        for cells, values in zip(grid, rows, strict=False):
            cells[:] = [v if type(c) is time else c for c, v in zip(cells, values, strict=True)]


def _choose(sheets: dict[str, list[Row]], request: Request) -> str:
    """The one sheet with a header that has the expected names."""

    def score(rows: list[Row]) -> tuple[int, bool]:
        # A sheet of notes may mention a name too, but not in the top row of a table.
        found = [matches(cells, request) for _, cells in rows[:HEAD_ROWS]]
        at = found.index(max(found))
        *above, width = (sum(cell != "" for cell in cells) for _, cells in rows[: at + 1])
        return max(found), at + 1 < len(rows) and width > max(above, default=1)

    filled = {name: rows for name, rows in sheets.items() if rows}
    if not filled:
        raise InputError(f"{request.path} is empty.")
    if len(filled) == 1:
        return next(iter(filled))
    scores = {name: score(rows) for name, rows in filled.items()}
    best = [name for name in scores if scores[name] == max(scores.values())]
    if len(best) > 1:
        raise InputError(
            f"{request.path}: the table could be on any of the sheets {listing(best)}. "
            f"Choose one, as with " + option("sheet", best[0]) + "."
        )
    return best[0]


def _plain(cell: Any) -> Any:
    """Python counts True as equal to 1, which would merge them."""
    return str(cell) if isinstance(cell, bool) else cell
