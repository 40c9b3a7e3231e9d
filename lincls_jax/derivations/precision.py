"""Working in float64, and allowing for the user's own float32."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np

from lincls_jax.derivations.closures import reachable


class Precision(NamedTuple):
    """Two entries agree within `rtol` of their size plus `floor` of the terms that cancel."""

    name: str
    eps: float
    rtol: float
    floor: float


FLOAT64 = Precision("float64", 2.0**-52, rtol=1e-6, floor=1e-7)
FLOAT32 = Precision("float32", 2.0**-23, rtol=1e-5, floor=1e-5)


def precision_of(*things: Any) -> Precision:
    """float32 if any of these is, holds or closes over a float32 array, or casts to one.

    The dtype of a result cannot tell: float32 data times float64 parameters is float64.
    """
    return FLOAT32 if any(map(_is_float32, reachable(*things))) else FLOAT64


def _is_float32(thing: Any) -> bool:
    if isinstance(thing, CodeType):
        return "float32" in (*thing.co_names, *thing.co_consts)
    if isinstance(thing, (type, ModuleType)):
        return getattr(thing, "__name__", None) == "float32"
    if type(thing) is np.ndarray and thing.dtype == np.float64:
        return _was_float32(thing.flat[:64])
    dtypes = getattr(thing, "dtypes", getattr(thing, "dtype", None))
    return any(str(dtype) == "float32" for dtype in np.ravel(np.asarray(dtypes, dtype=object)))


def _was_float32(values: np.ndarray) -> bool:
    """Whether the values have all of float32's digits and no more. Round numbers do not count."""
    mantissas = np.frexp(values)[0]
    fits = (mantissas * 2**24 % 1 == 0).all()
    return bool(fits and ((mantissas * 2**16 % 1 != 0) & (values % 1 != 0)).any())


@contextmanager
def float64(*functions: Any) -> Iterator[None]:
    """`jax.enable_x64`, made safe for functions that are also used outside it.

    While any compiled code holds a NumPy array, JAX reuses that conversion of it, whatever the
    precision is by then. Code compiled before the check would break it, and the reverse.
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
