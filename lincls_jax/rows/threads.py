"""Using every core: XLA runs a loop over small blocks on one, so each gets its own calls."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, lru_cache, partial
from importlib import import_module
from typing import Any, TypeVar

import jax
import numpy as np
from threadpoolctl import ThreadpoolController

S = TypeVar("S")
T = TypeVar("T")

_idle = threading.local()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: vars(_idle).clear())


def n_workers() -> int:
    if jax.default_backend() != "cpu":
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(f: Callable[[S], T], items: Sequence[S]) -> Iterator[T]:
    """f of each item, in order and in float64. Work not yet started is dropped on an error."""

    device = jax.default_device.value

    def call(item: S) -> T:
        with jax.enable_x64(), jax.default_device(device):  # Both settings belong to a thread.
            return f(item)

    if min(len(items), n_workers()) <= 1:
        yield from map(call, items)
        return
    # Starting threads takes as long as a pass over 20,000 rows, so each caller keeps its own.
    pool = vars(_idle).pop("pool", None) or ThreadPoolExecutor(n_workers())
    try:
        yield from pool.map(call, items)
    except BaseException:
        pool.shutdown()
        raise
    _idle.pool = pool


def prefetched(items: Iterator[T]) -> Iterator[T]:
    """The same items, each one made on another core while the last is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


class _OneBlasThread:
    """After each call, however small, BLAS's other threads spin for 0.1 s on the cores that we need.

    The limit is the whole process's, so the last of our threads to leave lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0
        self._usual: list[int] = []

    @cached_property
    def _libraries(self) -> list[Any]:
        import_module("scipy.linalg")  # XLA borrows its LAPACK.
        return ThreadpoolController().select(user_api="blas").lib_controllers

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._usual = [library.num_threads for library in self._libraries]
                self._set([1] * len(self._usual))
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._set(self._usual)

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(self._libraries, counts, strict=True):
            library.set_num_threads(count)


_one_blas_thread = _OneBlasThread()


def blas_for(side: int) -> AbstractContextManager[None]:
    """The right number of BLAS threads for factorising matrices with this many rows."""
    return _one_blas_thread if side <= 1000 else nullcontext()


# For `call_once_compiled`. XLA otherwise leaves half of an AVX-512 register idle.
_WIDE = {"xla_cpu_prefer_vector_width": 512}
kernel = partial(jax.jit, compiler_options=_WIDE)
# For a whole fit of few rows, where waking another thread takes longer than its share of the work.
small_kernel = partial(
    jax.jit, compiler_options=_WIDE | {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
)


def call_once_compiled(jitted: Any, *args: Any) -> Any:
    """`jitted(*args)`, except that threads with the same shapes wait for one compilation."""
    leaves, structure = jax.tree.flatten(args)
    shapes: Any = tuple((getattr(a, "shape", ()), getattr(a, "dtype", type(a))) for a in leaves)
    with _lookup:
        lock, done = _gate(jitted, structure, shapes)
    if not done:
        with lock:
            if not done:
                jitted.lower(*args).compile()
                done.append(True)
    return jitted(*args)


def fetch(jitted: Any, *args: Any) -> Any:
    """`call_once_compiled`, in float64, with the result in NumPy."""
    # Calls from two threads could reach the devices in different orders, and wait for each other.
    with jax.enable_x64(), _in_turn if _spans_devices(args) else nullcontext():
        return jax.tree.map(np.asarray, call_once_compiled(jitted, *args))


def _spans_devices(args: Any) -> bool:
    arrays = (leaf for leaf in jax.tree.leaves(args) if isinstance(leaf, jax.Array))
    return jax.device_count() > 1 and any(len(array.devices()) > 1 for array in arrays)


_lookup, _in_turn = threading.Lock(), threading.Lock()


@lru_cache(maxsize=512)
def _gate(*signature: Any) -> tuple[threading.Lock, list[bool]]:
    return threading.Lock(), []
