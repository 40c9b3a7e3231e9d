"""A Parquet file, or a folder of them, read a block of rows at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lincls_jax.errors import InputError, listing

# With these, pyarrow holds a page of each column. By default it holds a whole row group.
_BY_PAGES = {"pre_buffer": False, "buffer_size": 2**12}
_MISCOUNTED = "its footer gives the wrong number of rows"


@dataclass(frozen=True)
class _File:
    path: Path
    stamp: tuple[int, ...]
    metadata: pq.FileMetaData
    keys: dict[str, Any]  # The columns that its folders spell, as in year=2024/.

    def tables(self, schema: pa.Schema, size: int) -> Iterator[pa.Table]:
        stored = [name for name in schema.names if name not in self.keys]
        with (
            self._unchanged(),
            pq.ParquetFile(self.path, metadata=self.metadata, **_BY_PAGES) as file,
        ):
            left = self.metadata.num_rows
            for batch in file.iter_batches(size, columns=stored):
                left -= len(batch)
                self._check()
                batch.validate(full=True)
                columns = [
                    pa.repeat(self.keys[name], len(batch)) if name in self.keys else batch[name]
                    for name in schema.names
                ]
                yield pa.table(columns, schema=schema)
            if left:
                raise pa.ArrowInvalid(_MISCOUNTED)

    @contextmanager
    def _unchanged(self) -> Iterator[None]:
        """A change explains whatever else goes wrong."""
        self._check()
        try:
            with readable(self.path):
                yield
        except InputError:
            self._check()
            raise

    def _check(self) -> None:
        if not self.path.exists() or _stamp(self.path) != self.stamp:
            raise InputError(f"{self.path} has changed since it was opened. Open it again.")


class Parquet:
    """Opening reads only the footers. No file stays open between passes."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"There is no file {path}.")
        found, keys = _discover(path) if path.is_dir() else ({path: {}}, pa.schema([]))
        self.path = path
        self._files = [file for each in found.items() if (file := _open(*each)).metadata.num_rows]
        if not self._files:
            raise InputError(f"{path} has no rows of data.")
        self.n_rows: int = sum(file.metadata.num_rows for file in self._files)
        self.schema = _common_schema(self._files, keys)
        saved = self.schema.pandas_metadata or {}
        # The columns that pandas saved from its index, and from categoricals.
        self.index = {name for name in saved.get("index_columns", []) if isinstance(name, str)}
        self.categorical = {
            c["field_name"] for c in saved.get("columns", []) if c["pandas_type"] == "categorical"
        }

    def tables(self, names: Sequence[str], size: int) -> Iterator[pa.Table]:
        """These columns, in blocks of `size` rows but for the last."""
        schema = pa.schema([self.schema.field(name) for name in names])
        yield from even((part for file in self._files for part in file.tables(schema, size)), size)
        pa.default_memory_pool().release_unused()


def even(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """The same rows, not copied, in tables of `size` but for the last."""
    waiting: list[pa.Table] = []
    for table in tables:
        while len(table):
            room = size - sum(map(len, waiting))
            waiting.append(table[:room])
            table = table[room:]
            if len(waiting[-1]) == room:
                yield pa.concat_tables(waiting)
                waiting = []
    if waiting:
        yield pa.concat_tables(waiting)


def _discover(folder: Path) -> tuple[dict[Path, dict[str, Any]], pa.Schema]:
    """Each file with its keys, in the order in which pandas reads them, and the keys' types."""
    from pyarrow import dataset

    with readable(folder):
        found = dataset.dataset(folder, format="parquet", partitioning="hive")
    files = {
        Path(part.path): dataset.get_partition_keys(part.partition_expression)
        for part in found.get_fragments()
    }
    names = dict.fromkeys(name for keys in files.values() for name in keys)
    filled = {path: names | keys for path, keys in files.items()}
    return filled, pa.schema([found.schema.field(name) for name in names])


def _open(path: Path, keys: dict[str, Any]) -> _File:
    with readable(path):
        stamp, metadata = _stamp(path), pq.read_metadata(path)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        if sum(group.num_rows for group in groups) != metadata.num_rows:
            raise pa.ArrowInvalid(_MISCOUNTED)
        return _File(path.absolute(), stamp, metadata, keys)


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _common_schema(files: list[_File], keys: pa.Schema) -> pa.Schema:
    """Types that hold every file's values, with no dictionaries, since each block has its own."""
    common = None
    for file in files:
        saved = file.metadata.schema.to_arrow_schema()
        if repeated := [name for name, n in Counter(saved.names).items() if n > 1]:
            raise InputError(
                f"{file.path}: more than one column is named {listing(repeated)}. Rename them."
            )
        fields = [*(field for field in saved if field.name not in keys.names), *keys]
        own = pa.schema(map(_plain, fields), saved.metadata)
        common = own if common is None else common
        differ = f"{file.path} does not have the columns of {files[0].path}"
        if odd := set(own.names) ^ set(common.names):
            raise InputError(f"{differ}: only one of them has {listing(sorted(odd))}.")
        try:
            common = pa.unify_schemas([common, own], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"{differ}: {error}.") from None
    return common


def _plain(field: pa.Field) -> pa.Field:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    # Few of Arrow's functions take a view, and pandas takes none.
    return field.with_type(pa.large_string() if kind == pa.string_view() else kind)


@contextmanager
def readable(path: Path, *faults: type[Exception]) -> Iterator[None]:
    """Blame the file for Arrow's errors, the system's, and any other `faults`."""
    caught: tuple[type[Exception], ...] = (OSError, pa.ArrowException, *faults)
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{path} is damaged, or is too large for the free memory.") from error
    except BaseException as error:
        # A reader written in Rust panics with a class that is no Exception, and cannot be imported.
        if not isinstance(error, caught) and type(error).__name__ != "PanicException":
            raise
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise InputError(
            f"{path} cannot be read: it is damaged, cut short, locked or of another kind ({cause})."
        ) from error
