"""Rows split over devices. Each device sums its own, and `jax.shard_map` joins the results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.tree import static

from lincls_jax.aliases import Array
from lincls_jax.rows.basis import Basis
from lincls_jax.rows.blocks import add, block_rows, fold, long_block_rows, shared_size
from lincls_jax.rows.piece import Piece

T = TypeVar("T")
_SPLIT, _SAME = PartitionSpec("rows"), PartitionSpec()
_LARGE = 2**22  # Cells, from which a copy costs more than compiling for one more shape.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Shards:
    """One `Piece` on each device, all of one size, laid end to end. It can be traced."""

    pieces: Piece  # Its `n_rows` has an entry for each device.
    basis: Basis | None
    mesh: Mesh = static()

    @staticmethod
    def of(X: Any, y: Any, weight: Any, devices: Sequence[Any], most: int = 0) -> "Shards":
        """Deal this process's rows out to its devices among these.

        `most` is the greatest number of rows that any process has.
        """
        mesh = Mesh(np.array(devices), ("rows",))
        sharding = NamedSharding(mesh, _SPLIT)
        mine = [device for device in devices if device in sharding.addressable_devices]
        (n, p), count = X.shape, len(mine)
        cuts = np.arange(count + 1) * n // count
        as_it_is = isinstance(X, jax.Array) and X.size >= _LARGE and n % count == 0 and not most
        share = -(-max(n, most) // count)
        size = share if as_it_is else shared_size(share, p)

        def joined(parts: list[Array]) -> Array:
            shape = len(devices) * len(parts[0]), *parts[0].shape[1:]
            return jax.make_array_from_single_device_arrays(shape, sharding, parts)

        def dealt(array: Any) -> Array:
            # A device that gets no rows is given one to fill its buffer with.
            parts = (array[a : max(b, a + 1)] for a, b in pairwise(cuts))
            return joined([_padded(*each, size) for each in zip(parts, mine, strict=True)])

        with jax.enable_x64():
            cells = jax.device_put(X, sharding) if as_it_is else dealt(X)
            y, weight = (None if a is None else dealt(a) for a in (y, weight))
            counts = joined(jax.device_put(list(np.diff(cuts)[:, None]), mine))
        blocks = min(block_rows(p), size), min(long_block_rows(p), size)
        pieces = Piece(cells, counts, y, weight, size, *blocks, p)
        return Shards(pieces, None, mesh)

    def reduce(
        self,
        f: Callable[..., T],
        *args: Any,
        combine: Callable[[T, T], T] = add,
        long: bool = False,
    ) -> T:
        def total(piece: Piece, *args: Any) -> T:
            own = piece.reduce(f, *args, combine=combine, long=long)
            if combine is add:
                return lax.psum(own, "rows")
            every = lax.all_gather(own, "rows")
            return fold(lambda i: jax.tree.map(lambda a: a[i], every), self.mesh.size, combine)

        return self._on_each(total, args, _SAME)

    def map(self, f: Callable[..., Array], *args: Any) -> Array:
        return self._on_each(lambda piece, *args: piece.map(f, *args), args, _SPLIT)

    def without_padding(self, values: np.ndarray) -> np.ndarray:
        parts = zip(np.split(values, self.mesh.size), np.asarray(self.pieces.n_rows), strict=True)
        return np.concatenate([part[:count] for part, count in parts])

    def _on_each(self, f: Callable[..., T], args: Any, result: PartitionSpec) -> T:
        def local(piece: Piece, basis: Basis | None, args: Any) -> T:
            return f(replace(piece, n_rows=piece.n_rows[0], basis=basis), *args)

        # With `check_vma`, a gradient taken inside would be summed over devices, and then again.
        on_each = jax.shard_map(
            local,
            mesh=self.mesh,
            in_specs=(_SPLIT, _SAME, _SAME),
            out_specs=result,
            check_vma=False,
        )
        return on_each(self.pieces, self.basis, args)


def _padded(part: Any, device: Any, size: int) -> Array:
    """On the device, with the last row repeated."""
    widths = [(0, size - len(part))] + [(0, 0)] * (part.ndim - 1)
    if isinstance(part, np.ndarray) and part.size < _LARGE:
        return jax.device_put(np.pad(part, widths, "edge"), device)
    return jnp.pad(jax.device_put(part, device), widths, "edge")
