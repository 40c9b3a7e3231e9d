"""Parquet files as tables. A large one can stay on disk."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from lincls_jax.data.arrow import is_number
from lincls_jax.data.matrices import BLOCK_CELLS
from lincls_jax.data.parquet import Parquet, even, readable
from lincls_jax.data.tables import limits
from lincls_jax.data.tables.layout import column_names
from lincls_jax.data.tables.numerals import read_number
from lincls_jax.data.tables.table import Request, Table, supported

_COLUMN_BLOCK = 2**18  # Rows to read at a time, when a whole column is wanted.


def read_parquet(request: Request) -> Table:
    source, path, options = Parquet(request.path), request.path, request.options
    stored, n_rows = source.schema.names, source.n_rows
    fields = dict(zip(column_names(stored, request), stored, strict=True))
    on_disk = request.in_blocks and n_rows * len(fields) > limits.MAX_HELD_CELLS
    limits.check_shape(path, n_rows, len(fields), on_disk)
    if on_disk:
        table: Table = _OnDisk(path, options, _Columns(source, fields), range(1, n_rows + 1))
    else:
        columns = map(supported, next(source.tables(stored, n_rows)).columns)
        table = Table(
            path, options, dict(zip(fields, columns, strict=True)), np.arange(1, n_rows + 1)
        )
    numbered = [  # These would otherwise pass for numbers.
        name
        for name in fields
        if fields[name] in source.categorical and any(map(read_number, table.distinct(name)[1]))
    ]
    options = replace(options, categorical=(*options.categorical, *numbered))
    index = [name for name in fields if fields[name] in source.index]
    return replace(table, options=options, decimal=options.decimal or ".", index=index)


@dataclass(frozen=True)
class _Columns(Mapping[str, pa.ChunkedArray]):
    """Reads a column when it is asked for, and keeps only what it read last."""

    source: Parquet
    fields: dict[str, str]  # The name in the file of each column.
    keep: np.ndarray | None = None  # Which of the file's rows, if not all.
    last: dict[str, pa.ChunkedArray] = field(default_factory=dict, init=False)

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def __contains__(self, name: object) -> bool:
        return name in self.fields

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        if name not in self.last:
            self.last.clear()
            names = [name, *self._neighbours(name)]
            with readable(self.source.path):
                parts = [list(map(_compact, t.columns)) for t in self.tables(names, _COLUMN_BLOCK)]
                for each, *cells in zip(names, *parts, strict=True):
                    whole = pa.chunked_array(chunk for part in cells for chunk in part.chunks)
                    self.last[each] = supported(whole)
        return self.last[name]

    def _neighbours(self, name: str) -> Iterator[str]:
        """The next columns of numbers that a block has room for, since a wide file is slow to open."""
        later = list(self.fields)[list(self.fields).index(name) + 1 :]
        for other in later[: BLOCK_CELLS // self.source.n_rows]:
            if self.has_numbers(other):
                yield other

    def has_numbers(self, name: str) -> bool:
        return is_number(self.source.schema.field(self.fields[name]).type)

    def tables(self, names: Sequence[str], size: int) -> Iterator[pa.Table]:
        tables = self.source.tables([self.fields[name] for name in names], size)
        if (keep := self.keep) is None:
            return tables
        return even((t.filter(keep[i * size :][:size]) for i, t in enumerate(tables)), size)


def _compact(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text with each different value stored once."""
    is_text = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
    return cells.dictionary_encode() if is_text else cells


@dataclass(frozen=True)
class _OnDisk(Table):
    columns: _Columns
    on_disk = True

    def take(self, keep: np.ndarray) -> Table:
        assert self.columns.keep is None
        rows = np.arange(1, len(keep) + 1, dtype=np.min_scalar_type(len(keep)))[keep]
        return replace(self, columns=replace(self.columns, keep=keep), rows=rows)

    def text_head(self, name: str, size: int) -> Table | None:
        return None if self.columns.has_numbers(name) else next(self.blocks([name], size))

    def blocks(self, names: Sequence[str], size: int) -> Iterator[Table]:
        self.columns.last.clear()
        for i, table in enumerate(self.columns.tables(names, size)):
            with readable(self.path):
                columns = dict(zip(names, map(supported, table.columns), strict=True))
            # A block may lack the number that proves the decimal mark, so none is assumed.
            rows, decimal = self.rows[i * size :][:size], self.options.decimal
            yield Table(self.path, self.options, columns, rows, decimal=decimal)
