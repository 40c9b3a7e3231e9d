"""A JAX function of one row's scores, applied to NumPy rows by one small compiled program.

The program takes a fixed number of rows and never sees X. So it serves every size of input, and a
new number of columns compiles nothing.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lincls_jax.backend.arrays import is_jax
from lincls_jax.backend.compiler import SMALL, Kernel
from lincls_jax.backend.devices import full_precision
from lincls_jax.rows.block import power_of_two

MOST_ROWS = 4096  # In one call, which then takes about twice as long as an empty one.
_MOST_NUMBERS = 2**13  # Rows × `size`, in one call.


def per_row(f: Callable[..., Any], shared: Any, *columns: Any, size: int = 1) -> Any:
    """`f(shared, *one row's entries)`, stacked over the rows. `size` counts its results roughly."""
    if any(map(is_jax, columns)):
        return jax.vmap(partial(f, shared))(*columns)
    n, length = len(columns[0]), _length(size)
    last = (n - 1) // length * length
    calls = [[column[i : i + length] for column in columns] for i in range(0, last, length)]
    calls.append([_padded(column[last:], length) for column in columns])
    program = _packed.compiled_for(function := _Function(f), shared, *calls[0])
    results = [program(function, shared, *call) for call in calls]
    layout, packed = results[0][0], [np.asarray(numbers) for _, numbers in results]
    return layout.unpack(packed, n)


def _length(size: int) -> int:
    """Few rows would pay for much padding. But a matrix product needs dozens, if they fit in memory."""
    least = min(64, power_of_two(2**20 // size))
    return min(max(power_of_two(_MOST_NUMBERS // size), least), MOST_ROWS)


def _padded(column: np.ndarray, length: int) -> np.ndarray:
    out = np.zeros((length, *column.shape[1:]), column.dtype)
    out[: len(column)] = column
    return out


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Function:
    f: Callable[..., Any]


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Layout:
    """How a pytree of results lies in one array, which is quicker to fetch than several."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]

    def unpack(self, calls: list[np.ndarray], n_rows: int) -> Any:
        leaves, start = [], 0
        for length, *rest in self.shapes:
            stop = start + length * math.prod(rest)
            parts = [call[start:stop] for call in calls]
            whole = np.concatenate(parts) if len(parts) > 1 else parts[0]
            leaves.append(whole.reshape(len(calls) * length, *rest)[:n_rows])
            start = stop
        return self.structure.unflatten(leaves)


@partial(Kernel, options=SMALL, inline=True)
def _packed(function: _Function, shared: Any, *columns: Any) -> tuple[_Layout, Any]:
    with full_precision():
        leaves, structure = jax.tree.flatten(jax.vmap(partial(function.f, shared))(*columns))
    layout = _Layout(structure, tuple(leaf.shape for leaf in leaves))
    return layout, jnp.concatenate([leaf.ravel() for leaf in leaves])
