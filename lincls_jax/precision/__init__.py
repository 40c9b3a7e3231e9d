"""Entering float64 around a user's functions."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from lincls_jax.precision.closures import reachable


@contextmanager
def float64(*functions: Any) -> Iterator[None]:
    """`jax.enable_x64`, made safe for functions that are also used outside it.

    While any compiled code holds a NumPy array, JAX reuses that conversion of it, whatever the
    precision is by then. Code compiled outside would break code inside, and the reverse.
    """
    arrays = [thing for thing in reachable(*functions) if type(thing) is np.ndarray]
    arrays = [array for array in arrays if array.dtype in (np.float64, np.int64)]
    try:
        with jax.enable_x64():
            _forget_conversions(arrays)
            yield
    finally:
        _forget_conversions(arrays)


def _forget_conversions(arrays: list[np.ndarray]) -> None:
    def stale() -> bool:
        seen = jax.make_jaxpr(lambda: arrays)().out_avals
        wanted = [jax.dtypes.canonicalize_dtype(array.dtype) for array in arrays]
        return [aval.dtype for aval in seen] != wanted

    for remedy in (gc.collect, jax.clear_caches, gc.collect):
        if not arrays or not stale():
            return
        remedy()
