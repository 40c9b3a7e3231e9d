"""Loops whose steps take nanoseconds, compiled for the CPU as one native function.

XLA otherwise dispatches each operation of each step on its own, which costs up to 500 ns a step.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import jax
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from lincls_jax.aliases import Scalar

T = TypeVar("T")

_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    # A native function can neither call a library nor start threads. LLVM vectorises a plain sum.
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
}


def kernel(f: Callable[..., T]) -> Callable[..., T]:
    """`jax.jit`, for a function that holds no scatter, sort or product of two matrices."""
    return jax.jit(_one_function(f), compiler_options=_OPTIONS)


def loop(start: Scalar, stop: Scalar, step: Callable[[Scalar, T], T], state: T) -> T:
    """`lax.fori_loop`, inside a `kernel`. JAX 0.12 splits a loop whose step has parallel parts."""
    return lax.fori_loop(start, stop, _one_function(step), state)


@contextmanager
def on_cpu() -> Iterator[None]:
    """In float64. An accelerator has no use for one row at a time."""
    try:
        device = jax.local_devices(backend="cpu")[0]
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out.
        device = None
    with jax.enable_x64(), jax.default_device(device):
        yield


def _one_function(f: Callable[..., T]) -> Callable[..., T]:
    # The mark that XLA itself puts on loops that touch under a kilobyte.
    return lambda *args: set_xla_metadata(
        jax.jit(f)(*args), xla_cpu_small_call="true", inlineable="false"
    )
