"""A sweep's runs on two columns, as tracks for the slider."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from lincls_jax.aliases import Array
from lincls_jax.fitting.names import make_model
from lincls_jax.fitting.predict import best_class
from lincls_jax.models import Model
from lincls_jax.report.slider import Track
from lincls_jax.rows import Linear
from lincls_jax.sweeps.result import Result

_NAMES = {"gradient_ascent": "Gradient ascent", "newton": "Newton", "bfgs": "BFGS"}


def track(
    result: Result, i: int, n_classes: int, features: Callable[[np.ndarray], np.ndarray], group: str
) -> Track:
    """Run i of a sweep that kept its parameters. `features` maps the plot's rows to its model's."""
    run, path = result.runs.loc[i], result.paths[i]
    model, steps = make_model(run.model, n_classes), slice(int(run.steps) + 1)

    def classify(step: int, X: np.ndarray) -> Any:
        params = Linear(path["intercept"][step], path["coef"][step])
        with jax.enable_x64():
            return jax.device_get(_classify(model, params, features(X), n_classes))

    by_passes = run.model == "perceptron"
    measure = "perceptron criterion" if by_passes else "cross-entropy"
    return Track(
        group=group,
        name=_name(run),
        status=run.status,
        measure=f"{measure} + penalty" if run.l2 else measure,
        unit="pass" if by_passes else "step",
        costs=0.0 - result.traces[i, steps],  # A plain minus would show 0 as −0.
        thetas=thetas(path)[steps] if n_classes == 2 else None,
        classify=classify,
    )


def thetas(path: dict[str, Any]) -> np.ndarray:
    """A run's parameters at each step, as the notes' θ = (intercept, weights)."""
    return np.c_[path["intercept"], path["coef"]]


def _name(run: Any) -> str:
    name = "Perceptron" if run.model == "perceptron" else _NAMES[run.solver]
    if run.solver == "gradient_ascent":
        name += f", α = {run.learning_rate:g}"
    if not run.standardize:
        name += ", raw"
    return f"{name}, curved" if run.degree > 1 else name


@jax.jit(static_argnames="n_classes")
def _classify(model: Model, params: Linear, X: Array, n_classes: int) -> tuple[Array, Array]:
    scores = model.class_scores(params, X, n_classes)
    return scores, best_class(model, scores)
