"""Where a matrix's rows are summed."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from lincls_jax.data.matrices import LazyMatrix, Matrix, SomeRows, is_sparse, lazily, take
from lincls_jax.rows.reread import Reread
from lincls_jax.rows.shards import Shards
from lincls_jax.rows.source import Held, Source
from lincls_jax.rows.sparse import SparseSource
from lincls_jax.rows.stream import Masked, Stream

_LEAST_SHARE = 256  # Rows that are worth a device of their own.


def place(X: Matrix, y: Any = None, weight: Any = None) -> Source:
    """On the devices, if they are accelerators or several, and have room. Otherwise on the host."""
    if is_sparse(X):
        return SparseSource(X, y, weight)
    if isinstance(X, SomeRows):
        return (
            place(take(X.whole, X.rows), y, weight) if _devices(X.whole) else Masked(X, y, weight)
        )
    if isinstance(X, LazyMatrix):
        return Reread(X, y, weight)
    if devices := _devices(X):
        return Held(len(X), cache(partial(Shards.of, X, y, weight, devices)))
    return Stream(X, y, weight) if isinstance(X, np.ndarray) else Reread(lazily(X), y, weight)


@contextmanager
def own_settings() -> Iterator[None]:
    """Float64, and no mesh of the caller's, which would clash with ours."""
    with jax.enable_x64(), jax.set_mesh(None):
        yield


def stays_on_device(X: Any) -> bool:
    """False for a JAX array that is just memory of the host, which NumPy can share."""
    return isinstance(X, jax.Array) and (_is_accelerator(_homes(X)[0]) or len(_homes(X)) > 1)


def indexable(X: Any) -> jax.Array:
    """The same buffers. On a mesh with explicit axes, JAX would refuse to pick rows from them."""
    if not isinstance(layout := X.sharding, NamedSharding) or not isinstance(layout.mesh, Mesh):
        return X
    return jax.device_put(
        X, NamedSharding(Mesh(layout.mesh.devices, layout.mesh.axis_names), layout.spec)
    )


def default_devices() -> list[Any]:
    """This process's devices, or the one that `jax.default_device` chose."""
    chosen = jax.default_device.value
    if chosen is None or isinstance(chosen, str):
        return jax.local_devices(backend=chosen)
    return [chosen]


def _devices(X: Any) -> list[Any]:
    devices = _homes(X)
    if isinstance(X, jax.Array) and (X.committed or len(devices) == 1):
        return devices
    devices = devices if len(X) >= _LEAST_SHARE * len(devices) else devices[:1]
    if len(devices) == 1 and not _is_accelerator(devices[0]) and isinstance(X, np.ndarray):
        return []
    # Padding holds two copies for a moment, and the blocks' temporaries need the rest.
    need = 3 * X.nbytes / len(devices)
    roomy = all(need < _free_bytes(device) for device in devices)
    return devices if roomy and X.dtype.itemsize <= 8 else []


def _homes(X: Any) -> list[Any]:
    """An array that its owner put somewhere stays there."""
    if isinstance(X, jax.Array) and X.committed:
        return sorted(X.devices(), key=lambda device: device.id)
    return default_devices()


def _is_accelerator(device: Any) -> bool:
    return device.platform != "cpu"


def _free_bytes(device: Any) -> float:
    memory = device.memory_stats() or {}
    return memory.get("bytes_limit", np.inf) - memory.get("bytes_in_use", 0)
