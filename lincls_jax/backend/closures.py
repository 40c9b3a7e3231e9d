"""What a user's functions close over."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from types import CodeType, ModuleType
from typing import Any

_LIBRARIES = {"jax", "jaxlib", "numpy", "scipy", "pandas", "lincls_jax"}
_MOST_OBJECTS = 2000


def reachable(*things: Any) -> list[Any]:
    """These objects, and the variables, code and contents that they refer to, nearest first."""
    found = list(things)
    seen = set(map(id, found))
    for thing in islice(found, _MOST_OBJECTS):
        for part in islice(_parts(thing), _MOST_OBJECTS):
            if id(part) not in seen:
                seen.add(id(part))
                found.append(part)
    return found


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
            for value in map(thing.__globals__.get, code.co_names):
                yield value
                if isinstance(value, (type, ModuleType)):  # As in `data.X`.
                    named = map(vars(value).get, code.co_names)
                    yield from (item for item in named if hasattr(item, "shape"))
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
