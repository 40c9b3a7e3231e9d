"""Fitting by a solver that the user names: the textbook's steps, on the columns as given."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from lincls_jax.aliases import Params, Scalar
from lincls_jax.data.matrices import LazyMatrix, is_sparse
from lincls_jax.errors import InputError
from lincls_jax.fitting import climb
from lincls_jax.fitting.core import over_rows
from lincls_jax.fitting.diagnosis import require_finite_start, separation, unidentified
from lincls_jax.fitting.frame import rough_frame
from lincls_jax.fitting.optimum import Optimum
from lincls_jax.fitting.problem import LARGEST_MATRIX, Fit, Problem, require_room
from lincls_jax.inference.curvature import LARGEST_HESSIAN
from lincls_jax.models import Model
from lincls_jax.rows import Rows, Summable
from lincls_jax.rows.blocks import padded_size
from lincls_jax.rows.shards import Shards
from lincls_jax.rows.source import Held
from lincls_jax.rows.threads import fetch
from lincls_jax.solvers import (
    BFGS,
    DampedNewton,
    FixedHessian,
    Newton,
    Solution,
    Solver,
    Status,
)
from lincls_jax.solvers.loop import run


def fit_named(problem: Problem, l2: float, solver: Solver, steps: int, tol: float) -> Fit:
    model = problem.model
    if isinstance(solver, Newton | DampedNewton | FixedHessian | BFGS):
        require_room("This solver", problem.n_params, LARGEST_MATRIX, "Use 'lbfgs' or 'auto'.")
    solution, params, log_likelihood = fetch(
        _run(steps), model, _traceable(problem, solver), l2, solver, problem.start, tol
    )
    require_finite_start(problem, solution)
    fit = Fit(
        params,
        Status(int(solution.status)),
        float(log_likelihood * problem.total_weight),
        float(solution.value),
        int(solution.steps),
        solution.trace[: solution.steps + 1],
    )
    judged = model.smooth and problem.n_params <= LARGEST_HESSIAN
    return (
        _judged(problem, l2, fit, solution.params)
        if judged and fit.status != Status.DIVERGED
        else fit
    )


def _traceable(problem: Problem, solver: Solver) -> Summable:
    """The textbook's loop is one compiled call, so all the rows must be in memory."""
    X, hosts, in_batches = problem.X, problem.hosts, getattr(solver, "batch_size", None)
    if hosts.count > 1:
        if in_batches or hosts.max(is_sparse(X)):
            raise InputError(
                "Across processes, a named solver needs dense rows and takes no mini-batches. "
                "Use solver='auto'."
            )
        X = np.asarray(X) if isinstance(X, LazyMatrix) else X
        weight = np.ones(len(X)) if problem.weight is None else problem.weight
        return Shards.of(X.astype(float), problem.y, weight, jax.devices(), int(hosts.max(len(X))))
    if is_sparse(X) or (isinstance(problem.stream, Held) and not in_batches):
        return problem.stream.whole
    return padded_rows(problem)


def padded_rows(problem: Problem) -> Rows:
    weight = np.ones(len(problem.y)) if problem.weight is None else problem.weight
    return Rows.padded(np.asarray(problem.X, float), problem.y, weight, padded_size(len(weight)))


@lru_cache(maxsize=64)
def _run(steps: int) -> Any:
    @jax.jit
    def solve(
        model: Model, rows: Summable, l2: Scalar, solver: Solver, start: Params, tol: Scalar
    ) -> tuple[Solution, Params, Scalar]:
        objective = over_rows(model, rows, l2)
        end = run(objective, solver, start, steps, tol)
        return end, model.constrained(end.params), objective.log_likelihood(end.params)

    return solve


def _judged(problem: Problem, l2: float, fit: Fit, free: Params) -> Fit:
    """Let Newton's method go on from the fit, to learn what the solver was heading for."""
    frame = rough_frame(problem, l2)
    free = free if frame.basis is None else frame.basis.from_user(free)
    objective = frame.objective(problem)
    found = climb.newton(objective, free, 100, climb.TOL)
    if found.at_maximum:
        if fit.status != Status.CONVERGED:
            return fit
        return replace(fit, optimum=Optimum(frame, free, climb.hessian(objective, free)))
    split = l2 == 0 and separation(problem, frame, frame.to_user(problem.model, found.peak.params))
    if split and not climb.settle(objective, found, 0 if split.exact else 40).at_maximum:
        return replace(fit, status=Status.SEPARATED, separation=split)
    if fit.status == Status.MAX_STEPS:
        return fit
    names = unidentified(problem, found.peak)
    return replace(fit, status=Status(int(found.peak.status)), unidentified=names)
