"""NumPy's NPZ files."""

from collections import Counter

import numpy as np
import pyarrow as pa

from lincls_jax.data.tables import limits
from lincls_jax.data.tables.layout import column_names
from lincls_jax.data.tables.spelling import find_name
from lincls_jax.data.tables.table import Request, Table, supported
from lincls_jax.errors import InputError, listing


def read_npz(request: Request) -> Table:
    """A vector is a column. A matrix `X` is `X1`, `X2`, …, or is named by `feature_names`."""
    path, options = request.path, request.options
    limits.check_unpacked(path, limits.MAX_BYTES)
    with np.load(path, allow_pickle=False) as file:
        arrays = {key: np.asarray(file[key]) for key in file}
    given = np.ravel(arrays.pop("feature_names", [])).astype(str).tolist()
    length = _length(arrays, request)
    fitting = {k: a for k, a in arrays.items() if a.ndim in (1, 2) and len(a) == length and a.size}
    if not fitting:
        raise InputError(f"{path} has no rows of data.")
    others = [key for key in arrays if key not in fitting]
    notices = [f"Left out {listing(others)}: not columns of {length:,} rows."] if others else []
    limits.check_shape(path, length, sum(a.size // length for a in fitting.values()))
    names: list[str] = []
    columns: list[pa.ChunkedArray] = []
    for key, array in fitting.items():
        vectors = np.ascontiguousarray(array.reshape(length, -1).T, array.dtype.newbyteorder("="))
        numbered = [f"{key}{j}" for j in range(1, len(vectors) + 1)]
        names += [key] if len(vectors) == 1 else given if len(given) == len(vectors) else numbered
        columns += map(_arrow, vectors)
    named = dict(zip(column_names(names, request), columns, strict=True))
    rows = np.arange(1, length + 1)
    return Table(path, options, named, rows, "row", options.decimal or ".", notices)


def _length(arrays: dict[str, np.ndarray], request: Request) -> int:
    """The length of an array that is asked for by name, else the length with the most cells."""
    cells: Counter[int] = Counter()
    named = {find_name(name, arrays) for name in request.expected}
    for key, array in arrays.items():
        if array.ndim and key in named:
            return len(array)
        cells[len(array) if array.ndim else 0] += array.size
    return max(cells, key=cells.__getitem__, default=0)


def _arrow(vector: np.ndarray) -> pa.ChunkedArray:
    cells = pa.array(vector.astype(str) if vector.dtype.kind == "S" else vector)
    return supported(pa.chunked_array([cells]))
