"""Vectorising over a chunk: a `vmap` over settings, inside one over samples of the data."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from lincls_jax.data import Dataset
from lincls_jax.rows import Rows
from lincls_jax.sweeps.layout import Chunk

# Results whose leaves start with the axes (samples, settings): "trace", "params", perhaps "path",
# and "column", which holds columns of the table by name.
Grid = dict[str, Any]


def stacked(chunk: Chunk, datasets: list[Dataset], size: int) -> Rows:
    """The chunk's samples on the device, each padded to `size` rows."""
    each = [Rows.padded(data.X, data.y, np.ones(len(data.y)), size) for data in datasets]
    each += each[-1:] * (chunk.shape.samples - len(each))
    rows = jax.tree.map(lambda *a: np.stack(a) if len(a) > 1 else a[0][None], *each)
    return jax.device_put(replace(rows, block=chunk.block(size, rows.block)))


def over_grid(f: Callable[..., Any], rows: Rows, *per_run: Any) -> Any:
    """`f(rows, *args)` for every sample and setting. The settings share their sample's rows."""

    def over_settings(rows: Rows, *args: Any) -> Any:
        return _mapped(partial(f, rows), *args)

    return _mapped(over_settings, rows, *per_run)


def _mapped(f: Callable[..., Any], *args: Any) -> Any:
    """`vmap`, except that a batch of one stays unbatched, which XLA compiles better."""
    if len(jax.tree.leaves(args)[0]) > 1:
        return jax.vmap(f)(*args)
    return jax.tree.map(lambda a: a[None], f(*jax.tree.map(lambda a: a[0], args)))
