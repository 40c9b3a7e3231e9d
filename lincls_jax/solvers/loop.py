"""The two drivers, which repeat a solver's step until the stopping rule says stop."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.rows import Objective, Point, full_precision
from lincls_jax.solvers.solver import Solver, State
from lincls_jax.solvers.stopping import Status, conclude, judge


class Solution(NamedTuple):
    params: Params  # The free parameters at the last finite point.
    value: Scalar  # The objective there.
    status: Scalar  # A `Status`, as an integer.
    steps: Scalar
    trace: Any  # The objective at each recorded step. A run that has stopped repeats its last.
    path: Params  # The parameters at each recorded step, if they were asked for.


class Run(NamedTuple):
    here: Point
    state: State
    status: Scalar
    steps: Scalar

    def solution(self, trace: Any = None, path: Params = None) -> Solution:
        return Solution(self.here.params, self.here.value, self.status, self.steps, trace, path)


def begin(objective: Objective, solver: Solver, params: Params, tol: Scalar | None) -> Run:
    here = objective.at(params)
    return Run(here, solver.init(objective, here), judge(objective, here, tol), 0)


def advance(objective: Objective, solver: Solver, run: Run, t: Scalar, tol: Scalar) -> Run:
    """One step of a run that is still going. One that has stopped stays where it is."""
    there, state = solver.step(objective, run.here, run.state, t)
    here, status, steps = _settle(objective, run._replace(state=None), there, tol)
    return Run(here, state, status, steps)


def _settle(
    objective: Objective, run: Run, there: Point, tol: Scalar
) -> tuple[Point, Scalar, Scalar]:
    going = run.status == Status.MAX_STEPS.value
    status = jnp.where(going, judge(objective, there, tol), run.status)
    taken = going & (status != Status.DIVERGED.value)
    # With no gradient, a stopped run's line search ends at once instead of holding up its batch.
    frozen = run.here._replace(gradient=jax.tree.map(jnp.zeros_like, run.here.gradient))
    here = jax.tree.map(lambda a, b: jnp.where(taken, a, b), there, frozen)
    return here, status, run.steps + taken


def _concluded(objective: Objective, solver: Solver, start: Run, end: Run) -> Run:
    values = start.here.value, end.here.value
    return end._replace(status=conclude(end.status, *values, objective.smooth, solver.breakdown))


def finish(
    objective: Objective, solver: Solver, params: Params, steps: Scalar, tol: Scalar
) -> Solution:
    """Take up to `steps` steps and keep no trace."""

    def unfinished(run: Run) -> Scalar:
        return (run.status == Status.MAX_STEPS.value) & (run.steps < steps)

    with full_precision():
        start = begin(objective, solver, params, tol)
        end = lax.while_loop(
            unfinished, lambda r: advance(objective, solver, r, r.steps, tol), start
        )
    return _concluded(objective, solver, start, end).solution()


def run(
    objective: Objective,
    solver: Solver,
    params: Params,
    steps: int,
    tol: Scalar | None,
    record: Array | None = None,
    keep_path: bool = False,
) -> Solution:
    """Take up to `steps` steps in a traced loop, and keep a trace.

    Args:
        tol: the gradient size to stop at. None runs every step, in a loop that can be
            differentiated in reverse.
        record: the steps to trace, increasing and ending with `steps`. The default is all, from 0.
    """

    def seen(run: Run) -> Any:
        return run.here.value, run.here.params if keep_path else None

    def body(carry: Any) -> Any:
        t, run, slot, trace = carry
        run = advance(objective, solver, run, t, tol)
        # Each step writes to the next recorded slot, so the write that stays is the right one.
        slot = slot + 1 if record is None else slot + (record[slot] <= t)
        trace = jax.tree.map(
            lambda a, b: lax.dynamic_update_index_in_dim(a, b, slot, 0), trace, seen(run)
        )
        return t + 1, run, slot, trace

    def unfinished(carry: Any) -> Scalar:
        return (carry[0] < steps) & _any_in_batch(carry[1].status == Status.MAX_STEPS.value)

    with full_precision():
        start = begin(objective, solver, params, tol)
        length = steps + 1 if record is None else len(record)
        trace = jax.tree.map(lambda a: jnp.broadcast_to(a, (length, *a.shape)), seen(start))
        carry = (0, start, 0, trace)
        if tol is None:
            _, end, slot, trace = lax.fori_loop(0, steps, lambda _, carry: body(carry), carry)
        else:
            _, end, slot, trace = lax.while_loop(unfinished, body, carry)
            trace = jax.tree.map(lambda a: a[jnp.minimum(jnp.arange(length), slot)], trace)
    return _concluded(objective, solver, start, end).solution(*trace)


@jax.custom_batching.custom_vmap
def _any_in_batch(flag: Scalar) -> Scalar:
    """The flag itself; but under `vmap`, one flag for the whole batch.

    With a flag for each run, `while_loop` would copy the whole trace at every step.
    """
    return jnp.any(flag)


@_any_in_batch.def_vmap
def _(size: int, batched: list[bool], flags: Array) -> tuple[Scalar, bool]:
    return _any_in_batch(flags), False
