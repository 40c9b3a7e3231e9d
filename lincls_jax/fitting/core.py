"""The core's two entry points. Both are pure JAX, and compose with `jit`, `vmap` and `grad`."""

from functools import partial
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from lincls_jax.aliases import Params, Scalar
from lincls_jax.data.matrices import is_sparse
from lincls_jax.errors import InputError, option
from lincls_jax.fitting.certify import certify_traced
from lincls_jax.fitting.curvature import LARGEST_HESSIAN
from lincls_jax.fitting.names import make_solver
from lincls_jax.models import Model
from lincls_jax.penalties import Ridge
from lincls_jax.rows import Objective, RowObjective, Rows, Summable
from lincls_jax.solvers import Solution, Solver, Status
from lincls_jax.solvers.loop import run
from lincls_jax.solvers.stopping import default_tol


def objective(
    model: Model, X: ArrayLike, y: ArrayLike, weight: ArrayLike | None = None, l2: Scalar = 0.0
) -> RowObjective:
    """(Σ wᵢ log pᵢ − l2/2 ‖coef‖²) / Σ wᵢ, as a function of the model's free parameters.

    y holds class indices, and the weights are frequencies. The arithmetic follows the type of X.
    """
    if is_sparse(X):
        raise InputError("The core takes dense arrays. For a sparse X, use an estimator.")
    if not model.penalize and not (isinstance(l2, Real) and l2 == 0):
        raise nothing_to_penalize()
    if (labels := _values(y)) is not None:
        valid = (labels % 1 == 0) & (labels >= 0) & (labels < (2 if model.binary else np.inf))
        if not valid.all():
            expected = "0 and 1" if model.binary else "0, 1, 2 and so on"
            raise InputError(f"y must hold the class indices {expected}, not {labels[~valid][0]}.")
    if (weights := _values(weight)) is not None and not (weights >= 0).all():
        raise InputError("Weights are frequencies, and cannot be negative or NaN.")
    return _objective(model, X, y, weight, l2)


def _values(array: Any) -> np.ndarray | None:
    """None if they are traced, and so cannot be checked."""
    return None if array is None or isinstance(array, jax.core.Tracer) else np.asarray(array)


def nothing_to_penalize() -> InputError:
    return InputError(
        option("l2", above=0)
        + ", but the model names no parameters to penalize. Leave "
        + option("l2")
        + " out, or give the model penalize=[...]."
    )


@jax.jit
def _objective(model: Model, X: Any, y: Any, weight: Any, l2: Scalar) -> RowObjective:
    return over_rows(model, Rows.of(X, y, weight), l2)


def over_rows(model: Model, rows: Summable, l2: Scalar, moments: Any = None) -> RowObjective:
    dtype = rows.weight.dtype if isinstance(rows, Rows) else float
    return RowObjective.of(model, rows, Ridge(jnp.asarray(l2, dtype)), moments)


def solve(
    objective: Objective,
    start: Params,
    solver: Any = "damped_newton",
    *,
    steps: int = 1000,
    tol: Scalar | None = None,
    keep_path: bool = False,
    **options: Any,
) -> Solution:
    """Maximise an objective. Failure is the solution's status, never an exception.

    Args:
        start: the free parameters to start from, such as `model.init(n_features, n_classes)`.
        solver: a name, a `Solver` or an optax optimiser.
        tol: stop when the gradient is smaller than this: 1e-10 by default, and 1e-5 in float32.
            0 runs every step, which lets `jax.grad` differentiate through the run.
        keep_path: keep the parameters of every step, as well as the objective.
        options: those of a solver given by name, such as `learning_rate`.
    """
    floats = [
        a for a in jax.tree.leaves(objective) if jnp.issubdtype(jnp.result_type(a), jnp.floating)
    ]
    dtype = jnp.result_type(*(floats or jax.tree.leaves(start)), float)
    start = jax.tree.map(lambda a: jnp.asarray(a, dtype), start)
    tol = default_tol(dtype) if tol is None else None if isinstance(tol, Real) and tol == 0 else tol
    return _solve(objective, make_solver(solver, **options), start, steps, tol, keep_path)


@partial(jax.jit, static_argnames=("steps", "keep_path"))
def _solve(
    objective: Objective, solver: Solver, start: Params, steps: int, tol: Scalar, keep_path: bool
) -> Solution:
    solution = run(objective, solver, start, steps, tol, keep_path=keep_path)
    size = sum(leaf.size for leaf in jax.tree.leaves(start))
    if tol is None or not objective.smooth or size > LARGEST_HESSIAN:
        return solution
    status = lax.cond(
        solution.status == Status.CONVERGED.value,
        lambda: certify_traced(*lax.stop_gradient((objective, solution.params))),
        lambda: solution.status,
    )
    return solution._replace(status=status)
