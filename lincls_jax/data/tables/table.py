"""A file's cells under their names, before any column has a role."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lincls_jax.data.arrow import is_moment, is_number
from lincls_jax.data.tables.options import ReadOptions
from lincls_jax.errors import InputError, listing, option

# An Arrow chunked array. A workbook's column may mix types, so it is a NumPy array of objects.
Cells: TypeAlias = Any


@dataclass(frozen=True)
class Request:
    """What a reader is asked for."""

    path: Path
    options: ReadOptions
    expected: Collection[str]  # names by which to recognise the header and the sheet
    as_text: Callable[[str], bool]  # by name: the columns in which 007 must not become 7
    in_blocks: bool = False  # whether a large table may stay on disk


@dataclass(frozen=True)
class Table:
    path: Path
    options: ReadOptions
    columns: Mapping[str, Cells]
    rows: Any  # an array or a range: each row's number as an editor or a spreadsheet shows it
    row_word: str = "row"
    decimal: str | None = "."  # None if the file leaves it open
    notices: list[str] = field(default_factory=list)
    index: Collection[str] = ()  # the columns that the file declares to be a saved row index
    on_disk: ClassVar[bool] = False

    def take(self, keep: np.ndarray) -> "Table":
        columns = {
            name: cells[keep] if isinstance(cells, np.ndarray) else cells.filter(keep)
            for name, cells in self.columns.items()
        }
        return replace(self, columns=columns, rows=self.rows[keep])

    def blocks(self, names: Sequence[str], size: int) -> Iterator["Table"]:
        """These columns of a table on disk, `size` rows at a time."""
        raise NotImplementedError

    def text_head(self, name: str, size: int) -> "Table | None":
        """The first rows of a column that is on disk, unless it holds numbers."""
        return None

    def cell(self, name: str, index: int) -> Any:
        cells = self.columns[name]
        return cells[index] if isinstance(cells, np.ndarray) else cells[index].as_py()

    def distinct(self, name: str) -> tuple[np.ndarray, list[Any]]:
        """Each row's index into the column's different values, and those values."""
        cells = self.columns[name]
        if isinstance(cells, np.ndarray):
            codes, values = pd.factorize(cells, use_na_sentinel=False)
            return codes, list(values)
        if pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType):
            raise InputError(
                f"{self.path}: column {name!r} holds {cells.type}, not single values. "
                f"Leave it out with " + option("drop", [name]) + "."
            )
        whole = cells.dictionary_encode().combine_chunks()
        if not whole.null_count:
            return whole.indices.to_numpy(), whole.dictionary.to_pylist()
        values = whole.dictionary.to_pylist()
        return whole.indices.fill_null(len(values)).to_numpy(), [*values, None]

    def where(self, chosen: np.ndarray, most: int = 3) -> str:
        """`lines 4 and 9`, for a mask over the rows."""
        places = np.flatnonzero(chosen)
        shown = listing(int(self.rows[i]) for i in places[:most])
        if len(places) > most:
            shown = f"{shown.replace(' and', ',')} and {len(places) - most:,} more"
        return f"{self.row_word}{'s' * (len(places) > 1)} {shown}"

    def fault(self, name: str, chosen: np.ndarray, problem: str) -> InputError:
        """The error for the first of the `chosen` cells of a column."""
        index, others = int(chosen.argmax()), int(chosen.sum()) - 1
        value = repr(str(self.cell(name, index))[:60])
        return InputError(
            f"{self.path}, {self.row_word} {self.rows[index]}, column {name!r}: "
            f"{value}{f' (like {others:,} more)' if others else ''} " + problem
        )


def is_numeric(cells: Cells) -> bool:
    """Whether the file's own reader has already parsed the whole column as numbers."""
    return isinstance(cells, pa.ChunkedArray) and is_number(cells.type)


def is_dated(cells: Cells) -> bool:
    """Whether the file stores the column as dates, and has any."""
    return (
        isinstance(cells, pa.ChunkedArray)
        and is_moment(cells.type)
        and cells.null_count < len(cells)
    )


def supported(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """In a type that Arrow's functions all support."""
    if pa.types.is_binary(cells.type) or pa.types.is_null(cells.type) or _has_far_date(cells):
        return cells.cast(pa.string())
    return cells.cast(pa.float32()) if pa.types.is_float16(cells.type) else cells


def _has_far_date(cells: pa.ChunkedArray) -> bool:
    """Python's years run from 1 to 9999. As text, any other is reported like a stray cell."""
    if is_moment(cells.type):
        try:
            pc.min_max(cells).as_py()
        except (OverflowError, ValueError):
            return True
    return False
