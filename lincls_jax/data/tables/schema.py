"""What each column of a table means, and how typed columns become a model's input."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lincls_jax.data.tables import limits
from lincls_jax.errors import listing

Role = Literal["number", "date", "category", "left out"]
Categories = Literal["dummies", "codes"]

# The columns that a schema uses, by name: numbers, days or category numbers, as float64, with
# null where a cell is missing. Arrow holds them so that a clean file is copied only into `matrix`.
Values: TypeAlias = pa.Table


@dataclass(frozen=True)
class Column:
    name: str
    role: Role
    categories: tuple[str, ...] = ()  # dummies compare the others with the first
    exact: bool = False  # whether `a` and `A` are different categories
    unit: str = ""  # written beside each number
    date_order: str | None = None  # if the training file or an option showed one
    reason: str = ""  # why it is left out

    def describe(self) -> str:
        """The role in a few words."""
        return {
            "number": f"number, in {self.unit}" if self.unit else "number",
            "date": "date, as days since 1970-01-01",
            "category": f"category: {listing(self.categories, 6)}",
            "left out": f"left out: {self.reason}",
        }[self.role]


@dataclass(frozen=True)
class Schema:
    """All the preprocessing of a table, for a saved model to carry."""

    target: str
    classes: tuple[Any, ...]  # in order: all int, all float or all str
    columns: tuple[Column, ...]  # all but the target, in the file's order
    missing: tuple[str, ...] = ()  # the extra spellings of a missing value given in training

    @property
    def used(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.role != "left out")

    def to_json(self) -> dict[str, Any]:
        """A dictionary for `json.dumps`."""
        return asdict(self)

    @staticmethod
    def from_json(saved: dict[str, Any]) -> "Schema":
        columns = (Column(**c | {"categories": tuple(c["categories"])}) for c in saved["columns"])
        classes, missing = tuple(saved["classes"]), tuple(saved["missing"])
        return Schema(saved["target"], classes, tuple(columns), missing)

    def features(self, categories: Categories = "dummies") -> tuple[str, ...]:
        """The names of the columns of `matrix`. A dummy is `island=Dream`."""
        return tuple(
            column.name if level is None else f"{column.name}={column.categories[level]}"
            for column, level in self._terms(categories)
        )

    def matrix(self, values: Values, categories: Categories = "dummies") -> np.ndarray:
        """A C-ordered float64 matrix, with NaN for a missing cell."""
        return _stack(self.encode(values, categories), len(values))

    def encode(self, values: Values, categories: Categories = "dummies") -> list[pa.ChunkedArray]:
        """The columns of `matrix`."""
        terms = self._terms(categories)
        limits.check_dummies(len(values), len(terms))
        return [
            values[c.name] if level is None else pc.equal(values[c.name], level).cast(pa.uint8())
            for c, level in terms
        ]

    def frame(self, values: Values) -> pd.DataFrame:
        """Float and categorical columns, with NaN for a missing cell."""

        def series(column: Column) -> Any:
            if column.role != "category":
                return values[column.name].to_numpy()
            codes = values[column.name].fill_null(-1).to_numpy().astype(int)
            return pd.Categorical.from_codes(codes, column.categories)

        return pd.DataFrame({column.name: series(column) for column in self.used})

    def _terms(self, categories: Categories) -> list[tuple[Column, int | None]]:
        """Each feature's column, and the category that it marks if it is a dummy."""
        terms: list[tuple[Column, int | None]] = []
        for column in self.used:
            if column.role == "category" and categories == "dummies":
                terms += [(column, level) for level in range(1, len(column.categories))]
            else:
                terms.append((column, None))
        return terms


def _stack(columns: list[pa.ChunkedArray], n_rows: int) -> np.ndarray:
    """Transpose columns into rows on every core, in blocks that fit the cache."""
    X = np.empty((n_rows, len(columns)))
    table = pa.table(columns, names=[""] * len(columns))
    blocks = table.to_batches(max_chunksize=max(256, 2**18 // len(columns)))
    starts = np.cumsum([0, *map(len, blocks)])

    def fill(block: pa.RecordBatch, start: int) -> None:
        if len(block):
            tensor = block.to_tensor(null_to_nan=True, row_major=False)
            X[start : start + len(block)] = tensor.to_numpy()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(fill, blocks, starts))
    return X
