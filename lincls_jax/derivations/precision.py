"""How much rounding to allow, and whether the user's own arrays are float32."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import numpy as np


class Precision(NamedTuple):
    """Two entries agree within `rtol` of their size plus `floor` of the terms that cancel."""

    name: str
    eps: float
    rtol: float
    floor: float


FLOAT64 = Precision("float64", 2.0**-52, rtol=1e-6, floor=1e-7)
FLOAT32 = Precision("float32", 2.0**-23, rtol=1e-5, floor=1e-5)

_LIBRARIES = {"jax", "jaxlib", "numpy", "scipy", "pandas", "lincls_jax"}
_MOST_OBJECTS = 2000


def precision_of(*things: Any) -> Precision:
    """float32 if any of these is, holds or closes over a float32 array, or casts to one.

    The dtype of a result cannot tell: float32 data times float64 parameters is float64.
    """
    queue = list(things)
    seen = {id(thing) for thing in queue}
    for thing in islice(queue, _MOST_OBJECTS):
        if _is_float32(thing):
            return FLOAT32
        for part in islice(_parts(thing), _MOST_OBJECTS):
            if id(part) not in seen:
                seen.add(id(part))
                queue.append(part)
    return FLOAT64


def _is_float32(thing: Any) -> bool:
    if isinstance(thing, CodeType):
        return "float32" in (*thing.co_names, *thing.co_consts)
    if isinstance(thing, (type, ModuleType)):
        return getattr(thing, "__name__", None) == "float32"
    dtypes = getattr(thing, "dtypes", getattr(thing, "dtype", None))
    return any(str(dtype) == "float32" for dtype in np.ravel(np.asarray(dtypes, dtype=object)))


def _parts(thing: Any) -> Iterator[Any]:
    """What an object refers to, staying out of libraries."""
    if isinstance(thing, Mapping):
        yield from thing.values()
    elif isinstance(thing, (list, tuple)):
        yield from thing
    elif isinstance(thing, partial):
        yield from (thing.func, thing.args, thing.keywords)
    elif inspect.ismethod(thing):
        yield from (thing.__func__, thing.__self__)
    elif isinstance(thing, (type, ModuleType)):
        return
    elif _in_library(thing):
        yield getattr(thing, "__wrapped__", None)
    elif inspect.isfunction(thing):
        for code in _nested(thing.__code__):
            yield code
            yield from map(thing.__globals__.get, code.co_names)
        yield from (thing.__defaults__, thing.__kwdefaults__)
        for cell in thing.__closure__ or ():
            with suppress(ValueError):  # The variable is not assigned yet.
                yield cell.cell_contents
    else:
        yield getattr(thing, "__dict__", None)


def _in_library(thing: Any) -> bool:
    module = thing.__globals__.get("__name__") if inspect.isfunction(thing) else None
    return str(module or type(thing).__module__).partition(".")[0] in _LIBRARIES


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
