"""The perceptron algorithm, pass by pass, in a form that can be continued on more rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from lincls_jax.aliases import Params, Scalar
from lincls_jax.fitting import core
from lincls_jax.fitting.named import padded_rows
from lincls_jax.fitting.problem import Fit, Problem
from lincls_jax.rows import Point, RowObjective
from lincls_jax.rows.basis import Basis
from lincls_jax.rows.moments import Moments, column_moments, is_rounding, merge
from lincls_jax.rows.objective import norm
from lincls_jax.rows.threads import kernel
from lincls_jax.solvers import Status, StochasticAscent
from lincls_jax.solvers.solver import State


class Progress(NamedTuple):
    """All that the next pass needs, with the parameters in the user's units."""

    params: Params
    latest: Params  # With averaging, the last iterate.
    n_updates: float
    n_passes: int
    columns: Moments | None  # Of all rows so far, if the columns are standardised.


def fit_perceptron(
    problem: Problem,
    earlier: Progress | None,
    *,
    passes: int,
    learning_rate: float,
    seed: int | None,
    average: bool,
    standardize: bool,
) -> tuple[Fit, Progress]:
    """Stop after the first pass that leaves every row on the right side."""
    at = earlier or Progress(problem.start, problem.start, 0.0, 0, None)
    columns = _merged(at.columns, column_moments(problem.stream)) if standardize else None
    basis = _basis(columns, problem)
    rows = padded_rows(replace(problem, X=basis(problem.X)) if standardize else problem)
    penalty = Partial(core.ridge, problem.model, 0.0)
    objective = jax.device_put(
        RowObjective(problem.model, rows, penalty, problem.total_weight, Partial(norm))
    )
    # A solver's step is per unit of mean weight, and the perceptron's is per unit of weight.
    rate = learning_rate * problem.total_weight / len(problem.y)
    solver = StochasticAscent(
        rate, key=None if seed is None else jax.random.key(seed), average=average
    )
    params, state = (
        basis.from_user(at.params),
        (basis.from_user(at.latest), np.float64(at.n_updates)),
    )
    trace = []
    for t in range(at.n_passes, at.n_passes + passes):
        params, state, value, steepness = _one_pass(
            objective, solver, params, state if average else None, t
        )
        trace.append(float(value))
        if not float(steepness) > 0:
            break
    params, (latest, n_updates) = jax.device_get((params, state if average else (params, 0.0)))
    status = Status.CONVERGED if steepness == 0 else Status.MAX_STEPS
    status = status if np.isfinite(trace[-1]) else Status.DIVERGED
    params, total = basis.to_user(params), trace[-1] * problem.total_weight
    fit = Fit(params, status, total, trace[-1], len(trace), np.array(trace))
    return fit, Progress(params, basis.to_user(latest), float(n_updates), t + 1, columns)


@kernel
def _one_pass(
    objective: RowObjective, solver: StochasticAscent, params: Params, state: State, t: Scalar
) -> tuple[Params, State, Scalar, Scalar]:
    there, state = solver.step(objective, Point(params, None, None), state, t)
    return there.params, state, there.value, norm(there.gradient)


def _merged(earlier: Moments | None, new: Moments) -> Any:
    return jax.device_get(new if earlier is None else jax.jit(merge)(earlier, new))


def _basis(columns: Moments | None, problem: Problem) -> Basis:
    if columns is None:
        return Basis(np.zeros(len(problem.features)), np.ones(len(problem.features)))
    mean, variance = (
        np.asarray(columns.means[0]),
        np.asarray(columns.scatter[0] / columns.counts[0]),
    )
    if not problem.fit_intercept:
        mean, variance = 0 * mean, variance + mean**2
    return Basis(mean, np.where(is_rounding(variance, mean), np.inf, variance) ** -0.5)
