"""What a sweep's config may say. All of it is checked before any work is done."""

import inspect
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, create_model

from lincls_jax.data.builtin import BUILTIN
from lincls_jax.data.synthetic import GENERATORS
from lincls_jax.errors import InputError, unknown
from lincls_jax.fitting import names
from lincls_jax.models import Model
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
)


def _several(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _starts(value: Any) -> list[Any]:
    """A bare list of numbers is one start."""
    value = value.tolist() if hasattr(value, "tolist") else _several(value)
    return [value] if value and all(isinstance(v, int | float) for v in value) else value


def _by_name(value: Any) -> Any:
    return value if isinstance(value, Mapping) else dict.fromkeys(map(str, _several(value)))


class Trace(Section):
    every: Count = 1  # Record every so many steps,
    log: Count | None = None  # or about this many, spaced logarithmically.
    params: bool = False  # Record the parameters too.


class _RandomStart(Section):
    normal: Positive


class _GivenStart(Section):
    start: Axis[Number]


class Config(Section):
    data: Annotated[list[Any], Field(min_length=1), BeforeValidator(_several)]
    model: Annotated[list[Any], Field(min_length=1), BeforeValidator(_several)] = ["logistic"]
    solvers: Annotated[dict[str, Any], Field(min_length=1), BeforeValidator(_by_name)] = {
        "auto": {}
    }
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


def resolve(raw: Any) -> Config:
    """The config with every default filled in and every axis written out as a list."""
    config = Config.read(raw)
    if config.folds and config.holdout:
        raise InputError("holdout: Give either folds or holdout, not both.")
    sections = {
        "data": [_data(entry) for entry in config.data],
        "model": [_model(entry) for entry in config.model],
        "solvers": {name: _solver(name, options) for name, options in config.solvers.items()},
        "start": [_start(entry) for entry in config.start],
    }
    return config.model_copy(update=sections)


class _Data(Section):
    source: str = "arrays"
    standardize: Axis[bool] = [False]
    degree: Counts = [1]


class _Arrays(_Data):
    X: Any
    y: Any


def _data(entry: Any) -> dict[str, Any]:
    entry = dict(entry) if isinstance(entry, Mapping) else {"source": entry}
    if "source" not in entry:
        if not {"X", "y"} & set(entry):
            _data_section(None).read({"target": ""} | entry, "data")  # Names a misspelt key first.
            raise InputError(
                f"data.source: Name a file, or one of {', '.join([*BUILTIN, *GENERATORS])}."
            )
        return dict(_Arrays.read(entry, "data"))
    source = entry["source"] = str(entry["source"])
    if source not in (*BUILTIN, *GENERATORS) and "." not in source:
        raise InputError(f"data.source: {unknown('data set', source, [*BUILTIN, *GENERATORS])}")
    known = source in BUILTIN or source in GENERATORS
    return dict(_data_section(source if known else None).read(entry, "data"))


@cache
def _data_section(source: str | None) -> type[_Data]:
    """The keys for a built-in set, for a generator, or (None) for a file."""
    keys: dict[str, Any] = {}
    if source in GENERATORS:
        _, *settings = inspect.signature(GENERATORS[source]).parameters.values()
        keys = {
            s.name: (Counts if s.annotation is int else Axis[Number], [s.default]) for s in settings
        }
        keys["test_rows"] = (Whole, 0)
    elif source is None:
        from lincls_jax.data.tables import ReadOptions

        for option in fields(ReadOptions):
            several = isinstance(option.default, tuple)
            kind = Annotated[option.type, BeforeValidator(_several)] if several else option.type
            keys[option.name] = (kind, option.default)
        keys["target"] = (str | None, None)
    return create_model("Data", __base__=_Data, **keys)


_MODEL_OPTIONS: dict[str, Any] = {
    "ddof": Axis[Whole],
    "alpha": Axis[NonNegative],
    "shrinkage": Axis[Annotated[float, Field(ge=0, le=1)] | Literal["auto"]],
    "shared_variance": Axis[bool],
}


def _model(entry: Any) -> dict[str, Any]:
    options = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    name = options.pop("name", None)
    if isinstance(name, Model) or (isinstance(name, str) and ".py" in name):
        return {"name": name} | dict(Section.read(options, "model"))
    if not isinstance(name, str) or name not in names.MODEL_NAMES:
        raise InputError(f"model: {unknown('model', name, names.MODEL_NAMES)}")
    return {"name": name} | _given(_model_section(name).read(options, "model"))


@cache
def _model_section(name: str) -> type[Section]:
    closed_form = names.make_model(name, 2).closed_form
    takes = inspect.signature(closed_form.estimate).parameters if closed_form else ()
    keys: dict[str, Any] = {
        key: (kind, None) for key, kind in _MODEL_OPTIONS.items() if key in takes
    }
    return create_model("ModelOptions", __base__=Section, **keys)


_SOLVER_OPTIONS: dict[str, Any] = {
    "learning_rate": Axis[NonNegative],
    "lr_decay": Axis[NonNegative],
    "schedule": Axis[Literal[*SCHEDULES]],  # type: ignore[valid-type]
    "batch_size": Counts,
    "memory_size": Counts,
}


def _solver(name: str, options: Any) -> dict[str, list[Any]]:
    if name == "auto":
        return dict(Section.read(options, "solvers.auto"))
    if name not in names.solver_names():
        raise InputError(f"solvers: {unknown('solver', name, ['auto', *names.solver_names()])}")
    given = _given(_solver_section(name).read(options, f"solvers.{name}"))
    defaults = names.solver_options(name)
    if given.get("batch_size") or defaults.get("batch_size"):
        given = {"shuffle": [True]} | given
    return {k: [defaults[k]] for k in ("learning_rate",) if k in defaults} | given


@cache
def _solver_section(name: str) -> type[Section]:
    by_type: dict[type, Any] = {bool: Axis[bool], int: Axis[Whole], str: Axis[str]}
    keys: dict[str, Any] = {}
    for option, default in names.solver_options(name).items():
        if option == "key":
            keys["shuffle"] = (Axis[bool], None)
        else:
            keys[option] = (
                _SOLVER_OPTIONS.get(option) or by_type.get(type(default), Axis[Number]),
                None,
            )
    return create_model("SolverOptions", __base__=Section, **keys)


def _start(entry: Any) -> Any:
    if isinstance(entry, Mapping):
        return dict(_RandomStart.read(entry, "start"))
    if isinstance(entry, str):
        if entry != "init":
            raise InputError(
                f"start: Give 'init', a list of numbers or {{normal: 1}}, not {entry!r}."
            )
        return entry
    return _GivenStart.read({"start": entry}).start


def _given(section: Section) -> dict[str, Any]:
    return {key: value for key, value in section if value is not None}
