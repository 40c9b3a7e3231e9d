"""Reading a column's cells in a given role. Each different value is looked at once."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lincls_jax.data.arrow import floats
from lincls_jax.data.tables.dates import read_date
from lincls_jax.data.tables.numerals import Readings, proven, read_number, read_quantity
from lincls_jax.data.tables.schema import Column
from lincls_jax.data.tables.spelling import (
    MISSING,
    MISSING_NUMBER,
    as_label,
    clean,
    label_key,
    natural_order,
)
from lincls_jax.data.tables.table import Table, is_dated, is_numeric
from lincls_jax.errors import listing, option


def present(table: Table, cell: Any, usual: frozenset[str] = MISSING_NUMBER) -> Any:
    """The cell, cleaned if it is text, or None if it spells a missing value."""
    if cell is None or cell != cell:
        return None
    if not isinstance(cell, str) and not table.options.missing:
        return cell
    text = clean(cell)
    if text.casefold() in usual or any(_same(text, extra) for extra in table.options.missing):
        return None
    return text if isinstance(cell, str) else cell


def read_numbers(table: Table, name: str, unit: str = "") -> pa.ChunkedArray:
    cells = table.columns[name]
    numbers = floats(cells) if is_numeric(cells) else _parse_numbers(table, name, unit)
    numbers = _less_markers(table, numbers, read_number, ".")
    if np.isfinite(pc.sum(numbers, min_count=0).as_py()):  # one pass clears a clean column
        return numbers
    if (infinite := np.isinf(numbers.to_numpy())).any():
        advice = "Correct it, or count it as missing with " + option("missing", ["inf"]) + "."
        raise table.fault(name, infinite, "is infinite. " + advice)
    return pc.if_else(pc.is_nan(numbers), None, numbers)


def read_dates(table: Table, name: str, order: str | None) -> tuple[pa.ChunkedArray, str | None]:
    """Days since 1970, and the order of day and month: the one the cells prove, else `order`."""
    if is_dated(cells := table.columns[name]):
        days = floats(cells, seconds=86_400)
        return _less_markers(table, days, read_date, order or "dmy"), order
    codes, readings = _readings(table, name, read_date, "a date")
    days, order = _settle(readings, order)
    if (undecided := np.isinf(days)[codes]).any():
        raise table.fault(
            name,
            undecided,
            "could have the day or the month first. Give "
            + option("date_order", "dmy")
            + " or mdy.",
        )
    return column_of(days[codes]), order


def read_labels(
    table: Table, name: str, exact: bool, known: tuple[str, ...] = ()
) -> tuple[np.ndarray, list[str | None]]:
    """Each row's index into a list of cleaned spellings, in which None is a missing cell."""
    codes, cells = table.distinct(name)
    usual = frozenset({""}) if exact else MISSING
    if "+" in known or "+" in cells:
        usual -= {"-"}
    return codes, [None if present(table, c, usual) is None else as_label(clean(c)) for c in cells]


def find_categories(table: Table, name: str, exact: bool) -> Column:
    """A column's categories in order, each under its commonest spelling."""
    codes, labels = read_labels(table, name, exact)
    groups: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for label, n in zip(labels, np.bincount(codes).tolist(), strict=True):
        if label is not None:
            groups[label if exact else label_key(label)][label] += n
    names = {key: min(seen, key=lambda s: (-seen[s], len(s), s)) for key, seen in groups.items()}
    if not exact and set(names) <= {"false", "true"}:
        names = {key: key.title() for key in names}
    merged = [f"{listing(seen, 4)} as {names[k]!r}" for k, seen in groups.items() if len(seen) > 1]
    if merged:
        table.notices.append(
            f"Column {name!r}: read {'; '.join(merged[:3])}{'; and more' * (len(merged) > 3)}. "
            f"To keep spellings apart, give " + option("categorical", [name]) + "."
        )
    if exact and (doubtful := [label for label in groups if label.casefold() in MISSING]):
        table.notices.append(
            f"Column {name!r}: {doubtful[0]!r} is a category. If it marks a missing value, give "
            + option("missing", [doubtful[0]])
            + "."
        )
    return Column(name, "category", tuple(sorted(names.values(), key=natural_order)), exact)


def read_categories(table: Table, name: str, column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Each row's category number or NaN, and which rows hold a label that is no category."""
    key: Callable[[str], str] = str if column.exact else label_key
    known = {key(category): i for i, category in enumerate(column.categories)}
    codes, labels = read_labels(table, name, column.exact, column.categories)
    numbers = np.array([np.nan if s is None else known.get(key(s), np.nan) for s in labels], float)
    unseen = np.isnan(numbers) & np.array([label is not None for label in labels])
    return numbers[codes], unseen[codes]


def column_of(numbers: np.ndarray) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array(numbers, mask=np.isnan(numbers))])


def rank(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different numbers in order, and each row's place among them. NaN stays NaN."""
    found = np.unique(numbers[~np.isnan(numbers)])
    return found, np.where(np.isnan(numbers), np.nan, np.searchsorted(found, numbers))


def _less_markers(
    table: Table, values: pa.ChunkedArray, read: Callable[[Any], Readings], convention: str
) -> pa.ChunkedArray:
    """With null for each value that the user has said is missing."""
    readings = map(read, table.options.missing)
    markers = [reading[convention] for reading in readings if convention in reading]
    return pc.if_else(pc.is_in(values, pa.array(markers)), None, values) if markers else values


def _same(text: str, spelling: str) -> bool:
    return text.casefold() == clean(spelling).casefold()


def _parse_numbers(table: Table, name: str, unit: str) -> pa.ChunkedArray:
    def read(cell: Any) -> Readings:
        readings, written = read_quantity(cell)
        return readings if written in ("", unit) else {}

    codes, readings = _readings(table, name, read, f"a number{f' in {unit}' if unit else ''}")
    numbers, mark = _settle(readings, table.decimal)
    ambiguous = np.array([len(set((r or {}).values())) > 1 for r in readings])[codes]
    if ambiguous.any():
        first = int(ambiguous.argmax())
        cell = clean(table.cell(name, first))
        point, comma = (f"{value:.15g}" for value in read(cell).values())
        if mark is None:
            advice = "Give " + option("decimal", ".") + " for the first, or a comma for the second."
            raise table.fault(name, ambiguous, f"could be {point} or {comma}. " + advice)
        if mark not in cell:
            table.notices.append(f"Column {name!r}: read {cell!r} as {numbers[codes[first]]:.15g}.")
    return column_of(numbers[codes])


def _readings(
    table: Table, name: str, read: Callable[[Any], Readings], kind: str
) -> tuple[np.ndarray, list[Readings | None]]:
    """Each row's index into the readings of the different cells, with None for a missing one."""
    codes, cells = table.distinct(name)
    readings = [None if (c := present(table, cell)) is None else read(c) for cell in cells]
    if (stray := np.array([reading == {} for reading in readings])[codes]).any():
        example = clean(table.cell(name, int(stray.argmax())))[:60]
        if read is read_date and example.isdigit():
            kind += " (if it is a spreadsheet's serial number, save the column formatted as dates)"
        raise table.fault(
            name,
            stray,
            f"is not {kind}. Correct it, count it as missing with "
            + option("missing", [example])
            + ", "
            "or fit with " + option("categorical", [name]) + " or " + option("drop", [name]) + ".",
        )
    return codes, readings


def _settle(readings: list[Readings | None], fallback: str | None) -> tuple[np.ndarray, str | None]:
    """Values under the convention that the column proves, else under `fallback`, and which it was.

    A missing cell is NaN, and one that is still ambiguous is infinite.
    """
    shown = proven(filter(None, readings))
    convention = shown.pop() if len(shown) == 1 else fallback

    def value(reading: Readings | None) -> float:
        if reading is None:
            return np.nan
        if len(values := set(reading.values())) == 1:
            return values.pop()
        return reading[convention] if convention else np.inf

    return np.array([value(reading) for reading in readings]), convention
