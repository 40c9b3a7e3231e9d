"""What we learn of a model by evaluating it: its mistakes, in the user's terms, and its traits."""

import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.backend.arrays import flat, shaped
from lincls_jax.backend.devices import own_settings
from lincls_jax.errors import InputError, listing
from lincls_jax.fitting.predict import class_scores
from lincls_jax.fitting.problem import Problem, constrained, starting_point
from lincls_jax.models import Model
from lincls_jax.models.model import named_leaves
from lincls_jax.rows import Rows, linear

_UNTRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)


@lru_cache(maxsize=256)
def check_model(model: Model, n_features: int, n_classes: int) -> None:
    """Raise an `InputError` unless the model gives one differentiable number for a row."""
    stage = f"init({n_features}, {n_classes})"
    try:
        start = starting_point(model, n_features, n_classes)
        if not any(leaf.size for leaf in jax.tree.leaves(start)):
            raise InputError(f"The model's {stage} returned no parameters.")
        stage = "constrain"
        _shape_of(model.constrained, start)
        stage = "log-likelihood"
        row = start, np.zeros(n_features), np.zeros((), int)
        _require_scalar(_shape_of(model.of_row, *row))
        jax.eval_shape(jax.grad(model.of_row), *row)
    except InputError:
        raise
    except _UNTRACEABLE as error:
        raise InputError(
            f"JAX cannot trace the model's {stage}: it hands a parameter, x or y to NumPy, to "
            "`math`, to a Python `if` or to a list's index. Use jax.numpy, and "
            f"jnp.where(y == 1, a, b) in place of `if`. ({_first_line(error)})"
        ) from error
    except Exception as error:
        hint = " (z is one number, unless n_scores makes it a vector.)" * model.is_linear
        raise InputError(f"The model's {stage} failed: {_first_line(error)}{hint}") from error
    jax.eval_shape(model.penalized, start)
    if n_classes > 2:
        _require_more_than_two_classes(model, start, n_features, n_classes)


def _shape_of(f: Callable[..., Any], *args: Any) -> Any:
    """`jax.eval_shape`, but an error is raised only after the trace has ended.

    Otherwise the trace is never freed, and keeps the arrays that f closes over in float64.
    """
    errors = []

    def caught(*args: Any) -> Any:
        try:
            return f(*args)
        except Exception as error:
            error.add_note("".join(traceback.format_tb(error.__traceback__)))
            errors.append(error.with_traceback(None))  # Its frames hold the trace too.

    shape = jax.eval_shape(caught, *args)
    if errors:
        raise errors.pop()
    return shape


def _require_scalar(result: object) -> None:
    if not isinstance(result, jax.ShapeDtypeStruct) or result.shape != ():
        got = f"shape {result.shape}" if hasattr(result, "shape") else type(result).__name__
        raise InputError(
            f"The log-likelihood must return a scalar, but returned {got}. It scores one row: x is "
            "a vector of features and y is one class index."
        )


def _require_more_than_two_classes(model: Model, start: object, p: int, n_classes: int) -> None:
    rng = np.random.default_rng(0)
    free = shaped(flat(start) + rng.normal(size=len(flat(start))) / p, start)
    if (
        abs(
            logsumexp(
                _every_class(model, constrained(model, free), rng.normal(size=(1, p)), n_classes)[
                    0, :2
                ]
            )
        )
        < 1e-12
    ):
        raise InputError(
            "Only binary classification is supported by this model: it gives classes 0 and 1 all "
            f"the probability, and the data has {n_classes} classes."
        )


def _every_class(model: Model, params: Params, X: np.ndarray, n_classes: int) -> np.ndarray:
    """The log-likelihood of each row under each class. A `discriminant` might differ by a constant."""
    return class_scores(_plain(model), params, X, n_classes)


@lru_cache(maxsize=256)
def _plain(model: Model) -> Model:
    return model if model.discriminant is None else replace(model, discriminant=None)


def log_totals(problem: Problem, params: Params) -> np.ndarray:
    """log Σ_y exp(log-likelihood) for a few rows. It is 0 for each if the model gives p(y | x)."""
    model, n_classes = problem.model, len(problem.classes)
    if log_odds(model, n_classes) is not None:
        return np.zeros(1)
    return np.asarray(logsumexp(_every_class(model, params, problem.few_rows, n_classes), axis=1))


@lru_cache(maxsize=256)
def log_odds(model: Model, n_classes: int) -> np.ndarray | None:
    """L, such that p(y | z) is the softmax of the classes' scores L z. None if there is no such L.

    Such a model has odds ratios and Firth's penalty, however it was written. L's columns sum to 0.
    """
    if not model.is_linear or (like := starting_point(model, 1, n_classes)).extra is not None:
        return None
    z = np.random.default_rng(0).normal(size=(3, *like.coef.shape[1:])).T * [0, 0.5, 3]
    y = np.tile(np.arange(n_classes), 3)
    with own_settings():
        values, (slopes, _) = linear.slopes(model, None, z.T.repeat(n_classes, axis=0), y)
    L = slopes[:n_classes].reshape(n_classes, -1)
    L = L - L.mean(0)
    scores = L @ z.reshape(-1, 3)
    expected = (scores - logsumexp(scores, axis=0)).T.ravel()
    return L if np.allclose(values, expected, rtol=1e-9, atol=1e-9) else None


def require_finite_start(problem: Problem) -> None:
    """Explain a run that could not take its first step."""
    values, slopes = every_row(problem, problem.start).T
    for what, bad in [("log-likelihood", values), ("gradient of the log-likelihood", slopes)]:
        rows = np.flatnonzero(~np.isfinite(bad))
        if len(rows):
            raise InputError(
                f"The {what} is {'NaN' if np.isnan(bad[rows[0]]) else 'infinite'} at the starting "
                f"parameters, in {len(rows)} of {len(bad)} rows ({listing(rows.tolist(), 3)}). "
                "Start inside the domain, or keep the parameters there with constrain=. A log, "
                "square root or division at 0 does this even in the unused branch of jnp.where."
            )


@lru_cache(maxsize=256)
def is_symmetric(model: Model) -> bool:
    """Whether swapping two classes only changes the sign of z, as for a logit or a probit."""
    if not model.is_linear or (like := starting_point(model, 1, 2)).coef.ndim > 1:
        return False
    extra, z = jax.tree.map(lambda a: a + 0.3, like.extra), np.array([0.4, -2, -0.4, 2])
    with own_settings():
        values = linear.slopes(model, extra, z, np.array([0, 0, 1, 1]))[0]
    return bool(np.allclose(values[:2], values[2:], rtol=1e-9))


def every_row(problem: Problem, free: Params) -> np.ndarray:
    """The log-likelihood of each of this process's rows, and the sum of its gradient."""
    return problem.rows.map(_row_values, problem.model, free, width=problem.n_params)


def _row_values(block: Rows, model: Model, free: Params) -> Array:
    def one(x: Array, y: Scalar) -> Array:
        value, gradient = jax.value_and_grad(model.of_row)(free, x, y)
        return jnp.stack([value, sum(leaf.sum() for leaf in jax.tree.leaves(gradient))])

    return jax.vmap(one)(block.X, block.y)


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


class Imprint(NamedTuple):
    """A user's fitted parameters without their code, and a few values to know that code again by."""

    leaves: dict[str, np.ndarray]
    values: np.ndarray


def imprint(model: Model, params: Params, n_features: int, n_classes: int) -> Imprint:
    # Made-up rows, of many sizes because the columns' units are unknown.
    rows = np.outer(10.0 ** np.arange(-12, 7), 1 + np.arange(n_features) % 3)
    return Imprint(named_leaves(params), class_scores(model, params, rows, n_classes))


def with_imprint(
    model: Model, mark: Imprint, n_features: int, n_classes: int, intercept: bool
) -> Params:
    """The saved parameters as this model's pytree, if it is the model that was saved."""
    check_model(model, n_features, n_classes)
    like = jax.eval_shape(
        model.constrained, starting_point(model, n_features, n_classes, intercept)
    )
    saved, given = (
        {k: v.shape for k, v in tree.items()} for tree in (mark.leaves, named_leaves(like))
    )
    if saved != given:
        raise InputError(
            f"This is not the model that was saved: its parameters are {given}, not {saved}."
        )
    params = jax.tree.unflatten(jax.tree.structure(like), [mark.leaves[name] for name in given])
    values = imprint(model, params, n_features, n_classes).values
    if not np.allclose(values, mark.values, rtol=1e-6, atol=1e-9, equal_nan=True):
        raise InputError("This is not the model that was saved: it gives other log-likelihoods.")
    return params
