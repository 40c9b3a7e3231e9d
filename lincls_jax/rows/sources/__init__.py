"""Where a matrix's rows are summed. The choice affects speed and memory, never the algorithm."""

from typing import Any

import jax
import numpy as np

from lincls_jax.backend.devices import free_bytes, homes, is_accelerator
from lincls_jax.data.matrices import LazyMatrix, Matrix, SomeRows, is_sparse, lazily, take
from lincls_jax.rows.block import Rows
from lincls_jax.rows.sources.dense import Dense
from lincls_jax.rows.sources.sharded import Sharded
from lincls_jax.rows.sources.source import OutOfCore, Source
from lincls_jax.rows.sources.sparse import Sparse

LEAST_SHARE = 256  # Rows that are worth a device of their own.
LEAST_ON_ACCELERATOR = 2**20  # Cells. The host is done with fewer before a card has compiled.


def place(X: Matrix, y: Any = None, weight: Any = None, per_row: Any = None) -> Source:
    """On the devices, if they are accelerators or several, and have room. Otherwise on the host."""
    if isinstance(X, SomeRows) and _devices(X.whole):
        X = take(X.whole, X.rows)
    rows = Rows(X, y, weight, per_row=per_row)
    if not X.shape[0]:  # Another process has the rows. A weightless one gives the sums' shapes.
        per_row = jax.tree.map(lambda a: np.zeros((1, *a.shape[1:]), a.dtype), per_row)
        return Dense(Rows(np.zeros((1, X.shape[1])), None, np.zeros(1), per_row=per_row), 0)
    if is_sparse(X):
        return Sparse(rows)
    if isinstance(X, LazyMatrix):
        return Dense(rows) if isinstance(X, SomeRows) else OutOfCore(rows, Dense)
    if devices := _devices(X):
        return Sharded(rows, devices)
    if isinstance(X, np.ndarray):
        return Dense(rows)
    return OutOfCore(Rows(lazily(X), y, weight, per_row=per_row), Dense)


def _devices(X: Any) -> list[Any]:
    devices = homes(X)
    if isinstance(X, jax.Array) and (X.committed or len(devices) == 1):
        return devices
    devices = devices if len(X) >= LEAST_SHARE * len(devices) else devices[:1]
    worthwhile = X.size >= LEAST_ON_ACCELERATOR if is_accelerator(devices[0]) else len(devices) > 1
    if isinstance(X, np.ndarray) and not worthwhile:
        return []
    # Padding holds two copies for a moment, and the blocks' temporaries need the rest. Rows that do
    # not fit stay on the host, which reads them faster than it could send them in every pass.
    need = 3 * X.nbytes / len(devices)
    roomy = all(need < free_bytes(device) for device in devices)
    return devices if roomy and X.dtype.itemsize <= 8 else []
