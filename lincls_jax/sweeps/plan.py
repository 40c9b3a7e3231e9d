"""Which runs a config asks for, and how they are cut into vectorised chunks.

A group is the runs that share compiled code. They form a grid: samples of the data (seeds and
folds) by settings (the numeric axes). A chunk is a rectangle of that grid.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from lincls_jax.aliases import Params
from lincls_jax.errors import InputError
from lincls_jax.fitting import names
from lincls_jax.fitting.core import nothing_to_penalize
from lincls_jax.fitting.problem import flatten, starting_point
from lincls_jax.fitting.screening import screen
from lincls_jax.models import Model
from lincls_jax.rows.blocks import padded_size
from lincls_jax.rows.threads import n_workers
from lincls_jax.sweeps.axes import MOST_RUNS
from lincls_jax.sweeps.config import Config
from lincls_jax.sweeps.custom import find_model
from lincls_jax.sweeps.samples import Samples, Source, combinations

MOST_BYTES = 8 * 2**30  # Of results, and of one run's working memory.
MOST_GROUPS = 10_000
BLOCK = 256  # Rows. A chunk's scores for one block should stay in cache.
_DENSE = ("auto", "newton", "damped_newton", "fixed_hessian", "bfgs")  # These keep a matrix.


@dataclass(frozen=True)
class Group:
    samples: Samples
    model: Model
    model_options: dict[str, Any]
    solver: str
    fixed: dict[str, Any]  # The solver's options that are compiled in.
    axes: dict[str, list[Any]]  # Its traced options, then l2, start and perhaps seed.
    labels: dict[str, Any]
    start: Params  # None for a closed form.
    n_params: int
    n_rows: tuple[int, int]  # For training and testing, with padding.
    n_features: int
    shape: tuple[int, int] = (1, 1)  # A chunk's samples and settings.

    @cached_property
    def n_settings(self) -> int:
        return math.prod(map(len, self.axes.values()))

    @property
    def n_runs(self) -> int:
        return len(self.samples.keys) * self.n_settings

    def block(self, n_rows: int) -> int:
        """Rows per block. Slicing a block copies it, so light runs take modest data in one."""
        light = self.model.is_linear and self.solver not in _DENSE
        return n_rows if light and n_rows * math.prod(self.shape) <= 2**19 else BLOCK

    @cached_property
    def settings(self) -> dict[str, np.ndarray]:
        """Each axis's value in every setting. A start is given by its place in the list."""
        values = [np.arange(len(v)) if k == "start" else np.array(v) for k, v in self.axes.items()]
        grids = np.meshgrid(*values, indexing="ij")
        return {name: grid.ravel() for name, grid in zip(self.axes, grids, strict=True)}


class Chunk(NamedTuple):
    number: int
    group: int
    samples: range
    settings: range

    @property
    def n_runs(self) -> int:
        return len(self.samples) * len(self.settings)


@dataclass(frozen=True)
class Plan:
    config: Config
    sources: list[Source]
    groups: list[Group]
    record: np.ndarray  # The steps that are traced.

    @property
    def n_runs(self) -> int:
        return sum(group.n_runs for group in self.groups)

    @property
    def result_bytes(self) -> int:
        return sum(
            g.n_runs * 8 * (_kept(g, self.config, len(self.record)) + 32) for g in self.groups
        )

    @property
    def working_bytes(self) -> int:
        """Roughly what the chunks in flight need, beyond the results and JAX itself."""
        return n_workers() * max(self._chunk_bytes(group) for group in self.groups)

    def chunks(self) -> Iterator[Chunk]:
        number = 0
        for index, group in enumerate(self.groups):
            sizes = len(group.samples.keys), group.n_settings
            cuts = [
                [range(n)[i : i + k] for i in range(0, n, k)]
                for n, k in zip(sizes, group.shape, strict=True)
            ]
            for samples, settings in product(*cuts):
                yield Chunk(number, index, samples, settings)
                number += 1

    def with_layout(self, shapes: list[list[int]]) -> "Plan":
        groups = [replace(g, shape=(s[0], s[1])) for g, s in zip(self.groups, shapes, strict=True)]
        return replace(self, groups=groups)

    def _chunk_bytes(self, group: Group) -> int:
        per_run = _working(group) + 2 * _kept(group, self.config, len(self.record))
        return 8 * group.shape[0] * (3 * _cells(group) + group.shape[1] * per_run)


def make_plan(config: Config, folder: Path, notify: Callable[[str], None]) -> Plan:
    sources = [Source(entry, folder, notify) for entry in config.data]
    _require_few_enough(config, sources)
    groups = [g for source in sources for g in _groups(config, source, folder)]
    if max(config.l2) > 0 and not any(group.model.penalize for group in groups):
        raise nothing_to_penalize()
    n_recorded = _n_recorded(config)
    needed = sum(8 * g.n_runs * _kept(g, config, n_recorded) for g in groups)
    if needed > MOST_BYTES:
        raise InputError(
            f"The results would take {needed / 2**30:,.1f} GiB, past the limit of "
            f"{MOST_BYTES // 2**30}. Thin them with trace: {{log: 100}} or trace: {{every: 100}}."
        )
    groups = [replace(group, shape=_shape(group, config, n_recorded)) for group in groups]
    return Plan(config, sources, groups, _record(config))


def _require_few_enough(config: Config, sources: list[Source]) -> None:
    """Count from the lengths of the axes, before reading any data."""

    def size(axes: dict[str, Any]) -> int:
        return math.prod(len(axis) for axis in axes.values() if isinstance(axis, list))

    data = sum(size(source.axes) for source in sources) * len(config.train_size or [None])
    runs = groups = 0
    for entry, (solver, axes) in product(config.model, config.solvers.items()):
        builtin = names.MODELS.get(entry["name"]) if isinstance(entry["name"], str) else None
        penalties = len(config.l2) if builtin is None or builtin.penalize else 1
        starts = 1 if solver == "auto" else len(config.start)
        runs += (
            data
            * size(entry)
            * size(axes)
            * penalties
            * starts
            * len(config.seeds)
            * (config.folds or 1)
        )
        groups += data * size(entry) * size(_split_options(solver, axes)[1])
    for count, limit, what in (runs, MOST_RUNS, "runs"), (groups, MOST_GROUPS, "looped settings"):
        if count > limit:
            raise InputError(f"The sweep has {count:,} {what}, past the limit of {limit:,}.")


def _split_options(solver: str, axes: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Into those that are traced, and those that are compiled in."""
    traced = {k: v for k, v in axes.items() if k != "shuffle" and names.is_traced(solver, k)}
    return traced, {k: v for k, v in axes.items() if k not in traced}


def _groups(config: Config, source: Source, folder: Path) -> Iterator[Group]:
    for setting, size in product(combinations(source.axes), config.train_size or [None]):
        plain = Samples(source, setting, size, False, config)
        for number, entry in enumerate(config.model):
            name, axes = entry["name"], {k: v for k, v in entry.items() if k != "name"}
            samples = (
                Samples(source, setting, size, True, config) if name == "categorical_nb" else plain
            )
            model = _model(find_model(name, folder), samples)
            label = name if isinstance(name, str) else f"model {number + 1}"
            for options, solver in product(combinations(axes), config.solvers):
                yield from _solver_groups(
                    config, samples, model, {"model": label, **options}, solver
                )


def _model(name: str | Model, samples: Samples) -> Model:
    train = samples[0].train
    sizes = tuple((samples.whole(0).X.max(0) + 1).astype(int).tolist()) if samples.coded else ()
    model = names.make_model(name, len(train.classes), sizes)
    if isinstance(name, Model):
        screen(model, len(train.features), len(train.classes))
    if name == "multinomial_nb" and (
        samples.setting["standardize"] or samples.whole(0).X.min() < 0
    ):
        raise InputError("model: multinomial_nb needs counts, and this data has negative values.")
    return model


def _solver_groups(
    config: Config, samples: Samples, model: Model, labels: dict[str, Any], solver: str
) -> Iterator[Group]:
    (train, test), auto = samples[0], solver == "auto"
    p, n_classes = len(train.features), len(train.classes)
    options = {k: v for k, v in labels.items() if k != "model"}
    if auto and not model.smooth:
        raise InputError(
            f"solvers: {labels['model']} has no optimum for auto to find. Use stochastic_ascent."
        )
    if options and not auto:
        raise InputError(
            f"model: {next(iter(options))} belongs to the closed form, so it needs the solver auto."
        )
    start = (
        None
        if auto and model.closed_form
        else starting_point(model, p, n_classes, config.fit_intercept)
    )
    n_params = n_classes * p * p if start is None else len(flatten(start))
    for entry in [] if auto else config.start:
        if isinstance(entry, list) and len(entry) != n_params:
            raise InputError(
                f"start: {labels['model']} has {n_params} parameters here, not {len(entry)}."
            )
    traced, looped = _split_options(solver, config.solvers[solver])
    axes = {} if samples.by_seed else {"seed": config.seeds}
    axes |= {
        "start": ["init"] if auto else config.start,
        "l2": config.l2 if model.penalize else [0.0],
    }
    # One more row than the first fold has, since folds differ by one.
    rows = [padded_size(len(data.y) + bool(config.folds)) if data else 0 for data in (train, test)]
    for fixed in combinations(looped):
        described = samples.labels | labels | {"solver": solver} | fixed
        yield Group(
            samples,
            model,
            options,
            solver,
            fixed,
            axes | traced,
            described,
            start,
            n_params,
            (rows[0], rows[1]),
            p,
        )


def _n_recorded(config: Config) -> int:
    if list(config.solvers) == ["auto"]:
        return 1
    return min(config.trace.log or config.steps // config.trace.every, config.steps) + 2


def _record(config: Config) -> np.ndarray:
    steps, trace = config.steps, config.trace
    if list(config.solvers) == ["auto"]:
        return np.zeros(1, int)
    if trace.log:
        return np.unique(
            np.r_[0, np.geomspace(1, steps, min(trace.log, steps)).round(), steps]
        ).astype(int)
    return np.r_[np.arange(0, steps, trace.every), steps]


def _kept(group: Group, config: Config, n_recorded: int) -> int:
    """How many numbers a run leaves behind."""
    return n_recorded * (1 + group.n_params * config.trace.params) + group.n_params


def _cells(group: Group) -> int:
    return sum(group.n_rows) * (group.n_features + 2)


def _working(group: Group) -> int:
    """How many numbers a run needs while it runs."""
    dense = group.solver in _DENSE and group.start is not None
    shuffled = 4 * group.n_rows[0] * ("shuffle" in group.fixed)
    wide = group.n_params * (dense or not group.model.is_linear)
    return 4 * group.n_params * (group.n_params if dense else 12) + BLOCK * (8 + wide) + shuffled


def _shape(group: Group, config: Config, n_recorded: int) -> tuple[int, int]:
    """Enough runs to fill the vector units, few enough to stay in cache and to occupy every core.

    Sizes are rounded, so that a slightly different sweep finds its code compiled.
    """
    per_run = _working(group) + _kept(group, config, n_recorded)
    if 8 * per_run > MOST_BYTES and group.solver != "auto":
        raise InputError(
            f"solvers: One run of {group.solver} on {group.n_params:,} parameters needs "
            f"{8 * per_run / 2**30:,.0f} GiB, past the limit of {MOST_BYTES // 2**30}. Try lbfgs."
        )
    cpu = jax.default_backend() == "cpu"
    most = _power_of_two(
        min(2**14 // min(group.n_rows[0], BLOCK) if cpu else 2**14, 2**24 // per_run)
    )
    n_samples = len(group.samples.keys)
    if group.solver == "auto":
        settings = -(-group.n_settings // -(-group.n_settings // most))
    else:
        share = -(-group.n_settings // (n_workers() if n_samples == 1 else 1))
        settings = 1 if group.n_settings == 1 else min(most, 8 * -(-share // 8))
    room = min(most // settings, 2**20 // _cells(group), 2 * -(-n_samples // n_workers()) - 1)
    return _power_of_two(room), settings


def _power_of_two(limit: int) -> int:
    """The largest one up to the limit, and at least 1."""
    return 1 << max(int(limit).bit_length() - 1, 0)
