"""Reading a table for a fitted model to predict."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lincls_jax.data.tables.cells import column_of, read_categories, read_dates, read_numbers
from lincls_jax.data.tables.files import read_table
from lincls_jax.data.tables.gaps import describe, find_gaps, incomplete
from lincls_jax.data.tables.numerals import read_number
from lincls_jax.data.tables.options import DEFAULTS, ReadOptions, option
from lincls_jax.data.tables.schema import Column, Schema, Values
from lincls_jax.data.tables.spelling import count, find_name, name_key, require_name
from lincls_jax.data.tables.table import Request, Table, is_numeric
from lincls_jax.errors import InputError, listing


@dataclass(frozen=True)
class PredictionTable:
    values: Values  # of the usable rows
    usable: np.ndarray  # for each row of the file, whether it can be predicted
    others: pd.DataFrame  # for each row of the file, the columns that the model does not use
    notices: tuple[str, ...]

    def result(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """One row for each row of the file: its other columns, then its prediction or blanks."""
        spread = predictions.set_axis(np.flatnonzero(self.usable))
        if not self.usable.all():  # whole numbers would otherwise turn into floats
            whole = spread.select_dtypes("integer").columns
            spread = spread.astype(dict.fromkeys(whole, "Int64")).reindex(self.others.index)
        renamed = {name: f"{name} (input)" for name in predictions}
        return self.others.rename(columns=renamed).join(spread)


def read_for_prediction(
    path: str | Path, schema: Schema, options: ReadOptions = DEFAULTS, *, keep_missing: bool = False
) -> PredictionTable:
    """Read a file's columns, in any order, in the roles that they had in training.

    A missing cell or an unseen category is an error, unless `options.drop_missing` leaves its row
    without a prediction, or `keep_missing` passes it on as missing to a model that can skip it.
    """
    options = replace(options, missing=(*schema.missing, *options.missing))
    numeric = {name_key(column.name) for column in schema.used if column.role == "number"}
    numeric -= {name_key(column.name) for column in schema.used if column.role != "number"}
    expected = [column.name for column in schema.used]
    table = read_table(Request(Path(path), options, expected, lambda n: name_key(n) not in numeric))
    sources = _match(table, schema)
    lenient = keep_missing or options.drop_missing
    values = {c.name: _read(table, sources[c.name], c, lenient) for c in schema.used}
    usable = _usable_rows(table, {sources[name]: values[name] for name in values}, keep_missing)
    typed = pa.table(values) if usable.all() else pa.table(values).filter(usable)
    unused = table.columns.keys() - sources.values()
    others = {name: _as_written(table, name) for name in table.columns if name in unused}
    frame = pd.DataFrame(others, index=range(len(usable)))
    return PredictionTable(typed, usable, frame, tuple(table.notices))


def read_names(path: str | Path, options: ReadOptions = DEFAULTS) -> list[str]:
    """The names of a file's columns, in order, less those that `options.drop` lists."""
    table = read_table(Request(Path(path), options, [], lambda _: False))
    if options.header_row is None and any(map(read_number, table.columns)):
        raise InputError(
            f"{path} begins with {listing(table.columns, 3)}, which may be names or data. Give "
            f"{option('header_row', 0)} if it has no header, and otherwise the header's row."
        )
    dropped = {require_name(name, table.columns) for name in options.drop}
    return [name for name in table.columns if name not in dropped]


def _match(table: Table, schema: Schema) -> dict[str, str]:
    """The file's name for each column of the model."""
    # A column that training knew under exactly its name cannot stand in for another.
    known = {schema.target, *(column.name for column in schema.columns)}
    spare = [name for name in table.columns if name not in known]
    sources = {}
    for column in schema.used:
        if column.name in table.columns:
            sources[column.name] = column.name
        elif found := find_name(column.name, spare):
            sources[column.name] = found
            spare.remove(found)
    if absent := [column.name for column in schema.used if column.name not in sources]:
        raise InputError(
            f"{table.path} lacks {listing(absent)}, which the model needs. "
            f"Its columns are {listing(table.columns, 12)}."
        )
    return sources


def _read(table: Table, name: str, column: Column, lenient: bool) -> pa.ChunkedArray:
    if column.role == "number":
        flags = _flags(table, name)
        return read_numbers(table, name, column.unit) if flags is None else column_of(flags)
    if column.role == "date":
        days, order = read_dates(table, name, table.options.date_order or column.date_order)
        if order:
            first = "day" if order == "dmy" else "month"
            table.notices.append(
                f"Column {name!r}: a date such as 01/02/2024 has the {first} first."
            )
        return days
    codes, unseen = read_categories(table, name, column)
    if unseen.any():
        problem = f"was not seen in training, which had {listing(column.categories)}."
        if not lenient:
            advice = f"Correct it, or leave such rows unpredicted with {option('drop_missing')}."
            raise table.fault(name, unseen, f"{problem} {advice}")
        table.notices.append(str(table.fault(name, unseen, f"{problem} It counts as missing.")))
    return column_of(codes)


def _flags(table: Table, name: str) -> np.ndarray | None:
    """1 and 0 for a column of true and false, which is how pandas saves its dummies."""
    if is_numeric(table.columns[name]):
        return None
    codes, others = read_categories(table, name, Column(name, "category", ("false", "true")))
    return None if others.any() else codes


def _usable_rows(table: Table, values: dict[str, pa.ChunkedArray], keep: bool) -> np.ndarray:
    gaps = find_gaps(values)
    lost = incomplete(table, {} if keep else gaps)
    if gaps:
        cells = describe(table, gaps)
        if keep:
            table.notices.append(f"Predicted from the other columns, for {cells}.")
        elif lost.all():
            raise InputError(f"{table.path} has no complete row. It has {cells}.")
        elif table.options.drop_missing:
            table.notices.append(f"No prediction in {count(int(lost.sum()), 'row')}, for {cells}.")
        else:
            raise InputError(
                f"{table.path} has {cells}. Fill them in, or leave those rows unpredicted with "
                f"{option('drop_missing')}."
            )
    return ~lost


def _as_written(table: Table, name: str) -> Any:
    cells = table.columns[name]
    if isinstance(cells, np.ndarray):  # a workbook stores the ID 17 as 17.0
        whole = [int(c) if isinstance(c, float) and c.is_integer() else c for c in cells]
        return pd.Series([None if cell == "" else cell for cell in whole], dtype=object)
    return pd.arrays.ArrowExtensionArray(cells)
