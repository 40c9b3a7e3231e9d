"""Reading a table for a fitted model to predict."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lincls_jax.data.tables.cells import column_of, read_categories, read_dates
from lincls_jax.data.tables.files import read_table
from lincls_jax.data.tables.gaps import Gaps, describe, incomplete
from lincls_jax.data.tables.numerals import read_number
from lincls_jax.data.tables.options import DEFAULTS, ReadOptions
from lincls_jax.data.tables.schema import Column, Schema, Values
from lincls_jax.data.tables.spelling import count, find_name, name_key, require_name
from lincls_jax.data.tables.table import Request, Table
from lincls_jax.data.tables.typed import Typed, checking, numbers_or_flags
from lincls_jax.errors import InputError, listing, option

_NULLABLE = {"i": "Int64", "u": "UInt64", "b": "boolean", "O": "string"}


@dataclass(frozen=True)
class PredictionTable:
    typed: Typed
    usable: np.ndarray  # for each row of the file, whether it can be predicted
    complete: bool  # whether all can be, in the whole file
    notices: tuple[str, ...] = ()

    @property
    def values(self) -> Values:
        """Of the usable rows."""
        values = self.typed.values()
        return values if self.usable.all() else values.filter(self.usable)

    def blocks(self, n_classes: int) -> Iterator["PredictionTable"]:
        """Consecutive rows in memory."""
        start = 0
        for block in self.typed.blocks(self._unused(), n_classes):
            stop = start + len(block.table.rows)
            yield PredictionTable(block, self.usable[start:stop], self.complete)
            start = stop

    def result(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """One row for each row of the file: its other columns, then its prediction or blanks."""
        others = pd.DataFrame(
            {name: _as_written(self.typed.table, name) for name in self._unused()},
            index=range(len(self.usable)),
        )
        spread = predictions.set_axis(np.flatnonzero(self.usable))
        if not self.complete:  # the labels need a type that can be blank
            kinds = {name: _NULLABLE.get(kind.kind, kind) for name, kind in spread.dtypes.items()}
            spread = spread.astype(kinds).reindex(others.index)
        renamed = {name: f"{name} (input)" for name in predictions}
        return others.rename(columns=renamed).join(spread)

    def _unused(self) -> list[str]:
        return [name for name in self.typed.table.columns if name not in self.typed.columns]


def read_for_prediction(
    path: str | Path, schema: Schema, options: ReadOptions = DEFAULTS, *, keep_missing: bool = False
) -> PredictionTable:
    """Read a file's columns, in any order, in the roles that they had in training.

    A missing cell or an unseen category is an error, unless `options.drop_missing` leaves its row
    without a prediction, or `keep_missing` passes it on as missing to a model that can skip it.
    A large Parquet table is checked whole, and stays on disk.
    """
    options = replace(options, missing=(*schema.missing, *options.missing))
    numeric = {name_key(column.name) for column in schema.used if column.role == "number"}
    numeric -= {name_key(column.name) for column in schema.used if column.role != "number"}
    expected = [column.name for column in schema.used]
    request = Request(Path(path), options, expected, lambda n: name_key(n) not in numeric, True)
    table = read_table(request)
    sources, typed = _match(table, schema), Typed(table)
    lenient = keep_missing or options.drop_missing
    for name in checking(table, sources):
        typed.add(name, *_read(table, name, sources[name], lenient))
    usable = _usable_rows(table, typed.gaps, keep_missing)
    return PredictionTable(typed, usable, bool(usable.all()), tuple(table.notices))


def read_names(path: str | Path, options: ReadOptions = DEFAULTS) -> list[str]:
    """The names of a file's columns, in order, less those that `options.drop` lists."""
    table = read_table(Request(Path(path), options, [], lambda _: False, in_blocks=True))
    if options.header_row is None and any(map(read_number, table.columns)):
        raise InputError(
            f"{path} begins with {listing(table.columns, 3)}, which may be names or data. Give "
            + option("header_row", 0)
            + " if it has no header, and otherwise the header's row."
        )
    dropped = {require_name(name, table.columns) for name in options.drop}
    return [name for name in table.columns if name not in dropped]


def _match(table: Table, schema: Schema) -> dict[str, Column]:
    """Each column of the model, by the file's name for it."""
    # A column that training knew under exactly its name cannot stand in for another.
    known = {schema.target, *(column.name for column in schema.columns)}
    spare = [name for name in table.columns if name not in known]
    sources, absent = {}, []
    for column in schema.used:
        if column.name in table.columns:
            sources[column.name] = column
        elif found := find_name(column.name, spare):
            sources[found] = column
            spare.remove(found)
        else:
            absent.append(column.name)
    if absent:
        raise InputError(
            f"{table.path} lacks {listing(absent)}, which the model needs. "
            f"Its columns are {listing(table.columns, 12)}."
        )
    return sources


def _read(table: Table, name: str, column: Column, lenient: bool) -> tuple[Column, pa.ChunkedArray]:
    if column.role == "number":
        return column, numbers_or_flags(table, name, column.unit)
    if column.role == "date":
        days, order = read_dates(table, name, table.options.date_order or column.date_order)
        if order:
            first = "day" if order == "dmy" else "month"
            table.notices.append(
                f"Column {name!r}: a date such as 01/02/2024 has the {first} first."
            )
        return replace(column, date_order=order), days
    codes, unseen = read_categories(table, name, column)
    if unseen.any():
        problem = f"was not seen in training, which had {listing(column.categories)}."
        if not lenient:
            advice = (
                "Correct it, or leave such rows unpredicted with "
                + option("drop_missing", True)
                + "."
            )
            raise table.fault(name, unseen, f"{problem} " + advice)
        table.notices.append(str(table.fault(name, unseen, f"{problem} It counts as missing.")))
    return column, column_of(codes)


def _usable_rows(table: Table, gaps: Gaps, keep: bool) -> np.ndarray:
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
                + option("drop_missing", True)
                + "."
            )
    return ~lost


def _as_written(table: Table, name: str) -> Any:
    cells = table.columns[name]
    if isinstance(cells, np.ndarray):  # a workbook stores the ID 17 as 17.0
        whole = [
            int(c) if type(c) is float and c.is_integer() and abs(c) < 2**63 else c for c in cells
        ]
        return pd.Series([None if cell == "" else cell for cell in whole], dtype=object)
    return pd.arrays.ArrowExtensionArray(cells)
