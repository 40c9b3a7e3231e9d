"""The runs that a config asks for, checked and put in groups that share compiled code.

A group is a grid: samples of the data (seeds and folds) by settings (the numeric axes).
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import jax
import numpy as np

from lincls_jax.aliases import Params
from lincls_jax.data import Dataset
from lincls_jax.errors import InputError
from lincls_jax.fitting import names
from lincls_jax.fitting.core import nothing_to_penalize
from lincls_jax.fitting.model_checks import check_model
from lincls_jax.fitting.problem import Problem, starting_point
from lincls_jax.models import Model
from lincls_jax.rows.block import MOST_BLOCK_CELLS
from lincls_jax.rows.objective import block_shape
from lincls_jax.solvers import Solver
from lincls_jax.sweeps.axes import MOST_RUNS, combinations, n_combinations, within
from lincls_jax.sweeps.config import Config, reads_categories, split_options
from lincls_jax.sweeps.custom import find_model
from lincls_jax.sweeps.data import Samples, Source, sources_of

MOST_GROUPS = 10_000
MOST_BYTES = 8 * 2**30  # Of results, and of one run's working memory.
BLOCK = 256  # Rows. On a CPU, a chunk's scores for one block should stay in cache.


@dataclass(frozen=True, eq=False)
class Group:
    samples: Samples
    model: Model
    model_name: str
    model_options: dict[str, Any]
    solver_name: str
    fixed: dict[str, Any]  # The solver's options that are compiled in.
    axes: dict[str, list[Any]]  # Perhaps the seed, then start, l2 and the solver's traced options.
    start: Params  # None for a closed form.
    n_rows: tuple[int, int]  # Those of the first sample, for training and for testing.
    n_features: int
    n_classes: int

    @property
    def config(self) -> Config:
        return self.samples.config

    @cached_property
    def solver(self) -> Solver | None:
        """For its traits: its traced options are at their defaults. None stands for `auto`."""
        options = {key: value for key, value in self.fixed.items() if key != "shuffle"}
        return (
            None if self.solver_name == "auto" else names.make_solver(self.solver_name, **options)
        )

    @property
    def n_samples(self) -> int:
        return len(self.samples.keys)

    @cached_property
    def n_settings(self) -> int:
        return n_combinations(self.axes)

    @property
    def n_runs(self) -> int:
        return self.n_samples * self.n_settings

    @cached_property
    def settings(self) -> dict[str, np.ndarray]:
        """Each axis's value in every setting. A start is given by its place in the list."""
        values = [np.arange(len(v)) if k == "start" else np.array(v) for k, v in self.axes.items()]
        grids = np.meshgrid(*values, indexing="ij")
        return {name: grid.ravel() for name, grid in zip(self.axes, grids, strict=True)}

    def problem(self, data: Dataset) -> Problem:
        given = self.model, data.X, data.y, None, data.features, data.classes
        return Problem(*given, fit_intercept=self.config.fit_intercept)

    @cached_property
    def n_params(self) -> int:
        """A closed form that cannot give its free parameters is allowed a matrix for each class."""
        with suppress(InputError, MemoryError):
            free = self.start
            free = self.model.init(self.n_features, self.n_classes) if free is None else free
            return sum(map(np.size, jax.tree.leaves(free)))
        return self.n_classes * (self.n_features + 1) ** 2

    @property
    def kept_bytes(self) -> int:
        """What a run leaves behind: its trace, its parameters and its row of the table."""
        path = self.n_params * bool(self.solver and self.config.trace.params)
        return 8 * (self.config.n_recorded * (1 + path) + self.n_params + 32)

    @property
    def working_bytes(self) -> int:
        """Roughly what a run needs while it runs. `auto` has a Hessian only while that is small."""
        n = self.n_params
        if not self.solver:
            return 32 * (n if self.start is None else n * min(n, 4000))
        vectors = 4 * n if self.solver.keeps_matrix else 28 + 2 * self.fixed.get("memory_size", 10)
        order = 4 * self.n_rows[0] * ("shuffle" in self.fixed)
        return 8 * (vectors * n + order) + min(BLOCK * self.row_bytes, 8 * MOST_BLOCK_CELLS)

    @property
    def row_bytes(self) -> int:
        """What a run needs for each row of a block: scores, and perhaps its share of a Hessian."""
        hessian = bool(self.solver and self.solver.keeps_matrix)
        width = block_shape(self.model, self.start, hessian)["width"]
        return 8 * (2 * self.n_classes + width + hessian * self.n_params)


@dataclass(frozen=True)
class Plan:
    config: Config
    sources: list[Source]
    groups: list[Group]
    notify: Callable[[str], None]  # Hears how files were read, and what became of a folder.

    @property
    def n_runs(self) -> int:
        return sum(group.n_runs for group in self.groups)

    @property
    def result_bytes(self) -> int:
        return sum(group.n_runs * group.kept_bytes for group in self.groups)


def make_plan(config: Config, folder: Path, notify: Callable[[str], None]) -> Plan:
    """Paths in the config are relative to `folder`."""
    sources = sources_of(config.data, folder, notify)
    _require_few_runs(config, sources)
    plan = Plan(config, sources, [g for source in sources for g in _groups(config, source)], notify)
    if max(config.l2) > 0 and not any(group.model.penalize for group in plan.groups):
        raise nothing_to_penalize()
    thin = "Thin the traces with trace: {log: 100} or trace: {every: 100}."
    _require_room("The results", plan.result_bytes, thin)
    for group in plan.groups:
        _require_a_match(group)
    return plan


def _groups(config: Config, source: Source) -> Iterator[Group]:
    for setting, size in product(combinations(source.axes), config.train_size or [0]):
        plain = Samples(config, source, setting, size)
        for entry, label in zip(config.model, config.model_names, strict=True):
            samples = replace(plain, coded=True) if reads_categories(entry["name"]) else plain
            model, (train, test) = _model(entry["name"], samples), samples[0]
            shape = len(train.features), len(train.classes)
            sizes = (len(train.y), len(test.y) if test else 0), *shape
            seeds = {} if samples.by_seed else {"seed": config.seeds}
            for options, solver in product(combinations(_options(entry)), config.solvers):
                closed = solver == "auto" and model.closed_form
                start = None if closed else starting_point(model, *shape, config.fit_intercept)
                traced, looped = _solver_axes(config, solver, model.penalize)
                for fixed in combinations(looped):
                    axes = seeds | traced
                    yield Group(samples, model, label, options, solver, fixed, axes, start, *sizes)


def _options(model_entry: dict[str, Any]) -> dict[str, list[Any]]:
    return {key: axis for key, axis in model_entry.items() if key != "name"}


def _solver_axes(config: Config, solver: str, penalized: Any) -> tuple[Any, Any]:
    """The vectorised and the looped. `auto` has no start, and some models nothing to penalise."""
    traced, looped = split_options(solver, config.solvers[solver])
    start = ["init"] if solver == "auto" else config.start
    return {"start": start, "l2": config.l2 if penalized else [0.0], **traced}, looped


def _model(name: str | Model, samples: Samples) -> Model:
    source, setting, sizes = samples.source, samples.setting, tuple[int, ...]()
    if samples.coded:
        if source.generated or setting["standardize"] or setting["degree"] > 1:
            raise InputError(f"model: {name} needs categories, not scaled or generated numbers.")
        sizes = tuple((source.coded.X.max(0) + 1).astype(int).tolist())
    with within("model: "):
        found = find_model(name, source.folder)
    train = samples[0].train
    model = names.make_model(found, len(train.classes), sizes)
    if isinstance(found, Model):
        check_model(model, len(train.features), len(train.classes))
    if model.counts and min(train.X.min(), samples.whole(0).X.min()) < 0:
        raise InputError(f"model: {name} needs counts, and this data has negative values.")
    return model


def _require_a_match(group: Group) -> None:
    """Between the model, the solver, the starting points and the memory."""
    name, n = group.model_name, group.n_params
    if not (group.solver or group.model.smooth):
        raise InputError(f"solvers: {name} has no optimum for auto to find. Use stochastic_ascent.")
    if not group.solver:
        return
    for option in group.model_options:
        raise InputError(
            f"model: {option} belongs to the closed form, so it needs the solver auto."
        )
    for start in group.axes["start"]:
        if isinstance(start, list) and len(start) != n:
            raise InputError(f"start: {name} has {n} parameters, not {len(start)}.")
    run = f"solvers: One run of {group.solver_name} on {n:,} parameters"
    _require_room(run, group.working_bytes, "lbfgs keeps no matrix.")


def _require_few_runs(config: Config, sources: list[Source]) -> None:
    """From the lengths of the axes, before any data is read."""
    data = sum(n_combinations(source.axes) for source in sources) * len(config.train_size or [0])
    runs = groups = 0
    for entry, solver in product(config.model, config.solvers):
        name = entry["name"]
        penalized = name not in names.MODEL_NAMES or names.make_model(name, 2).penalize
        traced, looped = map(n_combinations, _solver_axes(config, solver, penalized))
        groups += (own := data * n_combinations(_options(entry)) * looped)
        runs += own * traced * len(config.seeds) * (config.folds or 1)
    for count, limit, what in (runs, MOST_RUNS, "runs"), (groups, MOST_GROUPS, "looped settings"):
        if count > limit:
            raise InputError(f"The sweep has {count:,} {what}, past the limit of {limit:,}.")


def _require_room(what: str, n_bytes: int, way_out: str) -> None:
    if n_bytes > MOST_BYTES:
        size = f"{n_bytes / 2**30:,.1f} GiB, past the limit of {MOST_BYTES // 2**30}"
        raise InputError(f"{what} would take {size}. {way_out}")
