"""Rows split over devices. Each device sums its own, and `jax.shard_map` joins the results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.tree import static

from lincls_jax.aliases import Array
from lincls_jax.backend.arrays import add
from lincls_jax.backend.compiler import Kernel
from lincls_jax.rows.block import Rows, block_rows, fold, shared_size
from lincls_jax.rows.sources.source import Job, Source

T = TypeVar("T")
_SPLIT, _SAME = PartitionSpec("rows"), PartitionSpec()
_LARGE = 2**22  # Cells, from which a copy costs more than compiling for one more shape.

_total, _each = Kernel(Job.traced_total), Kernel(Job.traced_each)


class Sharded(Source):
    """The rows are sent to the devices once, when they are first needed."""

    def __init__(self, rows: Rows, devices: Sequence[Any]) -> None:
        super().__init__(rows)
        self.shards = cache(
            partial(Shards.of, self.block_of(rows.X, slice(0, self.n_rows)), devices)
        )

    def total(self, job: Job, args: Any) -> Any:
        return _total.fetch(job, self.shards(), self.basis, args)

    def each(self, job: Job, args: Any) -> np.ndarray:
        count = self.shards().mesh.size
        parts = np.split(_each.fetch(job, self.shards(), self.basis, args), count)
        lengths = np.diff(_cuts(self.n_rows, count))
        return np.concatenate([part[:n] for part, n in zip(parts, lengths, strict=True)])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Shards:
    """As many rows on each device, some of them weightless padding. It can be traced."""

    rows: Rows
    mesh: Mesh = static()

    @staticmethod
    def of(rows: Rows, devices: Sequence[Any], most: int = 0) -> "Shards":
        """Deal this process's rows out to its devices among these.

        `most` is the greatest number of rows that any process has.
        """
        mesh = Mesh(np.array(devices), ("rows",))
        sharding = NamedSharding(mesh, _SPLIT)
        mine = [device for device in devices if device in sharding.addressable_devices]
        X, (n, p), count = rows.X, rows.X.shape, len(mine)
        as_it_is = isinstance(X, jax.Array) and X.size >= _LARGE and n % count == 0 and not most
        share = -(-max(n, most) // count)
        size = share if as_it_is else shared_size(share, p)

        def dealt(array: Any, mode: str = "edge") -> Array:
            # A device that gets no rows is given a weightless one to fill its buffer with.
            least = mode == "edge"
            parts = (array[a : max(b, a + least)] for a, b in pairwise(_cuts(n, count)))
            padded = [_padded(*each, size, mode) for each in zip(parts, mine, strict=True)]
            shape = len(devices) * size, *array.shape[1:]
            return jax.make_array_from_single_device_arrays(shape, sharding, padded)

        with jax.enable_x64():
            rest = replace(rows, X=None, weight=None).each(dealt)
            X = jax.device_put(X, sharding) if as_it_is else dealt(X)
            weight = dealt(rows.weight, "constant")
        with jax.default_device(mine[0]):
            return Shards(replace(rest, X=X, weight=weight, block=block_rows(p)), mesh)

    def reduce(
        self, f: Callable[..., T], *args: Any, combine: Callable[[T, T], T] = add, **how: Any
    ) -> T:
        def total(rows: Rows, args: Any) -> T:
            own = rows.reduce(f, *args, combine=combine, **how)
            if combine is add:
                return lax.psum(own, "rows")
            every = lax.all_gather(own, "rows")
            return fold(lambda i: jax.tree.map(lambda a: a[i], every), self.mesh.size, combine)

        return self._on_each(total, args, _SAME)

    def map(self, f: Callable[..., Array], *args: Any, width: int = 0) -> Array:
        return self._on_each(lambda rows, args: rows.map(f, *args, width=width), args, _SPLIT)

    def _on_each(self, f: Callable[..., T], args: Any, result: PartitionSpec) -> T:
        # With `check_vma`, a gradient taken inside would be summed over devices, and then again.
        specs: Any = {"in_specs": (_SPLIT, _SAME), "out_specs": result, "check_vma": False}
        return jax.shard_map(f, mesh=self.mesh, **specs)(self.rows, args)


def _cuts(n_rows: int, count: int) -> np.ndarray:
    return np.arange(count + 1) * n_rows // count


def _padded(part: Any, device: Any, size: int, mode: Any) -> Array:
    widths = [(0, size - len(part))] + [(0, 0)] * (part.ndim - 1)
    if isinstance(part, np.ndarray) and part.size < _LARGE:
        return jax.device_put(np.pad(part, widths, mode), device)
    return jnp.pad(jax.device_put(part, device), widths, mode)
