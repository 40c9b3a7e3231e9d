"""Vectorising over chunks: a `vmap` over settings, in one over samples, in a `shard_map` over devices."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.tree import static

from lincls_jax.aliases import Array
from lincls_jax.backend.devices import default_devices
from lincls_jax.data import Dataset
from lincls_jax.rows import Rows
from lincls_jax.sweeps.layout import Chunk

# Results whose leaves start with the axes (samples, settings), one chunk's samples after another's:
# "trace", "params", perhaps "path", and "column", which holds columns of the table by name.
Grid = dict[str, Any]

_BY_CHUNK = PartitionSpec("chunks")

# The last training and test rows that each device was given, which the next chunk often shares.
_resident: dict[tuple[Any, str], tuple[Any, Rows]] = {}
forget_rows = _resident.clear


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Stack:
    """The samples of some chunks of one shape, with each chunk's on a device of its own."""

    rows: Rows  # Its leaves start with the axis of samples.
    mesh: Mesh = static()
    batchable: bool = static()

    @staticmethod
    def of(chunks: list[Chunk], datasets: list[list[Dataset]], role: str, size: int) -> "Stack":
        """Each chunk's "train" or "test" sets, padded to `size` rows."""
        devices = default_devices()[: len(chunks)]
        each = map(partial(_placed, role, size), chunks, datasets, devices)
        mesh = Mesh(devices, ("chunks",))
        rows = jax.tree.map(partial(_joined, mesh), *each)
        return Stack(replace(rows, block=chunks[0].block(size)), mesh, chunks[0].batchable)

    def map(self, f: Callable[..., Any], *per_run: Any) -> Any:
        """`f(rows, *args)` for every sample and setting. The settings share their sample's rows."""

        def over_settings(rows: Rows, *args: Any) -> Any:
            return self._mapped(partial(f, rows), *args)

        chunk = partial(self._mapped, over_settings)
        if self.mesh.size > 1:
            # The devices exchange nothing, so each one's loops end when its own runs do.
            specs: Any = {"in_specs": _BY_CHUNK, "out_specs": _BY_CHUNK, "check_vma": False}
            chunk = jax.shard_map(chunk, mesh=self.mesh, **specs)
        return chunk(self.rows, *per_run)

    def _mapped(self, f: Callable[..., Any], *args: Any) -> Any:
        """`vmap`, except that a batch of one stays unbatched, which XLA compiles better."""
        if len(jax.tree.leaves(args)[0]) == 1:
            return jax.tree.map(lambda a: a[None], f(*jax.tree.map(lambda a: a[0], args)))
        return jax.vmap(f)(*args) if self.batchable else jax.lax.map(lambda each: f(*each), args)


def _placed(role: str, size: int, chunk: Chunk, datasets: list[Dataset], device: Any) -> Rows:
    key = chunk.group.samples, chunk.samples, chunk.shape.samples, size
    held = {at: rows for (at, r), (k, rows) in _resident.copy().items() if (r, k) == (role, key)}
    _resident.pop((device, role), None)
    rows = (
        held.get(device) or next(iter(held.values()), None) or _padded(role, chunk, datasets, size)
    )
    rows = jax.device_put(rows, device)
    _resident[device, role] = key, rows
    return rows


def _padded(role: str, chunk: Chunk, datasets: list[Dataset], size: int) -> Rows:
    each = [
        Rows.padded(d.X, d.y, np.ones(len(d.y)), size, d.posterior if role == "test" else None)
        for d in datasets
    ]
    each += each[-1:] * (chunk.shape.samples - len(each))
    return jax.tree.map(lambda *a: np.stack(a) if len(a) > 1 else a[0][None], *each)


def _joined(mesh: Mesh, *shards: Array) -> Array:
    if len(shards) == 1:
        return shards[0]
    shape = len(shards) * len(shards[0]), *shards[0].shape[1:]
    return jax.make_array_from_single_device_arrays(shape, NamedSharding(mesh, _BY_CHUNK), shards)
