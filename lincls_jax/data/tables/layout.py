"""Where the table lies among a file's titles, units, totals and notes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lincls_jax.data.tables import limits
from lincls_jax.data.tables.dates import read_date
from lincls_jax.data.tables.numerals import read_number
from lincls_jax.data.tables.spelling import MISSING_NUMBER, clean, label_key, name_key
from lincls_jax.data.tables.table import Request, Table, is_numeric
from lincls_jax.errors import InputError, listing, option

HEAD_ROWS = 200  # the header is looked for in this many rows
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?")
_NAMELESS = re.compile(r"column \d+")
_PANDAS_NAMELESS = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")

Row = tuple[int, Sequence[Any]]  # its number, and its cells


@dataclass(frozen=True)
class Layout:
    names: list[str]
    sample: list[Row]  # the first rows of data
    notices: list[str]


def is_blank(cells: Sequence[Any]) -> bool:
    return not any(cell is not None and str(cell).strip() for cell in cells)


def is_nameless(name: str) -> bool:
    return bool(_NAMELESS.fullmatch(name))


def matches(cells: Sequence[Any], request: Request) -> int:
    """How many of the expected names a row has."""
    names = {name_key(cell) for cell in cells if cell != ""}
    return len(names.intersection(map(name_key, request.expected)))


def find_layout(head: list[Row], request: Request, row_word: str) -> Layout:
    """Find the header in a file's first rows, and the first row of data below it."""
    rows = [row for row in head if not is_blank(row[1])]
    if not rows:
        raise InputError(f"{request.path} is empty.")
    limits.check_shape(request.path, 0, max(len(cells) for _, cells in rows))
    if request.options.header_row == 0:
        return Layout(column_names([""] * len(rows[0][1]), request), rows, [])
    at = _header_index(rows, request, row_word)
    header, sample, notices = rows[at][1], rows[at + 1 :], []
    if at and request.options.header_row is None:
        notices.append(f"The header is {row_word} {rows[at][0]}. What is above it was skipped.")
    if _starts_with_units(sample):
        number, units = sample.pop(0)
        notices.append(f"Skipped {row_word} {number} as units: {listing(filter(None, units), 3)}.")
    if not sample:
        raise InputError(f"{request.path} has no rows of data below its header.")
    return Layout(column_names(header, request), sample, notices)


def column_names(header: Sequence[Any], request: Request) -> list[str]:
    names = _names(header)
    if repeated := [name for name, n in Counter(names).items() if n > 1]:
        raise InputError(
            f"{request.path}: more than one column is named {listing(repeated)}. Rename them, or "
            "give " + option("header_row") + " the row of the names, or 0 if there are none."
        )
    return names


def _names(header: Sequence[Any]) -> list[str]:
    """The names without their padding. A column that has none is `column 3`, by its position."""
    return [
        name if name and not _PANDAS_NAMELESS.fullmatch(name) else f"column {position}"
        for position, name in enumerate(map(clean, header), 1)
    ]


def trim(table: Table) -> Table:
    """The table less its empty margins, repeats of its header, and totals and notes below it."""
    columns = {
        name: cells
        for name, cells in table.columns.items()
        if not (is_nameless(name) and _is_empty(table, name))
    }
    table = replace(table, columns=columns)
    for what, find in (("a note", _notes), ("totals", _totals), ("a header", _headers)):
        if (found := find(table)).all():
            raise InputError(f"{table.path} has no rows of data below its header.")
        if found.any():
            table.notices.append(f"Skipped {table.where(found)} as {what}.")
            table = table.take(~found)
    return table


def _header_index(rows: list[Row], request: Request, row_word: str) -> int:
    path, wanted = request.path, request.options.header_row
    if wanted is not None:
        numbers = [number for number, _ in rows]
        if wanted not in numbers:
            raise InputError(f"{path} has no names in {row_word} {wanted}, the given header row.")
        return numbers.index(wanted)
    # The first cell does not count, since a saved index has no name.
    filled = [sum(cell != "" for cell in cells[1:]) for _, cells in rows]
    fullest = max(filled)
    at = next(i for i, n in enumerate(filled) if 2 * n >= fullest)
    if filled[at] == fullest and matches(rows[at][1], request) == len(request.expected):
        return at
    # A title or a row of data may hold a name too, but is shorter or has numbers beside it.
    scores = [
        (matches(cells, request), not any(map(read_number, cells)), n)
        for (_, cells), n in zip(rows, filled, strict=True)
    ]
    if max(scores)[0]:
        return scores.index(max(scores))
    number, cells = rows[at]
    found = matches(_names(cells), request)  # As `column 1` is, if its name is blank.
    by_position = any(is_nameless(name.lower()) for name in request.expected)
    if found < len(request.expected) and (by_position or _is_like_data(cells, rows[at + 1 :])):
        raise InputError(
            f"{path} has no column {listing(request.expected, 3)}. Its {row_word} {number} holds "
            f"{listing([clean(cell)[:60] for cell in cells])}. If that is data and there is no "
            "header, give " + option("header_row", 0) + ": the columns are then 'column 1', "
            "'column 2' and so on."
        )
    return at


def _is_like_data(cells: Sequence[Any], below: list[Row]) -> bool:
    """Whether a row has a number, a date, or a label that comes again in its column."""
    again = (a == b != "" for _, other in below for a, b in zip(cells, other, strict=False))
    return any(read_number(cell) or read_date(cell) for cell in cells) or any(again)


def _starts_with_units(sample: list[Row]) -> bool:
    """Whether the first row holds nothing but words, each of them above a number."""
    if len(sample) < 2:
        return False
    pairs = [pair for pair in zip(sample[0][1], sample[1][1], strict=False) if clean(pair[0])]
    return len(pairs) > 1 and all(
        read_number(below)
        and clean(cell).casefold() not in MISSING_NUMBER
        and not re.match(r"\W*\d", clean(cell))
        for cell, below in pairs
    )


def _is_empty(table: Table, name: str) -> bool:
    cells = table.columns[name]
    return (
        cells.null_count == len(cells) if is_numeric(cells) else is_blank(table.distinct(name)[1])
    )


def _filled(table: Table, index: int) -> dict[str, Any]:
    return {name: cell for name in table.columns if clean(cell := table.cell(name, index))}


def _notes(table: Table) -> np.ndarray:
    """The last rows, if a gap sets them apart and each is one piece of text."""
    found = np.zeros(len(table.rows), bool)
    for index in range(len(found) - 1, 0, -1):
        cells = list(_filled(table, index).values())
        if len(table.columns) < 2 or len(cells) != 1 or read_number(cells[0]):
            break
        found[index:] |= table.rows[index] > table.rows[index - 1] + 1
    return found


def _totals(table: Table) -> np.ndarray:
    """The last rows, if each holds only numbers after a word like `Total` that no other row has."""
    found = np.zeros(len(table.rows), bool)
    for index in range(len(found) - 1, 0, -1):
        filled = _filled(table, index)
        words = [name for name, cell in filled.items() if not read_number(cell)]
        if len(words) != 1 or words[0] != next(iter(filled)):
            break
        if not _TOTAL.fullmatch(label_key(clean(filled[words[0]]))):
            break
        codes, _ = table.distinct(words[0])
        if len(filled) == 1 or (codes == codes[index]).sum() > 1:
            break
        found[index] = True
    return found


def _headers(table: Table) -> np.ndarray:
    """The rows that repeat the names, as when files are joined end to end."""
    named = [name for name in table.columns if not is_nameless(name)]
    possible = len(named) > 1 and not any(is_numeric(table.columns[name]) for name in named)
    found = np.full(len(table.rows), possible)
    for name in named:
        if found.any():
            codes, values = table.distinct(name)
            found &= np.array([clean(value) == name for value in values])[codes]
    return found
