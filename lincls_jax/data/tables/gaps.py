"""Finding and naming missing cells."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from lincls_jax.data.tables.spelling import clean, count
from lincls_jax.data.tables.table import Table

Gaps = dict[str, np.ndarray]  # for each column that has missing cells, which rows


def find_gaps(columns: Mapping[str, pa.ChunkedArray]) -> Gaps:
    return {name: cells.is_null().to_numpy() for name, cells in columns.items() if cells.null_count}


def incomplete(table: Table, gaps: Gaps) -> np.ndarray:
    return np.logical_or.reduce([np.zeros(len(table.rows), bool), *gaps.values()])


def describe(table: Table, gaps: Gaps, most: int = 4) -> str:
    """`3 missing cells: 'mass' in lines 4 and 9; 'sex' in line 7 (written 'NA')`."""

    def place(name: str) -> str:
        written = clean(table.cell(name, int(gaps[name].argmax())))
        return f"{name!r} in {table.where(gaps[name])}" + f" (written {written!r})" * bool(written)

    places = [place(name) for name in list(gaps)[:most]]
    if len(gaps) > most:
        places.append(f"and {count(len(gaps) - most, 'more column')}")
    total = sum(int(rows.sum()) for rows in gaps.values())
    return f"{count(total, 'missing cell')}: {'; '.join(places)}"
