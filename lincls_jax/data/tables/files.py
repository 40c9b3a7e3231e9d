"""Which reader a file needs."""

import zlib
from collections.abc import Callable
from zipfile import BadZipFile

import pyarrow as pa
from python_calamine import CalamineError

from lincls_jax.data.tables import limits
from lincls_jax.data.tables.arrays import read_npz, read_parquet
from lincls_jax.data.tables.delimited import read_delimited
from lincls_jax.data.tables.layout import trim
from lincls_jax.data.tables.table import Request, Table
from lincls_jax.data.tables.workbook import read_workbook
from lincls_jax.errors import InputError

_READERS: dict[str, Callable[[Request], Table]] = {
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
    ".parquet": read_parquet,
    ".pq": read_parquet,
    ".npz": read_npz,
}
_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".npy", ".json", ".jsonl", ".pdf", ".zip", ".gz"}
_DAMAGE = (
    OSError,
    ValueError,
    EOFError,
    KeyError,
    RuntimeError,
    BadZipFile,
    zlib.error,
    CalamineError,
    pa.ArrowException,
)


def read_table(request: Request) -> Table:
    """Read a file by its extension. One that is not known to be anything else is delimited text."""
    path, suffix = request.path, request.path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: save it as CSV, TSV, XLSX, Parquet or NPZ, not as {suffix}.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    limits.check(path, path.stat().st_size, limits.MAX_BYTES, "bytes")
    try:
        table = _READERS.get(suffix, read_delimited)(request)
    except InputError:
        raise
    except _DAMAGE as error:
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise InputError(
            f"{path} cannot be read: it is damaged, cut short, locked or of another kind ({cause})."
        ) from error
    return trim(table)
