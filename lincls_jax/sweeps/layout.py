"""How a group's grid is cut into chunks, and the memory they need.

A chunk is computed whole, by one thread or one device, so its results do not depend on how many
of those there are.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import jax
import numpy as np

from lincls_jax.backend.devices import default_devices
from lincls_jax.backend.threads import n_cores
from lincls_jax.rows.block import block_rows, padded_size, power_of_two
from lincls_jax.sweeps.groups import Group

_BLOCK = 256  # Rows. On a CPU, a chunk's scores for one block should stay in cache.
_FACTORISING = ("newton", "damped_newton", "fixed_hessian")
_DENSE = (*_FACTORISING, "auto", "bfgs")  # These keep a matrix.


class Shape(NamedTuple):
    """The size of a group's chunks."""

    samples: int
    settings: int

    @property
    def n_runs(self) -> int:
        return self.samples * self.settings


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

    @property
    def batchable(self) -> bool:
        """False only if it was laid out for an accelerator, and is resumed on a CPU."""
        return bool(_accelerator_bytes()) or self.shape.n_runs <= _safe_batch(self.group)

    def setting(self, name: str) -> np.ndarray:
        """The value of one axis, or of the seed, for each run of the filled rectangle."""
        if name in self.group.settings:
            values = self.group.settings[name][_filled(self.settings, self.shape.settings)]
            return np.tile(values, (self.shape.samples, 1))
        seeds = [[self.group.samples.keys[i][0]] for i in _filled(self.samples, self.shape.samples)]
        return np.tile(seeds, self.shape.settings)

    def block(self, n_rows: int) -> int:
        """Rows per block. Slicing a block copies it, so light runs take modest data in one."""
        group, n_runs = self.group, self.shape.n_runs
        if room := _accelerator_bytes():
            per_row = n_runs * _row_bytes(group) + 8 * self.shape.samples * group.n_features
            return _even(n_rows, max(room // per_row, _BLOCK))
        if _is_bound_by_reading(group):
            return _even(n_rows, 2048)
        if n_runs <= 4:
            return block_rows(group.n_features)
        cached = n_rows * n_runs <= 2**19 and n_rows * group.n_features <= 2**20
        return n_rows if _is_light(group) and cached else _BLOCK


def chunks_of(group: Group, shape: Shape) -> Iterator[Chunk]:
    cuts = _cut(group.n_samples, shape.samples), _cut(group.n_settings, shape.settings)
    return (Chunk(group, shape, samples, settings) for samples, settings in product(*cuts))


def chunks_per_call(group: Group) -> int:
    """One for each device. `auto` is driven from Python, and splits each fit's rows instead."""
    return 1 if group.solver == "auto" else len(default_devices())


def n_threads() -> int:
    """One if there are several devices: two fits' exchanges between them could interleave, and hang."""
    return n_cores() if jax.local_device_count() == 1 and not _accelerator_bytes() else 1


def shape_of(group: Group) -> Shape:
    """As many runs as suit a device, but few enough that every device or core gets a chunk."""
    room = _accelerator_bytes() if group.solver != "auto" else 0
    lanes = 2**14 if room else min(2**14 // min(padded_rows(group)[0], _BLOCK), _safe_batch(group))
    most = power_of_two(min(lanes, (room or 2**27) // (working_bytes(group) + kept_bytes(group))))
    workers = _at_once(group)
    settings = _settings(group, most, _share(workers, group.n_samples))
    fitting = max(min(most // settings, (room or 2**23) // _sample_bytes(group)), 1)
    if room:
        return Shape(_even(group.n_samples, fitting, workers), settings)
    # Rounded, so that a slightly different sweep finds its code compiled.
    return Shape(power_of_two(min(fitting, 2 * _share(group.n_samples, workers) - 1)), settings)


def _settings(group: Group, most: int, workers: int) -> int:
    """How many of them go in a chunk, if this many workers share each sample."""
    together = _is_bound_by_reading(group) and n_threads() > 1
    if group.solver == "auto" or group.n_settings == 1 or together:
        return _even(group.n_settings, most)
    each = _even(group.n_settings, most, workers)
    # Eight fill a vector register, but are no reason to leave a device idle.
    return each if each < 8 and chunks_per_call(group) > 1 else min(most, 8 * _share(each, 8))


def padded_rows(group: Group) -> tuple[int, int]:
    """For training and testing. Folds can have one more row than the first has."""
    train, test = (n + bool(group.samples.config.folds) for n in group.n_rows)
    if group.solver == "auto":  # These rows are only scored, so compiling is the greater cost.
        return padded_size(max(train, 512)), padded_size(max(test, 512))
    # Every step pays for the training rows' padding, so many rows get at most a sixteenth.
    grain = power_of_two(train // 16)
    return padded_size(train) if train < 2**14 else grain * _share(train, grain), padded_size(test)


def kept_bytes(group: Group) -> int:
    """What a run leaves behind: its trace, its parameters and its row of the table."""
    config = group.samples.config
    path = group.n_params * (config.trace.params and group.solver != "auto")
    return 8 * (config.n_recorded * (1 + path) + group.n_params + 32)


def working_bytes(group: Group) -> int:
    """Roughly what a run needs while it runs."""
    n = group.n_params
    state = 4 * n * n if _is_dense(group) else (28 + 2 * group.fixed.get("memory_size", 10)) * n
    order = 4 * group.n_rows[0] * ("shuffle" in group.fixed)
    return 8 * (state + order) + _BLOCK * _row_bytes(group)


def bytes_in_flight(group: Group, shape: Shape) -> int:
    per_run = working_bytes(group) + 2 * kept_bytes(group)
    return _at_once(group) * shape.samples * (3 * _sample_bytes(group) + shape.settings * per_run)


def _at_once(group: Group) -> int:
    return chunks_per_call(group) * n_threads()


def _row_bytes(group: Group) -> int:
    """What a run needs for each row of a block: its scores, and perhaps its share of a Hessian."""
    wide = _is_dense(group) or not group.model.is_linear
    return 8 * (group.n_classes - 1) * (8 + group.n_params * wide)


def _sample_bytes(group: Group) -> int:
    return 8 * sum(padded_rows(group)) * (group.n_features + 2)


def _accelerator_bytes() -> int:
    """What a chunk's rows, its runs' state and one block may each take of its device. 0 on a CPU.

    A small share, since these sizes are estimates and XLA keeps copies.
    """
    device = default_devices()[0]
    if device.platform == "cpu":
        return 0
    return (device.memory_stats() or {}).get("bytes_limit", 2**33) // 16


def _is_dense(group: Group) -> bool:
    return group.solver in _DENSE and group.start is not None


def _is_light(group: Group) -> bool:
    return group.model.is_linear and group.solver not in _DENSE


def _is_bound_by_reading(group: Group) -> bool:
    """Whether reading the rows costs more than the runs' arithmetic, on a CPU.

    The runs then share one pass in long blocks, whose matrix products XLA spreads over the cores.
    """
    large = group.n_features >= 128 and group.n_rows[0] >= 2**14
    few = group.n_samples == 1 and 4 < group.n_settings <= 16 and "shuffle" not in group.fixed
    return _is_light(group) and large and few


def _safe_batch(group: Group) -> int:
    """How many runs may factorise their matrices in one batch on a CPU.

    jaxlib 0.10 splits a costly batch over XLA's thread pool, and waits for it on one of the pool's own
    threads. When every thread waits, the process hangs. A cheap batch, or one matrix, is not split.
    """
    work = group.n_params**3 * (group.solver in _FACTORISING)
    if not (group.model.is_linear or group.model_name.endswith("_nb")):
        work = max(work, group.n_classes * group.n_features**3)
    return max(50_000 // max(work, 1), 1)


def _cut(count: int, size: int) -> list[range]:
    return [range(count)[i : i + size] for i in range(0, count, size)]


def _filled(places: range, size: int) -> np.ndarray:
    return np.minimum(places.start + np.arange(size), places[-1])


def _even(count: int, most: int, workers: int = 1) -> int:
    """The size of equal pieces of at most `most`, of which each worker gets the same number."""
    return _share(count, workers * _share(count, workers * most))


def _share(count: int, parts: int) -> int:
    return -(-count // parts)
