"""A table's columns in their roles, whether they are held in memory or read again in each pass."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lincls_jax.data.arrow import piece_rows
from lincls_jax.data.tables.cells import column_of, read_categories, read_dates, read_numbers
from lincls_jax.data.tables.gaps import Gaps, find_gaps
from lincls_jax.data.tables.schema import Column, Values
from lincls_jax.data.tables.table import Table, is_numeric
from lincls_jax.progress import progress


@dataclass(frozen=True)
class Typed:
    """Each column is checked whole, once, and then added. All keys are the file's names."""

    table: Table
    columns: dict[str, Column] = field(default_factory=dict)
    gaps: Gaps = field(default_factory=dict)
    held: dict[str, pa.ChunkedArray] = field(default_factory=dict)

    def add(self, name: str, column: Column, cells: pa.ChunkedArray) -> None:
        self.columns[name] = column
        self.gaps.update(find_gaps(name, cells))
        if not self.table.on_disk:
            self.held[name] = cells

    def cells(self, name: str) -> pa.ChunkedArray:
        if name in self.held:
            return self.held[name]
        column = self.columns[name]
        if column.role == "number":
            return numbers_or_flags(self.table, name, column.unit)
        if column.role == "date":
            return read_dates(self.table, name, column.date_order)[0]
        return column_of(read_categories(self.table, name, column)[0])

    def values(self) -> Values:
        return pa.table({column.name: self.cells(name) for name, column in self.columns.items()})

    def take(self, keep: np.ndarray) -> "Typed":
        gaps = {name: rows.filter(keep) for name, rows in self.gaps.items()}
        return Typed(
            self.table.take(keep),
            dict(self.columns),
            {name: rows for name, rows in gaps.items() if pc.any(rows).as_py()},
            {name: cells.filter(keep) for name, cells in self.held.items()},
        )

    def blocks(self, others: Sequence[str] = (), wider: int = 0) -> Iterator["Typed"]:
        """Consecutive rows in memory, with room for `wider` more cells in each."""
        if not self.table.on_disk:
            return iter([self])
        width = sum(max(len(column.categories), 1) for column in self.columns.values())
        size = piece_rows(width + len(others) + wider)
        tables = self.table.blocks([*self.columns, *others], size)
        return (Typed(table, self.columns) for table in tables)


def progress_of(table: Table, unit: str) -> AbstractContextManager[Callable[[int, int], None]]:
    """Shown only for a table on disk, since any other takes no time."""
    return progress(unit) if table.on_disk else nullcontext(lambda done, total: None)


def checking(table: Table, names: Collection[str]) -> Iterator[str]:
    with progress_of(table, "columns checked") as update:
        for done, name in enumerate(names, 1):
            yield name
            update(done, len(names))


def numbers_or_flags(table: Table, name: str, unit: str) -> pa.ChunkedArray:
    """A column of true and false gives 1 and 0, since that is how pandas saves its dummies."""
    if not is_numeric(table.columns[name]):
        flags, others = read_categories(table, name, Column(name, "category", ("false", "true")))
        if not others.any():
            return column_of(flags)
    return read_numbers(table, name, unit)
