"""How closely two sides must agree, allowing for the user's own float32."""

from types import CodeType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from lincls_jax.backend.closures import reachable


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
