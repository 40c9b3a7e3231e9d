"""A JAX function of one row's scores, applied to NumPy rows by one small compiled program.

The program takes a fixed number of rows and never sees X. So it serves every size of input, and a
new number of columns compiles nothing.
"""

import math
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lincls_jax.backend.arrays import is_jax
from lincls_jax.backend.compiler import MOST_PROGRAMS, SMALL, Kernel
from lincls_jax.backend.devices import full_precision
from lincls_jax.rows.block import power_of_two

MOST_ROWS = 2048  # In one call, which then takes about twice as long as an empty one.
_MOST_NUMBERS = 2**13  # Rows × `size`, in one call.


def per_row(f: Callable[..., Any], shared: Any, *columns: Any, size: int = 1) -> Any:
    """`f(shared, *one row's entries)`, stacked over the rows. `size` counts its results roughly."""
    if any(map(is_jax, columns)):
        return jax.vmap(partial(f, shared))(*columns)
    n, length = len(columns[0]), _length(size)
    last = (n - 1) // length * length
    calls = [[column[i : i + length] for column in columns] for i in range(0, last, length)]
    calls.append([_padded(column[last:], length) for column in columns])
    leaves, structure = jax.tree.flatten(shared)
    with _lookup:  # Threads then share one kernel, and wait for one compilation.
        packed = _packed(f, structure, *[getattr(a, "shape", ()) for a in leaves + calls[0]])
    program = packed.kernel.compiled_for(leaves, *calls[0])
    return packed.unpack([np.asarray(program(leaves, *call)) for call in calls], n)


def _length(size: int) -> int:
    """Few rows would pay for much padding. But a matrix product needs dozens, if they fit in memory."""
    least = min(64, power_of_two(2**20 // size))
    return min(max(power_of_two(_MOST_NUMBERS // size), least), MOST_ROWS)


def _padded(column: np.ndarray, length: int) -> np.ndarray:
    out = np.zeros((length, *column.shape[1:]), column.dtype)
    out[: len(column)] = column
    return out


class _Packed:
    """f over the rows of one call, with its results in one array, which is quicker to fetch than several."""

    def __init__(self, f: Callable[..., Any], shared_structure: Any, *shapes: Any) -> None:
        def packed(shared: list[Any], *columns: Any) -> Any:
            with full_precision():
                results = jax.vmap(partial(f, shared_structure.unflatten(shared)))(*columns)
            leaves, structure = jax.tree.flatten(results)
            self._structure: Any = structure
            self._shapes = [leaf.shape for leaf in leaves]
            return jnp.concatenate([leaf.ravel() for leaf in leaves])

        self.kernel = Kernel(packed, SMALL, inline=True)

    def unpack(self, calls: list[np.ndarray], n_rows: int) -> Any:
        leaves, start = [], 0
        for length, *rest in self._shapes:
            stop = start + length * math.prod(rest)
            parts = [call[start:stop] for call in calls]
            whole = np.concatenate(parts) if len(parts) > 1 else parts[0]
            leaves.append(whole.reshape(len(calls) * length, *rest)[:n_rows])
            start = stop
        return self._structure.unflatten(leaves)


_lookup = threading.Lock()
_packed = lru_cache(MOST_PROGRAMS)(_Packed)
