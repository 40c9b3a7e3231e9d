"""Finding and naming missing cells."""

from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lincls_jax.data.tables.spelling import clean, count
from lincls_jax.data.tables.table import Table

Gaps = dict[str, pa.ChunkedArray]  # for each column that has missing cells, a bit for each row


def find_gaps(name: str, cells: pa.ChunkedArray) -> Gaps:
    return {name: cells.is_null()} if cells.null_count else {}


def incomplete(table: Table, gaps: Gaps) -> np.ndarray:
    return reduce(pc.or_, gaps.values()).to_numpy() if gaps else np.zeros(len(table.rows), bool)


def describe(table: Table, gaps: Gaps, most: int = 4) -> str:
    """`3 missing cells: 'mass' in lines 4 and 9; 'sex' in line 7 (written 'NA')`."""

    def place(name: str) -> str:
        rows = gaps[name].to_numpy()
        written = clean(table.cell(name, int(rows.argmax())))
        return f"{name!r} in {table.where(rows)}" + f" (written {written!r})" * bool(written)

    places = [place(name) for name in list(gaps)[:most]]
    if len(gaps) > most:
        places.append(f"and {count(len(gaps) - most, 'more column')}")
    total = sum(pc.sum(rows).as_py() for rows in gaps.values())
    return f"{count(total, 'missing cell')}: {'; '.join(places)}"
