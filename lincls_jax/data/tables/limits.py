"""How large a table may be. Each limit is checked before the memory is spent."""

from pathlib import Path
from zipfile import ZipFile

from lincls_jax.data.matrices import memory
from lincls_jax.errors import InputError

MAX_BYTES = memory() // 2  # of a file that is read whole
MAX_CELLS = memory() // 16  # of a table in memory, as float64 columns and again as a matrix
MAX_HELD_CELLS = 25 * 10**6  # a larger Parquet table stays on disk, if the job allows
MAX_ROWS = memory() // 64  # of a table on disk, whose labels and one column are in memory
MAX_WORKBOOK_BYTES = 10**9  # unpacked
MAX_WORKBOOK_CELLS = 10**8
MAX_LINE_CHARACTERS = 4 * 10**6
MAX_COLUMNS = 50_000
MAX_CATEGORIES = 1000  # of one column, the target included

IN_BLOCKS = (
    " That is what this computer's memory holds. From Parquet, `lincls predict` reads a larger table in "
    "blocks. So does `lincls fit`, without --folds, --report, --solver or the perceptron."
)


def check(subject: object, amount: int, limit: int, things: str, way_out: str = "") -> None:
    if amount > limit:
        raise InputError(f"{subject} has {amount:,} {things}, and the limit is {limit:,}.{way_out}")


def check_shape(subject: object, rows: int, columns: int, on_disk: bool = False) -> None:
    check(subject, columns, MAX_COLUMNS, "columns")
    if on_disk:
        check(subject, rows, MAX_ROWS, "rows", " Each row's label must fit in memory.")
    else:
        check(subject, rows * columns, MAX_CELLS, "cells", IN_BLOCKS)


def check_dummies(rows: int, columns: int) -> None:
    """`rows` are those in memory at once."""
    subject, way_out = "With a dummy for each category, the table", " Leave out some columns."
    check(subject, columns, MAX_COLUMNS, "columns", way_out)
    check(subject, rows * columns, MAX_CELLS, "cells", way_out)


def check_unpacked(path: Path, limit: int) -> None:
    with ZipFile(path) as archive:
        check(path, sum(part.file_size for part in archive.infolist()), limit, "bytes unpacked")
