"""Rows that are read anew in each pass, so that only a few blocks are ever in memory."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lincls_jax.aliases import Array
from lincls_jax.data.matrices import LazyMatrix, blocks
from lincls_jax.rows.source import Job, Source
from lincls_jax.rows.stream import Stream
from lincls_jax.rows.threads import prefetched


class Reread(Source):
    def __init__(self, X: LazyMatrix, y: Any, weight: Any) -> None:
        self.X, self.y, self.weight, self.n_rows = X, y, weight, X.shape[0]
        self._spare: dict[
            Any, list[np.ndarray]
        ] = {}  # Fresh ones would pile up in malloc's arenas.

    def total(self, job: Job, args: Any) -> Any:
        return job.join(stream.total(job, args) for stream in self._streams())

    def map(self, f: Callable[..., Array], *args: Any) -> np.ndarray:
        return np.concatenate([stream.map(f, *args) for stream in self._streams()])

    def _streams(self) -> Iterator[Stream]:
        for rows, block in prefetched(blocks(self.X)):
            y, weight = (None if a is None else a[rows] for a in (self.y, self.weight))
            yield Stream(block, y, weight, self._spare).in_basis(self.basis)
