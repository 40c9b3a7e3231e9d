"""Which reader a file needs."""

from collections.abc import Callable
from pathlib import Path

from lincls_jax.data.parquet import readable
from lincls_jax.data.tables import limits
from lincls_jax.data.tables.delimited import read_delimited
from lincls_jax.data.tables.layout import trim
from lincls_jax.data.tables.npz import read_npz
from lincls_jax.data.tables.parquet import read_parquet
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


def read_table(request: Request) -> Table:
    with readable(request.path, Exception):  # The decoders raise errors of every class.
        table = _reader(request.path)(request)
    return table if table.on_disk else trim(table)


def _reader(path: Path) -> Callable[[Request], Table]:
    """By the extension. A file that is not known to be anything else is delimited text."""
    suffix = path.suffix.lower()
    read = _READERS.get(suffix, read_delimited)
    if path.is_dir() and (read is read_parquet or any(path.rglob("*.parquet"))):
        return read_parquet
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: save it as CSV, TSV, XLSX, Parquet or NPZ, not as {suffix}.")
    if not (size := path.stat().st_size):
        raise InputError(f"{path} is empty.")
    if read is not read_parquet:
        limits.check(path, size, limits.MAX_BYTES, "bytes", limits.IN_BLOCKS)
    return read
