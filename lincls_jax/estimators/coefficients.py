"""A solver's parameters and their errors, arranged for people: by class, by column, by name."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

from lincls_jax.aliases import Params
from lincls_jax.estimators.summary import critical_value, wald_table
from lincls_jax.fitting.certify import parameter_names
from lincls_jax.fitting.uncertainty import constraint_jacobian
from lincls_jax.fitting.problem import Fit, Problem, starting_point
from lincls_jax.models import Model, logistic, softmax
from lincls_jax.models.primitives import sum_to_zero_basis
from lincls_jax.rows import Linear
from lincls_jax.backend.arrays import flat
from lincls_jax.backend.arrays import shaped


def by_class(model: Model, params: Linear) -> tuple[np.ndarray, np.ndarray]:
    """scikit-learn's `intercept_` and `coef_`."""
    coef = params.coef.reshape(len(params.coef), -1).T
    intercept = (
        np.zeros(len(coef)) if params.intercept is None else np.reshape(params.intercept, -1)
    )
    if model != softmax.model:
        return intercept, coef
    expand = sum_to_zero_basis(len(coef) + 1) if len(coef) > 1 else _contrasts(1)
    return expand @ intercept, expand @ coef


def _contrasts(n_scores: int) -> np.ndarray:
    """From softmax's free scores to the log-odds of each later class against the first."""
    basis = sum_to_zero_basis(n_scores + 1)
    return basis[1:] - basis[0]


def _reported(model: Model, theta: np.ndarray, like: Params) -> np.ndarray:
    """Flattened parameters (along the first axis) as they are reported: softmax's as contrasts."""
    if model != softmax.model:
        return theta
    m = like.coef.shape[1]
    return (_contrasts(m) @ theta.reshape(len(theta) // m, m, -1)).reshape(theta.shape)


def errors(problem: Problem, fit: Fit, sandwich: bool) -> dict[str, Any]:
    """The standard error of each reported parameter, and what intervals and the AIC need."""
    model = problem.model
    if fit.optimum is None or model.kind == "criterion":
        return {"error": np.full(len(flat(fit.params)), np.nan), "n_parameters": np.nan}
    found = fit.optimum.uncertainty(problem, sandwich)
    error = np.hypot.reduce(_reported(model, found.factor, fit.params), axis=1)
    if fit.left_out:
        unpacked = shaped(error, fit.params)
        unpacked.coef[list(fit.left_out)] = np.nan
        error = flat(unpacked)
    result = {"error": error, "n_parameters": found.n_parameters}
    if model.constrain is not None:
        result |= {
            "free": flat(found.free),
            "free_error": np.hypot.reduce(found.free_factor, axis=1),
        }
    return result


def shaped_errors(model: Model, found: dict[str, Any], params: Params, built_in: bool) -> Any:
    """(scores, 1 + features) for a built-in linear score, and otherwise a pytree like `params`."""
    if not (built_in and model.is_linear):
        return shaped(found["error"], params)
    table = found["error"].reshape(-1, params.coef[0].size).T
    return table if params.intercept is not None else np.c_[np.full(len(table), np.nan), table]


def table(
    model: Model,
    params: Params,
    found: dict[str, Any],
    features: Sequence[str],
    classes: list[Any],
    level: float,
) -> pd.DataFrame:
    estimate, error = _reported(model, flat(params), params), found["error"]
    reach = critical_value(level)
    interval = estimate + np.outer([-reach, reach], error)
    if "free" in found:
        like = starting_point(
            model, len(features), len(classes), getattr(params, "intercept", 0) is not None
        )
        _bound_by_constraints(interval, model, like, found["free"], reach * found["free_error"])
    if model == softmax.model:
        terms = ["intercept"] * (params.intercept is not None) + list(features)
        index = pd.MultiIndex.from_product([terms, classes[1:]]).swaplevel()
        order = np.arange(len(index)).reshape(len(terms), -1).T.ravel()
        result = wald_table(index, estimate, error, interval, level).iloc[order]
    else:
        result = wald_table(
            parameter_names(model, params, features), estimate, error, interval, level
        )
    if model in (logistic.model, softmax.model):
        with np.errstate(over="ignore"):
            result["odds ratio"] = np.exp(result["coef"])
    return result


def _bound_by_constraints(
    interval: np.ndarray, model: Model, like: Params, free: np.ndarray, reach: np.ndarray
) -> None:
    """Where a parameter depends on one free number, map that number's interval through `constrain`.

    Unlike estimate ± z × error, the result stays inside the allowed range.
    """
    depends = np.asarray(constraint_jacobian(model, shaped(free, like))) != 0
    ends = [free + sign * np.diag(np.nan_to_num(reach)) for sign in (-1, 1)]
    moved = jax.device_get(jax.vmap(jax.vmap(model.constrained))(shaped(np.array(ends), like)))
    moved = np.concatenate(
        [leaf.reshape(2, len(free), -1) for leaf in jax.tree.leaves(moved)], axis=2
    )
    for i in np.flatnonzero((depends.sum(1) == 1) & np.isfinite(interval[0])):
        low, high = np.sort(moved[:, depends[i].argmax(), i])
        if low < interval[:, i].mean() < high:  # Otherwise the map is not monotone there.
            interval[:, i] = low, high


def title(spec: str | Model, model: Model, classes: list[Any]) -> str:
    if model == softmax.model:
        return f"Softmax regression: the log-odds of each class against {classes[0]!r}"
    name = "Your model" if isinstance(spec, Model) else spec.replace("_", " ").capitalize()
    if model.is_linear and len(classes) == 2:
        name += " regression" * (spec in ("logistic", "probit"))
        return f"{name}: {classes[1]!r} against {classes[0]!r}"
    return name
