"""The perceptron algorithm, pass by pass, in a form that can be continued on more rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from lincls_jax.aliases import Params, Scalar
from lincls_jax.fitting import climb
from lincls_jax.fitting.problem import Fit, Problem, flatten
from lincls_jax.models import Model
from lincls_jax.rows import Linear, Point, RowObjective, Rows
from lincls_jax.rows.basis import Basis
from lincls_jax.rows.blocks import aligned, buffer_rows, power_of_two
from lincls_jax.rows.moments import Moments, column_moments, is_rounding, merge
from lincls_jax.rows.objective import norm
from lincls_jax.rows.threads import kernel, prefetched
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
    objective = RowObjective(
        problem.model,
        problem.stream.in_basis(basis).whole,
        _NO_PENALTY,
        problem.total_weight,
        Partial(norm),
    )
    solver = StochasticAscent(learning_rate, average=average)
    params, latest = (_packed(basis.from_user(p)) for p in (at.params, at.latest))
    state = (latest, np.float64(at.n_updates)) if average else None
    trace = []
    for t in range(at.n_passes, at.n_passes + passes):
        chunks = _chunks(
            problem, basis if standardize else None, None if seed is None else [seed, t]
        )
        for rows in prefetched(chunks) if objective.streamed else chunks:
            params, state = jax.block_until_ready(
                _visit(problem.model, rows, solver, params, state)
            )
        here = climb.at(objective, _unpacked(params, problem))
        trace.append(float(here.value))
        if settled := not flatten(here.gradient).any():
            break
    latest, n_updates = state or (params, 0.0)
    params, latest = (basis.to_user(_unpacked(p, problem)) for p in (params, latest))
    status = Status.CONVERGED if settled else Status.MAX_STEPS
    status = status if np.isfinite(trace[-1]) else Status.DIVERGED
    fit = Fit(
        params, status, trace[-1] * problem.total_weight, trace[-1], len(trace), np.array(trace)
    )
    return fit, Progress(params, latest, float(n_updates), t + 1, columns)


def _chunks(problem: Problem, basis: Basis | None, seed: list[int] | None) -> Iterator[Rows]:
    """One pass's rows, in order or shuffled, with the intercept's column of ones in front."""
    (n, p), first = problem.X.shape, int(problem.fit_intercept)
    order = None if seed is None else np.random.default_rng(seed).permutation(n)
    size = min(buffer_rows(n), max(128, power_of_two(2**18 // p)))
    for start in range(0, n, size):
        index = slice(start, start + size) if order is None else order[start : start + size]
        y = problem.y[index]
        X, filler = aligned(size * (first + p), float).reshape(size, -1), (0, size - len(y))
        X[:, :first], X[len(y) :] = 1, 0
        X[: len(y), first:] = problem.X[index] if basis is None else basis(problem.X[index])
        weight = np.ones(len(y)) if problem.weight is None else problem.weight[index]
        arrays: Any = X, np.pad(y, filler), np.pad(weight, filler)
        yield Rows(*arrays)


def _packed(params: Linear) -> Linear:
    """With the intercept as the first coefficient, so that an update is one operation."""
    return (
        params if params.intercept is None else Linear(None, np.r_[[params.intercept], params.coef])
    )


def _unpacked(params: Linear, problem: Problem) -> Linear:
    coef = np.asarray(params.coef)
    return Linear(coef[0], coef[1:]) if problem.fit_intercept else Linear(None, coef)


def _zero(params: Params) -> Scalar:
    return 0.0


_NO_PENALTY = Partial(_zero)


@kernel
def _visit(
    model: Model, rows: Rows, solver: StochasticAscent, params: Params, state: State
) -> tuple[Params, State]:
    # A solver's step is per unit of mean weight, and the perceptron's is per unit of weight.
    objective = RowObjective(model, rows, _NO_PENALTY, (rows.weight > 0).sum(), Partial(norm))
    there, state = solver.step(objective, Point(params, None, None), state, 0)
    return there.params, state


def _merged(earlier: Moments | None, new: Moments) -> Any:
    return jax.device_get(new if earlier is None else jax.jit(merge)(earlier, new))


def _basis(columns: Moments | None, problem: Problem) -> Basis:
    if columns is None:
        return Basis(np.zeros(len(problem.features)), np.ones(len(problem.features)))
    mean, variance = problem.center_and_variance(columns)
    return Basis(mean, np.where(is_rounding(variance, mean), np.inf, variance) ** -0.5)
