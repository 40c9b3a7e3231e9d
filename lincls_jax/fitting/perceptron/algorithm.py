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
from lincls_jax.errors import InputError, option
from lincls_jax.fitting.perceptron import dataset
from lincls_jax.fitting.perceptron.readers import item
from lincls_jax.fitting.problem import Fit, Problem
from lincls_jax.models import Model
from lincls_jax.rows import Linear
from lincls_jax.rows.moments import Moments, column_moments, is_rounding, merge
from lincls_jax.rows.standardize import Basis
from lincls_jax.solvers import Status


class Progress(NamedTuple):
    """All that the next pass needs, with the parameters in the user's units."""

    params: Params
    latest: Params  # With averaging, the last iterate.
    n_updates: float
    n_passes: int
    columns: Moments | None  # Of all rows so far, if the columns are standardised.


class _Iterate(NamedTuple):
    """The mean of θ₁ … θₙ is θₙ − lag / n, so only a mistake costs time."""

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
    columns = _columns_so_far(problem, at.columns) if standardize else None
    orders = (
        None if seed is None else np.random.default_rng([seed, t]).permutation(len(problem.y))
        for t in range(at.n_passes, at.n_passes + passes)
    )
    trace, kind = [], dataset.SparseDataset if is_sparse(problem.X) else dataset.DenseDataset
    with on_cpu(), np.errstate(over="ignore", invalid="ignore"):
        rows = kind(problem, *_center_and_gains(problem, columns), seed is not None)
        start = _resumed(rows, at, average)
        for end in _passes(problem.model, rows, orders, learning_rate, start):
            state, (value, mistakes) = end
            trace.append(value / problem.total_weight)
            if not mistakes:
                break
        params, latest = map(rows.to_user, jax.tree.map(np.array, (state.answer, state.latest)))
    status = Status.MAX_STEPS if mistakes else Status.CONVERGED
    status = status if np.isfinite(value) else Status.DIVERGED
    fit = Fit(params, status, float(value), float(trace[-1]), len(trace), np.array(trace))
    n_updates = float(state.n) if average else 0.0
    return fit, Progress(params, latest, n_updates, at.n_passes + len(trace), columns)


def _resumed(rows: dataset.SequentialDataset, at: Progress, average: bool) -> _Iterate:
    mean, n = rows.from_user(at.params), np.float64(at.n_updates)
    if not average:
        return _Iterate(mean, None, n)
    latest = rows.from_user(at.latest)
    return _Iterate(latest, jax.tree.map(lambda a, b: (a - b) * n, latest, mean), n)


def _passes(
    model: Model,
    rows: dataset.SequentialDataset,
    orders: Iterator[Any],
    rate: float,
    state: _Iterate,
) -> Iterator[tuple[_Iterate, np.ndarray]]:
    """After each pass, the iterate, and the criterion and the count of mistakes of its answer.

    Reading the rows takes most of the time, so an answer is judged during the next pass.
    """

    def one_pass(state: _Iterate, order: Any, rate: float) -> tuple[_Iterate, np.ndarray]:
        judged, totals = state.answer, np.zeros(2)
        for buffer in rows.one_pass(order):
            state, more = _visit(model, buffer, rate, state, judged)
            totals += np.asarray(more)
        return state, totals

    state, _ = one_pass(state, next(orders), rate)
    for order in orders:
        ahead, totals = one_pass(state, order, rate)
        yield state, totals
        state = ahead
    yield state, one_pass(state, None, 0.0)[1]


@partial(Kernel, options=NATIVE)
def _visit(
    model: Model, buffer: dataset.Buffer, rate: Scalar, state: _Iterate, judged: Linear
) -> tuple[_Iterate, Array]:
    """Go on over a buffer's rows. Also sum the criterion of `judged`, and count its mistakes."""
    reader, criterion = buffer.reader, jax.value_and_grad(model.of_score)

    def visit(k: Scalar, carry: Any) -> Any:
        latest, lag, total, mistakes = carry
        i = k if buffer.order is None else item(buffer.order, k)
        weight = 1.0 if buffer.weight is None else item(buffer.weight, i)
        (_, slope), (value, miss) = (
            criterion(z, item(buffer.y, i), None) for z in reader.scores(i, [latest, judged])
        )
        step = rate * weight * slope
        lag = None if lag is None else reader.added(i, lag, (state.n + k) * step)
        return reader.added(i, latest, step), lag, total + weight * value, mistakes + miss.any()

    latest, lag, *totals = native_loop(0, buffer.count, visit, (state.latest, state.lag, 0.0, 0.0))
    return _Iterate(latest, lag, state.n + buffer.count), jnp.stack(totals)


def _in_any_order(problem: Problem) -> Problem:
    """With rows that are each quick to read."""
    X = problem.X
    try:
        return problem if is_sparse(X) else replace(problem, X=np.ascontiguousarray(X))
    except MemoryError:
        raise InputError(
            f"Shuffling needs a copy of all {X.shape[0]:,} rows in memory, and they do not fit. "
            "Set " + option("shuffle", False) + ", or pass shuffled batches to partial_fit."
        ) from None


def _columns_so_far(problem: Problem, earlier: Moments | None) -> Moments:
    ones = np.ones(len(problem.features))
    new = column_moments(problem.rows.in_basis(Basis(0 * ones, ones)))
    return new if earlier is None else merge(earlier, new)


def _center_and_gains(problem: Problem, columns: Moments | None) -> tuple[Any, Any]:
    """Each column's c and s², for the readers to standardise it to (x − c) s."""
    if columns is None:
        return np.zeros(len(problem.features)), np.ones(len(problem.features))
    mean, variance = problem.center_and_variance(columns)
    return mean, 1 / np.where(is_rounding(variance, mean), np.inf, variance)
