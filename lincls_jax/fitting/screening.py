"""A first look at a user's model, so that a mistake in it is reported in the user's terms."""

import traceback
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lincls_jax.aliases import Params
from lincls_jax.errors import InputError
from lincls_jax.fitting.problem import starting_point
from lincls_jax.fitting.scores import class_scores
from lincls_jax.models import Model
from lincls_jax.models.model import named_leaves
from lincls_jax.rows.portable import flat, shaped

_UNTRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)


@lru_cache(maxsize=256)
def screen(model: Model, n_features: int, n_classes: int) -> None:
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
    jax.eval_shape(model.squared_norm, start)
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
    theta = flat(start) + rng.normal(size=len(flat(start))) / p

    @jax.jit
    def of_first_two(free: object, x: jax.Array) -> jax.Array:
        return jnp.exp(jax.vmap(model.of_row, (None, None, 0))(free, x, jnp.arange(2))).sum()

    if abs(of_first_two(shaped(theta, start), rng.normal(size=p)) - 1) < 1e-12:
        raise InputError(
            "Only binary classification is supported by this model: it gives classes 0 and 1 all "
            f"the probability, and the data has {n_classes} classes."
        )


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
    screen(model, n_features, n_classes)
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
