"""How large a table may be. Each limit is checked before the memory is spent."""

from pathlib import Path
from zipfile import ZipFile

from lincls_jax.errors import InputError

MAX_BYTES = 10 * 10**9
MAX_WORKBOOK_BYTES = 10**9  # unpacked
MAX_WORKBOOK_CELLS = 10**8
MAX_LINE_CHARACTERS = 4 * 10**6
MAX_COLUMNS = 50_000
MAX_CELLS = 10**9  # 8 GB as float64
MAX_CATEGORIES = 1000  # of one column, the target included


def check(subject: object, amount: int, limit: int, things: str) -> None:
    if amount > limit:
        raise InputError(f"{subject} has {amount:,} {things}, and the limit is {limit:,}.")


def check_shape(subject: object, rows: int, columns: int) -> None:
    check(subject, columns, MAX_COLUMNS, "columns")
    check(subject, rows * columns, MAX_CELLS, "cells")


def check_unpacked(path: Path, limit: int) -> None:
    with ZipFile(path) as archive:
        check(path, sum(part.file_size for part in archive.infolist()), limit, "bytes unpacked")
