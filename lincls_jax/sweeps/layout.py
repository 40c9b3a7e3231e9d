"""How a group's grid is cut into chunks, which are computed whole, and the memory they need."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import jax
import numpy as np

from lincls_jax.rows.blocks import padded_size, power_of_two
from lincls_jax.rows.threads import n_workers
from lincls_jax.sweeps.groups import Group

_BLOCK = 256  # Rows. A chunk's scores for one block should stay in cache.
_FACTORISING = ("newton", "damped_newton", "fixed_hessian")
_DENSE = (*_FACTORISING, "auto", "bfgs")  # These keep a matrix.


class Shape(NamedTuple):
    """The size of a group's chunks."""

    samples: int
    settings: int


@dataclass(frozen=True)
class Chunk:
    """A rectangle of a group's grid. A short one is filled up to its shape by repeating its edge."""

    group: Group
    shape: Shape
    samples: range
    settings: range

    @property
    def runs(self) -> np.ndarray:
        """Its runs' places in the group."""
        return np.add.outer(np.array(self.samples) * self.group.n_settings, self.settings).ravel()

    def setting(self, name: str) -> np.ndarray:
        """The value of one axis, or of the seed, for each run of the filled rectangle."""
        if name in self.group.settings:
            values = self.group.settings[name][_filled(self.settings, self.shape.settings)]
            return np.tile(values, (self.shape.samples, 1))
        seeds = [[self.group.samples.keys[i][0]] for i in _filled(self.samples, self.shape.samples)]
        return np.tile(seeds, self.shape.settings)

    def block(self, n_rows: int, default: int) -> int:
        """Rows per block. Slicing a block copies it, so light runs take modest data in one."""
        n_runs = self.shape.samples * self.shape.settings
        light = self.group.model.is_linear and self.group.solver not in _DENSE
        cached = n_rows * n_runs <= 2**19 and n_rows * self.group.n_features <= 2**20
        return default if n_runs <= 4 else n_rows if light and cached else _BLOCK


def chunks_of(group: Group, shape: Shape) -> Iterator[Chunk]:
    cuts = _cut(group.n_samples, shape.samples), _cut(group.n_settings, shape.settings)
    return (Chunk(group, shape, samples, settings) for samples, settings in product(*cuts))


def shape_of(group: Group) -> Shape:
    """Enough runs to fill the vector units, few enough to stay in cache and to occupy every core.

    Sizes are rounded, so that a slightly different sweep finds its code compiled.
    """
    on_cpu = jax.default_backend() == "cpu"
    lanes = 2**14 // min(padded_rows(group)[0], _BLOCK) if on_cpu else 2**14
    lanes = min(lanes, _safe_batch(group)) if on_cpu else lanes
    most = power_of_two(min(lanes, 2**27 // (working_bytes(group) + kept_bytes(group))))
    if group.solver == "auto" or group.n_settings == 1:
        settings = _share(group.n_settings, _share(group.n_settings, most))
    else:
        for_each_core = _share(group.n_settings, n_workers() if group.n_samples == 1 else 1)
        settings = min(most, 8 * _share(for_each_core, 8))
    per_core = _share(group.n_samples, n_workers())
    samples = min(most // settings, 2**23 // _sample_bytes(group), 2 * per_core - 1)
    return Shape(power_of_two(samples), settings)


def padded_rows(group: Group) -> tuple[int, int]:
    """For training and testing. Folds can have one more row than the first has."""
    train, test = (n + bool(group.samples.config.folds) for n in group.n_rows)
    if group.solver == "auto":  # These rows are only scored, so compiling is the greater cost.
        train, test = (max(n, 512) for n in (train, test))
    return padded_size(train), padded_size(test)


def kept_bytes(group: Group) -> int:
    """What a run leaves behind: its trace, its parameters and its row of the table."""
    config = group.samples.config
    path = group.n_params * (config.trace.params and group.solver != "auto")
    return 8 * (config.n_recorded * (1 + path) + group.n_params + 32)


def working_bytes(group: Group) -> int:
    """Roughly what a run needs while it runs."""
    n = group.n_params
    dense = group.solver in _DENSE and group.start is not None
    state = 4 * n * n if dense else (28 + 2 * group.fixed.get("memory_size", 10)) * n
    block = _BLOCK * (8 + n * (dense or not group.model.is_linear))
    return 8 * (state + block + 4 * group.n_rows[0] * ("shuffle" in group.fixed))


def chunk_bytes(group: Group, shape: Shape) -> int:
    per_run = working_bytes(group) + 2 * kept_bytes(group)
    return shape.samples * (3 * _sample_bytes(group) + shape.settings * per_run)


def _safe_batch(group: Group) -> int:
    """How many runs may factorise their matrices in one batch.

    jaxlib 0.10 splits a costly batch over XLA's thread pool, and waits for it on one of the pool's own
    threads. When every thread waits, the process hangs. A cheap batch, or one matrix, is not split.
    """
    work = group.n_params**3 * (group.solver in _FACTORISING)
    if not (group.model.is_linear or group.model_name.endswith("_nb")):
        work = max(work, group.n_classes * group.n_features**3)
    return 50_000 // max(work, 1)


def _sample_bytes(group: Group) -> int:
    return 8 * sum(padded_rows(group)) * (group.n_features + 2)


def _cut(count: int, size: int) -> list[range]:
    return [range(count)[i : i + size] for i in range(0, count, size)]


def _filled(places: range, size: int) -> np.ndarray:
    return np.minimum(places.start + np.arange(size), places[-1])


def _share(count: int, parts: int) -> int:
    return -(-count // parts)
