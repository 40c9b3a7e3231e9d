"""The fit of a subsample, which tells the fit of all rows where to start and how the surface bends.

Rows that have a unique maximum still have one when more are added. So a subsample that finds one
rules out separation and redundant columns.
"""

from typing import Any, NamedTuple

from lincls_jax.aliases import Params, Scalar
from lincls_jax.fitting import climb
from lincls_jax.fitting.climb import MANY, driven
from lincls_jax.fitting.frame import Frame
from lincls_jax.fitting.problem import Problem
from lincls_jax.fitting.subsample import subsample
from lincls_jax.inference.curvature import Curvature, diagonal_guess
from lincls_jax.rows import RowObjective
from lincls_jax.rows.portable import shaped
from lincls_jax.solvers.solver import moved

COLLINEAR = 1e6  # A variance inflated this much may hide a redundant column.
STILL = 0.3  # A `change` that is well short of what a step along an endless slope makes.
_TOL = 1e-3


class Pilot(NamedTuple):
    params: Params
    value: Scalar
    whitener: Any
    guess: Any  # Of (−H)⁻¹, if there is a better one than the subsample's own.


class _End(NamedTuple):
    params: Params
    value: Scalar
    hessian: Any
    curvature: Curvature
    at_maximum: Scalar


def fit_pilot(problem: Problem, frame: Frame, size: int) -> Pilot | None:
    """None unless about `size` rows have a clear maximum."""
    streamed = problem.stream.whole is problem.stream
    if problem.model.concave and (streamed or problem.n_params >= MANY):
        rows, *seed = _first_look(problem, frame, size, streamed)
        end = _by_bfgs(frame.objective(rows, streamed), problem.start, *seed)
    else:
        rows = subsample(problem, size, frame)
        found = climb.newton(frame.objective(rows, streamed), problem.start, 40, _TOL)
        peak = found.peak
        end = _End(
            peak.params, found.solution.value, peak.hessian, peak.curvature, found.at_maximum
        )
    if not (end.at_maximum and end.curvature.inflation < COLLINEAR):
        return None
    # Correlations between pairs miss a dependency that is spread over many columns.
    guess = _diagonal(rows, end.hessian) if end.curvature.inflation < 1000 else None
    return Pilot(end.params, end.value, end.curvature.whitener, guess)


def _first_look(
    problem: Problem, frame: Frame, size: int, streamed: bool
) -> tuple[Problem, Any, Any]:
    """The rows to fit, and a whitener or a guess from the Hessian at the start."""
    fewer = size // 2 if problem.n_params > 256 else size  # That Hessian is dear.
    rows = subsample(problem, fewer, frame)
    hessian = climb.hessian(frame.objective(rows, streamed), problem.start)
    whitener, guess = None, _diagonal(rows, hessian)
    if guess is None:
        whitener = climb.bend(hessian).whitener
        # Each step on all rows gains a factor of √(rows / parameters), and one Hessian is affordable.
        if 30 * problem.n_params < problem.n_rows / 4:
            size = max(size, 30 * problem.n_params)
    return rows if size == fewer else subsample(problem, size, frame), whitener, guess


@driven
def _by_bfgs(objective: RowObjective, start: Params, whitener: Any, guess: Any) -> _End:
    """As `examine`, but a look at the rows stands in for its second Hessian.

    On an endless slope, Newton's step moves the scores of the separated rows by about 1.
    """
    params, value, gradient = climb.seeded_bfgs(objective, start, whitener, 80, _TOL, guess).here
    bend = climb.bend(hessian := objective.hessian(params))
    onward = moved(params, 1, shaped(bend.newton_step(gradient), params))
    return _End(onward, value, hessian, bend, objective.change(params, onward) < STILL)


def _diagonal(rows: Problem, hessian: Any) -> Any:
    one_score = rows.fit_intercept and rows.start.coef.ndim == 1 and rows.start.extra is None
    return diagonal_guess(hessian, rows.n_rows) if one_score and len(hessian) >= MANY else None
