"""Reading a table to fit a model on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lincls_jax.data.dataset import Dataset
from lincls_jax.data.tables.cells import column_of, rank
from lincls_jax.data.tables.files import read_table
from lincls_jax.data.tables.gaps import describe, find_gaps, incomplete
from lincls_jax.data.tables.options import DEFAULTS, ReadOptions, option
from lincls_jax.data.tables.roles import left_out, read_feature, read_target
from lincls_jax.data.tables.schema import Categories, Column, Schema, Values
from lincls_jax.data.tables.spelling import count, name_key, require_name
from lincls_jax.data.tables.table import Request, Table
from lincls_jax.errors import InputError, listing


@dataclass(frozen=True)
class TrainingTable:
    schema: Schema
    values: Values
    y: np.ndarray  # indices into `schema.classes`
    notices: tuple[str, ...]  # all that was skipped, merged or left out, for the user to see

    def dataset(self, categories: Categories = "dummies") -> Dataset:
        X = self.schema.matrix(self.values, categories)
        return Dataset(X, self.y, self.schema.features(categories), self.schema.classes)


def load_dataset(
    path: str | Path,
    target: str,
    options: ReadOptions = DEFAULTS,
    *,
    categories: Categories = "dummies",
    notify: Callable[[str], None] | None = None,
) -> Dataset:
    """A file as numbers, with a class for each row. `notify` receives each notice."""
    table = read_training(path, target, options)
    dataset = table.dataset(categories)
    if notify:
        for notice in table.notices:
            notify(notice)
    return dataset


def read_training(
    path: str | Path, target: str, options: ReadOptions = DEFAULTS, *, keep_missing: bool = False
) -> TrainingTable:
    """Read a file and give each column a role.

    A missing cell is an error unless `options.drop_missing` drops its row. For a model that can
    use such rows, `keep_missing` keeps them, and then only a missing class is at fault.
    """
    labels = {name_key(name) for name in (target, *options.categorical)}
    table = read_table(Request(Path(path), options, [target], lambda n: name_key(n) in labels))
    target = require_name(target, table.columns)
    exact = {require_name(name, table.columns) for name in table.options.categorical}
    classes, y = read_target(table, target, target in exact)
    columns, values = _read_features(table, target, exact)
    keep = _usable_rows(table, {target: y} if keep_missing else {target: y, **values})
    if not keep.all():
        table = table.take(keep)
        classes, y = _renumber(classes, y.filter(keep))
        columns, values = _take(columns, values, keep)
    if gaps := find_gaps(values):
        table.notices.append(f"Kept the rows with {describe(table, gaps)}.")
    schema = Schema(target, classes, tuple(columns), options.missing)
    codes = y.to_numpy().astype(int)
    _check(table, schema, codes)
    return TrainingTable(schema, pa.table(values), codes, tuple(table.notices))


def _read_features(
    table: Table, target: str, exact: set[str]
) -> tuple[list[Column], dict[str, pa.ChunkedArray]]:
    dropped = {require_name(name, table.columns) for name in table.options.drop}
    if target in dropped:
        raise InputError(f"The target {target!r} cannot be dropped.")
    columns, values = [], {}
    for name in table.columns:
        if name in dropped:
            columns.append(left_out(name, "as asked"))
        elif name != target:
            column, cells = read_feature(table, name, name in exact)
            columns.append(column)
            if cells is None:
                table.notices.append(f"Left out column {name!r}: {column.reason}.")
            else:
                values[name] = cells
    return columns, values


def _usable_rows(table: Table, required: dict[str, pa.ChunkedArray]) -> np.ndarray:
    gaps = find_gaps(required)
    lost = incomplete(table, gaps)
    if gaps:
        cells, rows = describe(table, gaps), f"{int(lost.sum()):,} of {count(len(lost), 'row')}"
        if lost.all():
            raise InputError(f"{table.path} has no complete row. It has {cells}.")
        if not table.options.drop_missing:
            raise InputError(
                f"{table.path} has {cells}. Fill them in, or leave out those {rows} with "
                f"{option('drop_missing')}."
            )
        table.notices.append(f"Left out {rows}, for {cells}.")
    return ~lost


def _take(
    columns: list[Column], values: dict[str, pa.ChunkedArray], keep: np.ndarray
) -> tuple[list[Column], dict[str, pa.ChunkedArray]]:
    """Some of the rows, with only the categories that they hold."""
    taken, remaining = {name: cells.filter(keep) for name, cells in values.items()}, []
    for column in columns:
        if column.role == "category":
            categories, taken[column.name] = _renumber(column.categories, taken[column.name])
            column = replace(column, categories=categories)
        remaining.append(column)
    return remaining, taken


def _renumber(
    labels: tuple[Any, ...], codes: pa.ChunkedArray
) -> tuple[tuple[Any, ...], pa.ChunkedArray]:
    held, ranks = rank(codes.to_numpy())
    return tuple(labels[int(i)] for i in held), column_of(ranks)


def _check(table: Table, schema: Schema, y: np.ndarray) -> None:
    if len(schema.classes) < 2:
        raise InputError(
            f"{table.path}: the target {schema.target!r} has only one class, "
            f"{listing(schema.classes)}. A classifier needs two."
        )
    if not schema.features():
        reasons = "".join(f" {c.name!r} is {c.describe()}." for c in schema.columns[:3])
        raise InputError(f"{table.path} has no column to predict {schema.target!r} from.{reasons}")
    # A typing error in a label, or a file cut off inside its last one, looks like this.
    if (lone := np.bincount(y)[y] == 1).any():
        classes = listing(schema.classes[k] for k in y[lone])
        table.notices.append(f"Only one row has the class {classes}: see {table.where(lone)}.")
