"""Which devices are in use, and the settings under which we compute on them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding

from lincls_jax.backend.threads import require_go_ahead


def default_devices() -> list[Any]:
    """This process's devices, or the one that `jax.default_device` chose."""
    chosen = jax.default_device.value
    if chosen is None or isinstance(chosen, str):
        return jax.local_devices(backend=chosen)
    return [chosen]


def is_accelerator(device: Any) -> bool:
    return device.platform != "cpu"


def on_accelerator() -> bool:
    """Unlike `jax.default_backend`, this heeds `jax.default_device`."""
    return is_accelerator(default_devices()[0])


def homes(X: Any) -> list[Any]:
    """The devices for an array. One that its owner put somewhere stays there."""
    if isinstance(X, jax.Array) and X.committed:
        return sorted(X.devices(), key=lambda device: device.id)
    return default_devices()


def stays_on_device(X: Any) -> bool:
    """False for a JAX array that is just memory of the host, which NumPy can share."""
    return isinstance(X, jax.Array) and (is_accelerator(homes(X)[0]) or len(homes(X)) > 1)


def indexable(X: Any) -> jax.Array:
    """The same buffers. On a mesh with explicit axes, JAX would refuse to pick rows from them."""
    if not isinstance(layout := X.sharding, NamedSharding) or not isinstance(layout.mesh, Mesh):
        return X
    return jax.device_put(
        X, NamedSharding(Mesh(layout.mesh.devices, layout.mesh.axis_names), layout.spec)
    )


def free_bytes(device: Any) -> float:
    memory = device.memory_stats() or {}
    return memory.get("bytes_limit", np.inf) - memory.get("bytes_in_use", 0)


@contextmanager
def own_settings() -> Iterator[None]:
    """Float64, and no mesh of the caller's, which would clash with ours."""
    require_go_ahead()
    with jax.enable_x64(), jax.set_mesh(None):
        yield


def on_cpu() -> AbstractContextManager[Any]:
    """For work in small pieces, each of which would cost an accelerator a kernel launch."""
    try:
        return jax.default_device(jax.local_devices(backend="cpu")[0])
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out.
        return jax.default_device(jax.default_device.value)


def matmul_precision() -> str | None:
    """GPUs otherwise multiply float32 in TF32, which keeps three digits.

    In float64 on a CPU the request changes no digit, but makes XLA pick slower kernels.
    """
    return None if jnp.result_type(float) == np.float64 and not on_accelerator() else "highest"


def full_precision() -> AbstractContextManager[Any]:
    return jax.default_matmul_precision(matmul_precision())
