"""Parquet and NPZ files, whose columns come with their types."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lincls_jax.data.tables import limits
from lincls_jax.data.tables.layout import column_names
from lincls_jax.data.tables.numerals import read_number
from lincls_jax.data.tables.spelling import find_name
from lincls_jax.data.tables.table import Request, Table
from lincls_jax.errors import InputError, listing


def read_parquet(request: Request) -> Table:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(request.path) as file:
        limits.check_shape(request.path, file.metadata.num_rows, file.metadata.num_columns)
        body = file.read()
    body.validate(full=True)
    table = _table(request, body.column_names, body.columns, [])
    categorical = (*request.options.categorical, *_numbered_categories(body, table))
    return replace(table, options=replace(request.options, categorical=categorical))


def read_npz(request: Request) -> Table:
    """A vector is a column. A matrix `X` is `X1`, `X2`, …, or is named by `feature_names`."""
    limits.check_unpacked(request.path, limits.MAX_BYTES)
    with np.load(request.path, allow_pickle=False) as file:
        arrays = {key: np.asarray(file[key]) for key in file}
    given = np.ravel(arrays.pop("feature_names", [])).astype(str).tolist()
    length = _length(arrays, request)
    fitting = {k: a for k, a in arrays.items() if a.ndim in (1, 2) and len(a) == length and a.size}
    others = [key for key in arrays if key not in fitting]
    notices = [f"Left out {listing(others)}: not columns of {length:,} rows."] if others else []
    limits.check_shape(request.path, length, sum(a.size // length for a in fitting.values()))
    names: list[str] = []
    columns = []
    for key, array in fitting.items():
        vectors = np.ascontiguousarray(array.reshape(length, -1).T, array.dtype.newbyteorder("="))
        numbered = [f"{key}{j}" for j in range(1, len(vectors) + 1)]
        names += [key] if len(vectors) == 1 else given if len(given) == len(vectors) else numbered
        columns += [pa.chunked_array([_arrow(vector)]) for vector in vectors]
    return _table(request, names, columns, notices)


def _numbered_categories(body: pa.Table, table: Table) -> list[str]:
    """The columns that pandas saved as categories, and that would otherwise pass for numbers."""
    saved = (body.schema.pandas_metadata or {}).get("columns", [])
    declared = {column["field_name"] for column in saved if column["pandas_type"] == "categorical"}
    return [
        name
        for name, field in zip(table.columns, body.column_names, strict=True)
        if field in declared and any(map(read_number, table.distinct(name)[1]))
    ]


def _length(arrays: dict[str, np.ndarray], request: Request) -> int:
    """The length of an array that is asked for by name, else the length with the most cells."""
    cells: Counter[int] = Counter()
    named = {find_name(name, arrays) for name in request.expected}
    for key, array in arrays.items():
        if array.ndim and key in named:
            return len(array)
        cells[len(array) if array.ndim else 0] += array.size
    return max(cells, key=cells.__getitem__, default=0)


def _arrow(vector: np.ndarray) -> pa.Array:
    return pa.array(vector.astype(str) if vector.dtype.kind == "S" else vector)


def _table(
    request: Request, names: list[str], columns: list[pa.ChunkedArray], notices: list[str]
) -> Table:
    if not columns or not len(columns[0]):
        raise InputError(f"{request.path} has no rows of data.")
    named = dict(zip(column_names(names, request), map(_decoded, columns), strict=True))
    rows = np.arange(1, len(columns[0]) + 1)
    path, options = request.path, request.options
    return Table(path, options, named, rows, "row", options.decimal or ".", notices)


def _decoded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """In a type that Arrow's functions all support."""
    if pa.types.is_dictionary(cells.type):
        return cells.cast(cells.type.value_type)
    if pa.types.is_binary(cells.type) or pa.types.is_null(cells.type) or _has_far_date(cells):
        return cells.cast(pa.string())
    return cells.cast(pa.float32()) if pa.types.is_float16(cells.type) else cells


def _has_far_date(cells: pa.ChunkedArray) -> bool:
    """Python's years run from 1 to 9999. As text, any other is reported like a stray cell."""
    if pa.types.is_date(cells.type) or pa.types.is_timestamp(cells.type):
        try:
            pc.min_max(cells).as_py()
        except (OverflowError, ValueError):
            return True
    return False
