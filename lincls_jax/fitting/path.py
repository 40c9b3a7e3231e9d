"""The `auto` solver for many penalties at once, as one vectorised computation."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from lincls_jax.aliases import Array, Params
from lincls_jax.fitting import climb
from lincls_jax.fitting.auto import fit_auto
from lincls_jax.fitting.frame import rough_frame
from lincls_jax.fitting.outcome import as_fit
from lincls_jax.fitting.pilot import COLLINEAR
from lincls_jax.fitting.problem import Fit, Problem
from lincls_jax.inference.curvature import curvature
from lincls_jax.rows import RowObjective
from lincls_jax.rows.basis import ridge
from lincls_jax.rows.blocks import one_by_one
from lincls_jax.rows.threads import fetch, kernel
from lincls_jax.solvers import Solution, Status


def fit_path(problem: Problem, penalties: Sequence[float]) -> list[Fit]:
    """The same fits as `fit_auto` for each penalty. They all start from the middle one's."""
    middle = float(np.sort(penalties)[len(penalties) // 2])
    frame = rough_frame(problem, middle)
    objective = frame.objective(problem)
    shareable = problem.model.concave and problem.n_params <= 300
    if len(penalties) < 4 or middle == 0 or objective.streamed or not shareable or not frame.basis:
        return [fit_auto(problem, l2) for l2 in penalties]
    start = frame.basis.from_user(fit_auto(problem, middle).params)
    frames = [frame.with_l2(l2) for l2 in penalties]
    factors = np.array([each.penalty.args[0] for each in frames])
    solutions = fetch(_together, objective, start, factors)
    fits = []
    for i, (l2, each) in enumerate(zip(penalties, frames, strict=True)):
        solution = jax.tree.map(lambda a, i=i: a[i], solutions)
        # Only a penalty guarantees that a small gradient means the maximum.
        trusted = l2 > 0 and solution.status == Status.CONVERGED
        fits.append(as_fit(problem, each, solution) if trusted else fit_auto(problem, l2))
    return fits


@kernel
def _together(objective: RowObjective, start: Params, factors: Array) -> Solution:
    """BFGS for each penalty, from its own Hessian at the start. The rows' share is computed once."""

    def penalized(factor: Array) -> RowObjective:
        return replace(objective, penalty=Partial(ridge, factor))

    def solve(factor: Array, whitener: Array) -> Solution:
        return climb.seeded_bfgs(penalized(factor), start, whitener, 30, 1e-9).solution()

    hessians = jax.vmap(lambda factor: penalized(factor).hessian(start))(factors)
    bends = one_by_one(curvature, hessians)
    ends = jax.vmap(solve)(factors, bends.whitener)
    return ends._replace(
        status=jnp.where(bends.inflation < COLLINEAR, ends.status, Status.SINGULAR.value)
    )
