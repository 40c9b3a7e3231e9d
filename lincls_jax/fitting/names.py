"""Models and solvers by name."""

import inspect
from dataclasses import fields
from typing import Any

from lincls_jax import models, solvers
from lincls_jax.errors import InputError, unknown
from lincls_jax.models import Model
from lincls_jax.solvers import Optax, Solver
from lincls_jax.solvers.optax_optimizer import optimizers

MODEL_NAMES = models.NAMES
_FILES = {name: getattr(models, name) for name in MODEL_NAMES}
# Without those whose `model` is a function of the columns' numbers of categories.
MODELS = {name: file.model for name, file in _FILES.items() if isinstance(file.model, Model)}
MULTICLASS = {"logistic": MODELS["softmax"]} | {
    name: file.multiclass for name, file in _FILES.items() if hasattr(file, "multiclass")
}

SOLVERS: dict[str, Any] = {
    made.__module__.rpartition(".")[2]: made
    for made in (getattr(solvers, name) for name in solvers.__all__)
    if issubclass(made, Solver) and made not in (Solver, Optax)
}
# What every optax optimiser takes besides its own options. The rate is customary for Adam.
_OPTAX_OPTIONS = {
    "learning_rate": 1e-3,
    "schedule": Optax.schedule,
    "lr_decay": Optax.lr_decay,
    "batch_size": None,
    "key": None,
}


def make_model(model: str | Model, n_classes: int, categories: tuple[int, ...] = ()) -> Model:
    """The model of that name for this many classes. `categories` counts each column's."""
    if isinstance(model, Model):
        found = model
    elif not isinstance(model, str) or model not in MODEL_NAMES:
        raise unknown("model", model, MODEL_NAMES)
    elif model not in MODELS:
        found = _FILES[model].model(categories)
    else:
        found = MULTICLASS[model] if n_classes > 2 and model in MULTICLASS else MODELS[model]
    if found.binary and n_classes > 2:
        name = f"The model {model!r}" if isinstance(model, str) else "This model"
        raise InputError(
            f"Only binary classification is supported. {name} takes two classes, "
            f"and the data has {n_classes}. 'logistic' takes any number."
        )
    return found


def solver_names() -> list[str]:
    return list({**SOLVERS, **optimizers()})


def solver_class(name: str) -> type[Solver]:
    """For its traits. Every other name is an optax optimiser's."""
    return SOLVERS.get(name, Optax)


def solver_options(name: str) -> dict[str, Any]:
    """The options of a solver, with their defaults."""
    if name in SOLVERS:
        return {
            option.name: option.default
            for option in fields(SOLVERS[name])
            if option.name != "guess"
        }
    if name not in optimizers():
        raise unknown("solver", name, solver_names())
    _, *own = inspect.signature(optimizers()[name]).parameters.values()
    return {option.name: option.default for option in own} | _OPTAX_OPTIONS


def is_traced(name: str, option: str) -> bool:
    """Whether the option is a real number, which can change without compiling again."""
    default = solver_options(name)[option]
    return isinstance(default, float) or (option == "momentum" and default is None)


def make_solver(solver: Any, **options: Any) -> Solver:
    """A `Solver` from a name and options, from an optax optimiser, or from itself."""
    if isinstance(solver, Solver):
        if options:
            raise InputError(f"Give {next(iter(options))} to the solver itself, or use a name.")
        return solver
    if hasattr(solver, "init") and hasattr(solver, "update"):
        if refused := set(options) - {"batch_size", "key"}:
            raise InputError(f"Give {min(refused)} to the optax optimiser itself, or use a name.")
        return Optax(optimizer=solver, **options)
    known = solver_options(str(solver))
    for option in options:
        if option not in known:
            raise unknown(f"option of {solver}", option, known)
    if solver in SOLVERS:
        return SOLVERS[solver](**options)
    ours = {k: options.pop(k, known[k]) for k in _OPTAX_OPTIONS}
    traced = {k: v for k, v in options.items() if v is not None and is_traced(solver, k)}
    fixed = tuple(sorted((k, v) for k, v in options.items() if k not in traced))
    return Optax(optimizer=solver, options=traced, fixed=fixed, **ours)
