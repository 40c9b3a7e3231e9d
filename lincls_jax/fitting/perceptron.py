"""The perceptron algorithm, pass by pass, in a form that can be continued on more rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.backend.compiler import NATIVE, Kernel, native_loop
from lincls_jax.backend.devices import on_cpu
from lincls_jax.data.matrices import is_sparse
from lincls_jax.errors import InputError
from lincls_jax.fitting.problem import Fit, Problem
from lincls_jax.models import Model
from lincls_jax.rows import Linear
from lincls_jax.rows.moments import Moments, column_moments, is_rounding, merge
from lincls_jax.rows.readers import item
from lincls_jax.rows.standardize import Basis
from lincls_jax.rows.turns import Run, Scaling, Turns
from lincls_jax.solvers import Status


class Progress(NamedTuple):
    """All that the next pass needs, with the parameters in the user's units."""

    params: Params
    latest: Params  # With averaging, the last iterate.
    n_updates: float
    n_passes: int
    columns: Moments | None  # Of all rows so far, if the columns are standardised.


class _Walk(NamedTuple):
    """Where the algorithm is. The mean of θ₁ … θₙ is θₙ − lag / n, so only a mistake costs time."""

    latest: Linear
    lag: Linear | None  # Σ (t − 1)(θₜ − θₜ₋₁), if the iterates are averaged.
    n: Scalar

    @property
    def answer(self) -> Linear:
        if self.lag is None:
            return self.latest
        latest, lag, n = jax.tree.map(np.asarray, self)
        return jax.tree.map(lambda a, b: a - b / max(n, 1), latest, lag)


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
    problem = problem if seed is None else _in_any_order(problem)
    ones = np.ones(len(problem.features))
    columns = (
        _merged(at.columns, column_moments(problem.rows.in_basis(Basis(0 * ones, ones))))
        if standardize
        else None
    )
    orders = (
        None if seed is None else np.random.default_rng([seed, t]).permutation(len(problem.y))
        for t in range(at.n_passes, at.n_passes + passes)
    )
    trace, scaling = [], _scaling(columns, problem)
    with on_cpu(), np.errstate(over="ignore", invalid="ignore"):
        turns = Turns.of(problem.X, problem.y, problem.weight, scaling, seed is not None)
        start = _resumed(turns, at, average)
        for end in _passes(problem.model, turns, orders, learning_rate, start):
            walk, (value, mistakes) = end
            trace.append(value / problem.total_weight)
            if not mistakes:
                break
        params, latest = map(turns.to_user, jax.tree.map(np.array, (walk.answer, walk.latest)))
    status = Status.MAX_STEPS if mistakes else Status.CONVERGED
    status = status if np.isfinite(value) else Status.DIVERGED
    fit = Fit(params, status, float(value), float(trace[-1]), len(trace), np.array(trace))
    n_updates = float(walk.n) if average else 0.0
    return fit, Progress(params, latest, n_updates, at.n_passes + len(trace), columns)


def _resumed(turns: Turns, at: Progress, average: bool) -> _Walk:
    mean, n = turns.from_user(at.params), np.float64(at.n_updates)
    if not average:
        return _Walk(mean, None, n)
    latest = turns.from_user(at.latest)
    return _Walk(latest, jax.tree.map(lambda a, b: (a - b) * n, latest, mean), n)


def _passes(
    model: Model, turns: Turns, orders: Iterator[Any], rate: float, walk: _Walk
) -> Iterator[tuple[_Walk, np.ndarray]]:
    """After each pass, the walk, and the criterion and the count of mistakes of its answer.

    Reading the rows takes most of the time, so an answer is judged during the next pass.
    """

    def one_pass(walk: _Walk, order: Any, rate: float) -> tuple[_Walk, np.ndarray]:
        judged, verdict = walk.answer, np.zeros(2)
        for run in turns.one_pass(order):
            walk, more = _visit(model, run, rate, walk, judged)
            verdict += np.asarray(more)
        return walk, verdict

    walk, _ = one_pass(walk, next(orders), rate)
    for order in orders:
        ahead, verdict = one_pass(walk, order, rate)
        yield walk, verdict
        walk = ahead
    yield walk, one_pass(walk, None, 0.0)[1]


@partial(Kernel, options=NATIVE)
def _visit(
    model: Model, run: Run, rate: Scalar, walk: _Walk, judged: Linear
) -> tuple[_Walk, Array]:
    """Walk on over a run. Also sum the criterion of `judged`, and count its mistakes."""
    reader, criterion = run.reader, jax.value_and_grad(model.of_score)

    def visit(k: Scalar, state: Any) -> Any:
        latest, lag, total, mistakes = state
        i = k if run.order is None else item(run.order, k)
        weight = 1.0 if run.weight is None else item(run.weight, i)
        (_, slope), (value, miss) = (
            criterion(z, item(run.y, i), None) for z in reader.scores(i, [latest, judged])
        )
        step = rate * weight * slope
        lag = None if lag is None else reader.added(i, lag, (walk.n + k) * step)
        return reader.added(i, latest, step), lag, total + weight * value, mistakes + miss.any()

    latest, lag, *verdict = native_loop(0, run.count, visit, (walk.latest, walk.lag, 0.0, 0.0))
    return _Walk(latest, lag, walk.n + run.count), jnp.stack(verdict)


def _in_any_order(problem: Problem) -> Problem:
    """With rows that are each quick to read."""
    X = problem.X
    try:
        return problem if is_sparse(X) else replace(problem, X=np.ascontiguousarray(X))
    except MemoryError:
        raise InputError(
            f"Shuffling needs a copy of all {X.shape[0]:,} rows in memory, and they do not fit. "
            "Set shuffle=False, or pass shuffled batches to partial_fit."
        ) from None


def _merged(earlier: Moments | None, new: Moments) -> Any:
    return new if earlier is None else merge(earlier, new)


def _scaling(columns: Moments | None, problem: Problem) -> Scaling:
    if columns is None:
        p = len(problem.features)
        return Scaling(np.zeros(p), np.ones(p), problem.fit_intercept)
    mean, variance = problem.center_and_variance(columns)
    gains = 1 / np.where(is_rounding(variance, mean), np.inf, variance)
    return Scaling(mean, gains, problem.fit_intercept)
