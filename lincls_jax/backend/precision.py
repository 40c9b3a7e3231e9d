"""Entering float64 around a user's functions.

While any compiled code holds a NumPy array, JAX reuses that conversion of it, whatever the
precision is by then. A function that closes over an array would thus break in float64 once it has
been compiled in float32, and the reverse.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import jax
import numpy as np

from lincls_jax.backend.closures import reachable


@contextmanager
def float64(*functions: Any) -> Iterator[None]:
    """`jax.enable_x64`, made safe for functions that are also used outside it."""
    arrays = []
    if functions and not _separate_conversions():
        arrays = [thing for thing in reachable(*functions) if type(thing) is np.ndarray]
        arrays = [array for array in arrays if array.dtype in (np.float64, np.int64)]
    try:
        with jax.enable_x64():
            _forget_conversions(arrays)
            yield
    finally:
        _forget_conversions(arrays)


@cache
def _separate_conversions() -> bool:
    """Have JAX keep one conversion of an array for each precision. Returns whether it now does."""
    if _mixes_precisions():
        with suppress(ImportError, AttributeError):  # These names are private, and may move.
            from jax._src import dtypes, literals
            from jaxlib.weakref_lru_cache import weak_key_weak_value_cache  # type: ignore

            typed = literals.TypedNdArray

            def convert(array: np.ndarray) -> np.ndarray:
                return typed(np.asarray(array, jax.dtypes.canonicalize_dtype(array.dtype)))

            caches = {x64: weak_key_weak_value_cache(convert) for x64 in (False, True)}
            dtypes.register_canonicalize_value_handler(
                np.ndarray, lambda array: caches[jax.enable_x64.value](array)
            )
    return not _mixes_precisions()


def _mixes_precisions() -> bool:
    array = np.zeros(2)
    with jax.enable_x64(False):
        _holding_float32 = jax.make_jaxpr(lambda: array)()
    with jax.enable_x64():
        return _is_stale([array])


def _is_stale(arrays: list[np.ndarray]) -> bool:
    seen = jax.make_jaxpr(lambda: arrays)().out_avals
    return [aval.dtype for aval in seen] != [jax.dtypes.canonicalize_dtype(a.dtype) for a in arrays]


def _forget_conversions(arrays: list[np.ndarray]) -> None:
    """The last resort, after which all of the user's functions compile again."""
    for remedy in (gc.collect, jax.clear_caches, gc.collect):
        if not arrays or not _is_stale(arrays):
            return
        remedy()
