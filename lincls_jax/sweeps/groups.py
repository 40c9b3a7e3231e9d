"""The runs that a config asks for, in groups that share compiled code.

A group is a grid: samples of the data (seeds and folds) by settings (the numeric axes).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from lincls_jax.aliases import Params
from lincls_jax.backend.arrays import flat
from lincls_jax.data import Dataset
from lincls_jax.errors import InputError
from lincls_jax.fitting import names
from lincls_jax.fitting.model_checks import check_model
from lincls_jax.fitting.problem import Problem, starting_point
from lincls_jax.models import Model
from lincls_jax.sweeps.axes import combinations, n_combinations
from lincls_jax.sweeps.config import Config
from lincls_jax.sweeps.custom import find_model
from lincls_jax.sweeps.options import split_options
from lincls_jax.sweeps.samples import Samples
from lincls_jax.sweeps.sources import Source


@dataclass(frozen=True)
class Group:
    samples: Samples
    model: Model
    model_name: str
    model_options: dict[str, Any]
    solver: str
    fixed: dict[str, Any]  # The solver's options that are compiled in.
    axes: dict[str, list[Any]]  # Perhaps the seed, then start, l2 and the solver's traced options.
    start: Params  # None for a closed form.
    n_rows: tuple[int, int]  # Those of the first sample, for training and for testing.
    n_features: int
    n_classes: int

    @property
    def labels(self) -> dict[str, Any]:
        """The columns that are the same for all its runs."""
        model = {"model": self.model_name, **self.model_options}
        return self.samples.labels | model | {"solver": self.solver} | self.fixed

    @cached_property
    def n_params(self) -> int:
        """For a closed form, an upper bound."""
        if self.start is not None:
            return len(flat(self.start))
        p, has_matrices = self.n_features, not self.model_name.endswith("_nb")
        return self.n_classes * (1 + p * (p + 2 if has_matrices else 2))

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
        intercept = self.samples.config.fit_intercept
        return Problem(
            self.model, data.X, data.y, None, data.features, data.classes, fit_intercept=intercept
        )


def count(config: Config, sources: list[Source]) -> tuple[int, int]:
    """The numbers of runs and of groups, from the lengths of the axes and without any data."""
    data = sum(n_combinations(source.axes) for source in sources) * len(config.train_size or [0])
    repeats = len(config.seeds) * (config.folds or 1)
    runs = groups = 0
    for entry, (solver, options) in product(config.model, config.solvers.items()):
        name = entry["name"]
        penalized = name != "categorical_nb" and getattr(names.MODELS.get(name), "penalize", True)
        fixed = split_options(solver, options)[1]
        own = data * n_combinations(_options(entry)) * n_combinations(fixed)
        groups += own
        runs += own * repeats * n_combinations(_axes(config, solver, penalized))
    return runs, groups


def groups_of(config: Config, source: Source) -> Iterator[Group]:
    for setting, size in product(combinations(source.axes), config.train_size or [0]):
        plain = Samples(config, source, setting, size)
        for number, entry in enumerate(config.model):
            name = entry["name"]
            samples = replace(plain, coded=True) if name == "categorical_nb" else plain
            model = _model(find_model(name, source.folder), samples)
            for options, solver in product(combinations(_options(entry)), config.solvers):
                group = _group(samples, model, config.model_names[number], options, solver)
                for fixed in combinations(split_options(solver, config.solvers[solver])[1]):
                    yield replace(group, fixed=fixed)


def _options(model_entry: dict[str, Any]) -> dict[str, list[Any]]:
    return {key: axis for key, axis in model_entry.items() if key != "name"}


def _axes(config: Config, solver: str, penalized: Any) -> dict[str, list[Any]]:
    """`auto` has no starting point, and some models have nothing to penalise."""
    return {
        "start": ["init"] if solver == "auto" else config.start,
        "l2": config.l2 if penalized else [0.0],
        **split_options(solver, config.solvers[solver])[0],
    }


def _model(name: str | Model, samples: Samples) -> Model:
    train = samples[0].train
    sizes = tuple((samples.whole(0).X.max(0) + 1).astype(int).tolist()) if samples.coded else ()
    model = names.make_model(name, len(train.classes), sizes)
    if isinstance(name, Model):
        check_model(model, len(train.features), len(train.classes))
    if name == "multinomial_nb" and min(train.X.min(), samples.whole(0).X.min()) < 0:
        raise InputError("model: multinomial_nb needs counts, and this data has negative values.")
    return model


def _group(
    samples: Samples, model: Model, name: str, options: dict[str, Any], solver: str
) -> Group:
    config, (train, test) = samples.config, samples[0]
    shape = len(train.features), len(train.classes)
    closed = solver == "auto" and model.closed_form is not None
    start = None if closed else starting_point(model, *shape, config.fit_intercept)
    seeds = {} if samples.by_seed else {"seed": config.seeds}
    axes = seeds | _axes(config, solver, model.penalize)
    n_rows = len(train.y), len(test.y) if test else 0
    group = Group(samples, model, name, options, solver, {}, axes, start, n_rows, *shape)
    _require_a_match(group)
    return group


def _require_a_match(group: Group) -> None:
    """Between the model, the solver and the starting points."""
    name, auto = group.model_name, group.solver == "auto"
    if auto and not group.model.smooth:
        raise InputError(f"solvers: {name} has no optimum for auto to find. Use stochastic_ascent.")
    if group.model_options and not auto:
        option = next(iter(group.model_options))
        raise InputError(
            f"model: {option} belongs to the closed form, so it needs the solver auto."
        )
    for start in group.axes["start"]:
        if isinstance(start, list) and len(start) != group.n_params:
            raise InputError(f"start: {name} has {group.n_params} parameters, not {len(start)}.")
