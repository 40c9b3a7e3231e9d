"""A Parquet file as the X and y of an estimator."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lincls_jax.data import arrow
from lincls_jax.data.matrices import LazyMatrix
from lincls_jax.data.parquet import Parquet
from lincls_jax.errors import InputError, listing, unknown


def open_parquet(
    path: str | os.PathLike[str], target: str | None = None, columns: Sequence[str] | None = None
) -> Any:
    """`X, y` for an estimator, or with no target X alone. X stays on disk, and y is a NumPy array.

    The cells are read as the estimators read a DataFrame: a null is NaN, true is 1, and a time is
    seconds, since 1970 for a date. X refuses to be read if the file has changed.

    Args:
        path: a Parquet file, or a folder of them.
        target: the column of labels.
        columns: those of X, in order. By default, all but the target and a saved pandas index.
    """
    source = Parquet(Path(path))
    names = _chosen(source, target, columns)
    shape = source.n_rows, len(names)

    def read() -> Iterator[np.ndarray]:
        tables = source.tables(names, arrow.piece_rows(len(names)))
        return arrow.matrix_blocks((list(map(arrow.floats, t.columns)) for t in tables), shape)

    dtypes = tuple(_dtype(source.schema.field(name).type) for name in names)
    X = LazyMatrix(shape, read, tuple(names), dtypes)
    if target is None:
        return X
    return X, np.concatenate([_labels(part[0]) for part in source.tables([target], 2**18)])


def _chosen(source: Parquet, target: str | None, columns: Sequence[str] | None) -> list[str]:
    schema = source.schema
    if columns is None:
        columns = [name for name in schema.names if name != target and name not in source.index]
    names = [columns] if isinstance(columns, str) else list(columns)
    asked, known = names if target is None else [target, *names], set(schema.names)
    for name in asked:
        if name not in known:
            raise unknown("column", name, known)
    if len(set(asked)) < len(asked):
        raise InputError("columns must list each column once, and leave out the target.")
    if not names:
        raise InputError(f"{source.path} has no column to predict from.")
    if target is not None and pa.types.is_nested(kind := schema.field(target).type):
        raise InputError(f"{source.path}: the target {target!r} holds {kind}, not single labels.")
    if others := [name for name in names if not _is_numeric(schema.field(name))]:
        raise InputError(
            f"{source.path} has text or other cells that are not numbers in {listing(others)}. "
            "List the columns to use as columns=[...], or run `lincls fit`, which makes dummies."
        )
    return names


def _is_numeric(field: pa.Field) -> bool:
    tests = arrow.is_number, arrow.is_moment, pa.types.is_duration, pa.types.is_boolean
    # Such as pandas' periods, whose stored integers are neither numbers nor seconds.
    disguised = b"ARROW:extension:name" in (field.metadata or {})
    return pa.types.is_null(field.type) or (any(t(field.type) for t in tests) and not disguised)


def _dtype(kind: pa.DataType) -> np.dtype:
    return np.dtype(kind.to_pandas_dtype() if pa.types.is_floating(kind) else float)


def _labels(cells: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_primitive(cells.type):
        return cells.to_numpy()
    # Rows share one Python object for each label.
    coded = cells.dictionary_encode(null_encoding="encode").combine_chunks()
    return np.fromiter(coded.dictionary.to_pylist(), object)[coded.indices.to_numpy()]
