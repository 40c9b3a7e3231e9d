"""The options that a config may give each model and solver."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal

import jax
from pydantic import Field, create_model

from lincls_jax.aliases import Scalar
from lincls_jax.errors import InputError, unknown
from lincls_jax.fitting import names
from lincls_jax.models import Model
from lincls_jax.solvers import Solver
from lincls_jax.solvers.schedules import SCHEDULES
from lincls_jax.sweeps.axes import Axis, Counts, NonNegative, Number, Positive, Section, Whole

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
_NOT_VALUES = ("dtype", "mask", "seed")  # optax takes types, pytrees and keys under such names.


def read_model(entry: Any) -> dict[str, Any]:
    """`{"name": ..., option: [values]}`, from one entry of a config's `model`."""
    options = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    name = options.pop("name", None)
    if isinstance(name, Model) or (isinstance(name, str) and ".py" in name):
        return {"name": name} | Section.read(options, "model").given()
    if not isinstance(name, str) or name not in names.MODEL_NAMES:
        raise InputError(f"model: {unknown('model', name, names.MODEL_NAMES)}")
    return {"name": name} | _model_section(name).read(options, "model").given()


def read_solver(name: str, options: Any) -> dict[str, list[Any]]:
    """`{option: [values]}`, with the learning rate and the shuffling always written out."""
    if name == "auto":
        return Section.read(options, "solvers.auto").given()
    if name not in names.solver_names():
        raise InputError(f"solvers: {unknown('solver', name, ['auto', *names.solver_names()])}")
    given = _solver_section(name).read(options, f"solvers.{name}").given()
    defaults = names.solver_options(name)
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
def _model_section(name: str) -> type[Section]:
    closed_form = names.make_model(name, 2).closed_form
    takes = inspect.signature(closed_form.estimate).parameters if closed_form else ()
    keys: dict[str, Any] = {k: (kind, None) for k, kind in _MODEL_OPTIONS.items() if k in takes}
    return create_model("ModelOptions", __base__=Section, **keys)


@cache
def _solver_section(name: str) -> type[Section]:
    keys: dict[str, Any] = {}
    for option, default in names.solver_options(name).items():
        if option == "key":
            keys["shuffle"] = (Axis[bool], None)
        elif not any(word in option for word in _NOT_VALUES):
            kind = _SOLVER_OPTIONS.get(option) or _BY_TYPE.get(type(default), Axis[NonNegative])
            keys[option] = (kind, None)
    return create_model("SolverOptions", __base__=Section, **keys)
