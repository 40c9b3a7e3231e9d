"""What a sweep's config may say. All of it is checked before any work is done."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import fields
from functools import cache, cached_property
from typing import Annotated, Any, Literal

import jax
import numpy as np
from pydantic import BeforeValidator, Field, create_model

from lincls_jax.aliases import Scalar
from lincls_jax.data.builtin import BUILTIN
from lincls_jax.data.synthetic import GENERATORS
from lincls_jax.errors import InputError, unknown
from lincls_jax.fitting import names
from lincls_jax.models import Model
from lincls_jax.solvers import Solver
from lincls_jax.solvers.schedules import SCHEDULES
from lincls_jax.sweeps.axes import (
    Axis,
    Count,
    Counts,
    NonNegative,
    Number,
    Positive,
    Section,
    Whole,
    brief,
    within,
)

_MODEL_OPTIONS: dict[str, Any] = {
    "ddof": Axis[Literal[0, 1]],
    "alpha": Axis[NonNegative],
    "shrinkage": Axis[Annotated[NonNegative, Field(le=1)] | Literal["auto"]],
    "shared_variance": Axis[bool],
}

_DECAYS = ("b1", "b2", "b3", "momentum", "rho", "decay", "eta_minus")  # Of a running average.
_SOLVER_OPTIONS: dict[str, Any] = {
    **dict.fromkeys(_DECAYS, Axis[Annotated[NonNegative, Field(lt=1)]]),
    "schedule": Axis[Literal[*SCHEDULES]],  # type: ignore[valid-type]
    "batch_size": Counts,
    "memory_size": Counts,
    "clipping_threshold": Axis[Positive],
    "f_min": Axis[Number],
    "variant": Axis[Literal["sps", "sps+"]],
}
_BY_TYPE: dict[type, Any] = {bool: Axis[bool], int: Axis[Whole], str: Axis[str]}
_VALUES = (float, *_BY_TYPE, type(None))  # The defaults of the options that a config can give.
_NOT_VALUES = ("dtype", "mask", "seed", "dimension_numbers")  # Types, pytrees and keys of optax.


def _several(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _starts(value: Any) -> list[Any]:
    """A bare list of numbers is one start."""
    value = value.tolist() if hasattr(value, "tolist") else _several(value)
    return [value] if value and all(isinstance(v, int | float) for v in value) else value


def solvers_by_name(value: Any) -> Any:
    """From a mapping, a name, or a list of names and mappings."""
    pairs: list[tuple[Any, Any]] = []
    for entry in _several(value):
        pairs += entry.items() if isinstance(entry, Mapping) else [(str(entry), None)]
    if len(dict(pairs)) < len(pairs):
        raise InputError("Name each solver once, and give lists of values to its options.")
    return dict(pairs)


Entries = Annotated[list[Any], Field(min_length=1), BeforeValidator(_several)]
ByName = Annotated[dict[str, Any], Field(min_length=1), BeforeValidator(solvers_by_name)]


class Trace(Section):
    """Record `every` so many steps, or about `log` of them, spaced logarithmically."""

    every: Count = 1
    log: Annotated[Count, Field(le=1_000_000)] | None = None
    params: bool = False  # Record the parameters too.


class Config(Section):
    data: Entries
    model: Entries = ["logistic"]
    solvers: ByName = {"auto": {}}
    steps: Count = 1000
    tol: NonNegative = 1e-10
    l2: Axis[NonNegative] = [0.0]
    fit_intercept: bool = True
    seeds: Axis[Whole] = [0]
    start: Annotated[list[Any], Field(min_length=1), BeforeValidator(_starts)] = ["init"]
    folds: Annotated[int, Field(ge=2)] | None = None
    holdout: Annotated[float, Field(gt=0, lt=1)] | None = None
    train_size: Counts | None = None
    trace: Trace = Field(default_factory=Trace)

    @property
    def model_names(self) -> list[str]:
        """An `lc.Model` has no name, and so gets a number."""
        given = enumerate((entry["name"] for entry in self.model), 1)
        return [name if isinstance(name, str) else f"model {i}" for i, name in given]

    @cached_property
    def recorded(self) -> np.ndarray:
        """The steps that are traced."""
        if list(self.solvers) == ["auto"]:
            return np.zeros(1, int)
        if self.trace.log:
            spaced = np.geomspace(1, self.steps, min(self.trace.log, self.steps)).round()
            return np.unique(np.r_[0, spaced, self.steps]).astype(int)
        return np.r_[np.arange(0, self.steps, self.trace.every), self.steps]

    @property
    def n_recorded(self) -> int:
        """Counted without listing them, since they may be too many to hold."""
        if self.trace.log or list(self.solvers) == ["auto"]:
            return len(self.recorded)
        return len(range(0, self.steps, self.trace.every)) + 1

    def plain(self) -> dict[str, Any]:
        """As JSON data, which is again a config unless this one holds arrays or an `lc.Model`."""
        named = zip(self.model, self.model_names, strict=True)
        sections = {
            "data": [{k: v for k, v in e.items() if k not in ("X", "y")} for e in self.data],
            "model": [entry | {"name": name} for entry, name in named],
            "trace": dict(self.trace),
        }
        own = {key: getattr(self, key) for key in Config.model_fields}
        return json.loads(json.dumps(own | sections))


def resolve(raw: Any) -> Config:
    """The config with every default filled in and every axis written out as a list."""
    config = Config.read(raw)
    data = [_data(entry) for entry in config.data]
    if sum(map(bool, [config.folds, config.holdout, any(e.get("test_rows") for e in data)])) > 1:
        raise InputError("Give just one of folds, holdout and data.test_rows.")
    if config.trace.log and config.trace.every > 1:
        raise InputError("trace: Give either every or log, not both.")
    sections = {
        "data": data,
        "model": [_model(entry) for entry in config.model],
        "solvers": {name: read_solver(name, options) for name, options in config.solvers.items()},
        "start": [_start(entry) for entry in config.start],
    }
    return config.model_copy(update=sections)


# Data and starts.


class _Data(Section):
    source: str = "arrays"
    standardize: Axis[bool] = [False]
    degree: Counts = [1]


class _Arrays(_Data):
    X: Any
    y: Any


def _data(entry: Any) -> dict[str, Any]:
    entry = dict(entry) if isinstance(entry, Mapping) else {"source": entry}
    known = [*BUILTIN, *GENERATORS]
    if {"X", "y"} & set(entry):
        return dict(_Arrays.read(entry | {"source": "arrays"}, "data"))
    if entry.get("source") is None:
        # A misspelt `source` is the likelier fault, and this names it.
        _file_section().read(entry | {"source": ""}, "data")
        raise InputError(f"data.source: Name a file, or one of {', '.join(known)}.")
    source = entry["source"] = str(entry["source"])
    if source in known:
        section = _Data if source in BUILTIN else _generator_section(source)
        return dict(section.read(entry, "data"))
    if "." not in source and "target" not in entry:
        raise InputError(f"data.source: {unknown('data set', source, known)}")
    return dict(_file_section().read(entry, "data"))


@cache
def _generator_section(name: str) -> type[_Data]:
    _, *settings = inspect.signature(GENERATORS[name]).parameters.values()
    keys: dict[str, Any] = {
        s.name: (Counts if s.annotation is int else Axis[Number], [s.default]) for s in settings
    }
    return create_model("Generated", __base__=_Data, test_rows=(Whole, 0), **keys)


@cache
def _file_section() -> type[_Data]:
    from lincls_jax.data.tables import ReadOptions

    keys: dict[str, Any] = {"target": (str | None, None)}
    for option in fields(ReadOptions):
        several = isinstance(option.default, tuple)
        kind = Annotated[option.type, BeforeValidator(_several)] if several else option.type
        keys[option.name] = (kind, option.default)
    return create_model("File", __base__=_Data, **keys)


class _RandomStart(Section):
    normal: Positive


class _GivenStart(Section):
    start: Axis[Number]


def _start(entry: Any) -> Any:
    if isinstance(entry, Mapping):
        return dict(_RandomStart.read(entry, "start"))
    if not isinstance(entry, str):
        return _GivenStart.read({"start": entry}).start
    if entry != "init":
        raise InputError(
            f"start: Give init, a list of numbers or {{normal: 1}}, not {brief(entry)}."
        )
    return entry


# Models.


def _model(entry: Any) -> dict[str, Any]:
    """`{"name": ..., option: [values]}`, from one entry of a config's `model`."""
    options = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    name = options.pop("name", None)
    if isinstance(name, Model) or (isinstance(name, str) and ".py" in name):
        return {"name": name} | Section.read(options, "model").given()
    if not isinstance(name, str) or name not in names.MODEL_NAMES:
        raise InputError(f"model: {unknown('model', name, names.MODEL_NAMES)}")
    return {"name": name} | _model_section(name).read(options, "model").given()


@cache
def _model_section(name: str) -> type[Section]:
    closed_form = names.make_model(name, 2).closed_form
    takes = inspect.signature(closed_form.estimate).parameters if closed_form else ()
    keys: dict[str, Any] = {k: (kind, None) for k, kind in _MODEL_OPTIONS.items() if k in takes}
    return create_model("ModelOptions", __base__=Section, **keys)


def reads_categories(name: Any) -> bool:
    """Whether the model is built from the number of categories in each column."""
    return name in names.MODEL_NAMES and name not in names.MODELS


# Solvers.


def read_solver(name: str, options: Any) -> dict[str, list[Any]]:
    """`{option: [values]}`, with the learning rate and the shuffling always written out."""
    if name == "auto":
        return Section.read(options, "solvers.auto").given()
    with within("solvers: "):
        names.require_solver(name, "auto")
        defaults = names.solver_options(name)
    given = _solver_section(name).read(options, f"solvers.{name}").given()
    if "max_learning_rate" in given:  # Polyak's name for it.
        given["learning_rate"] = given.pop("max_learning_rate")
    rate = {key: [defaults[key]] for key in ("learning_rate",) if key in defaults}
    in_batches = given.get("batch_size") or defaults.get("batch_size")
    return rate | ({"shuffle": [True]} if in_batches else {}) | given


def split_options(solver: str, options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Into those that are traced, and those that are compiled in."""
    traced = {k: v for k, v in options.items() if k != "shuffle" and names.is_traced(solver, k)}
    return traced, {k: v for k, v in options.items() if k not in traced}


def seeded_solver(name: str, seed: Scalar, options: dict[str, Any]) -> Solver:
    """A config says `shuffle` and `seeds` where a solver takes a key."""
    options = dict(options)
    if options.pop("shuffle", "key" in names.solver_options(name)):
        options["key"] = jax.random.key(seed)
    return names.make_solver(name, **options)


@cache
def _solver_section(name: str) -> type[Section]:
    keys: dict[str, Any] = {}
    for option, default in names.solver_options(name).items():
        if option == "key":
            keys["shuffle"] = (Axis[bool], None)
        elif isinstance(default, _VALUES) and not any(word in option for word in _NOT_VALUES):
            kind = _SOLVER_OPTIONS.get(option) or _BY_TYPE.get(type(default), Axis[NonNegative])
            keys[option] = (kind, None)
    return create_model("SolverOptions", __base__=Section, **keys)
