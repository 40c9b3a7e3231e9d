"""The coordinates in which the `auto` solver works, and the way back to the user's."""

from dataclasses import dataclass, field, replace

import jax
import numpy as np
from jax.tree_util import Partial

from lincls_jax.aliases import Params
from lincls_jax.data.matrices import reach, spaced, take
from lincls_jax.fitting import core
from lincls_jax.fitting.problem import Problem
from lincls_jax.inference.columns import Dependencies
from lincls_jax.models import Model
from lincls_jax.rows import RowObjective
from lincls_jax.rows.basis import Basis, ridge
from lincls_jax.rows.objective import scaled_norm
from lincls_jax.rows.portable import norm


@dataclass(frozen=True)
class Frame:
    """For a linear score: centred, scaled columns and the penalty on them. Otherwise, no change.

    A column that is left out is scaled to zero and penalised, so its coefficient is exactly zero.
    """

    penalty: Partial
    basis: Basis | None = None
    spread: np.ndarray | None = None  # Each new column's root mean square, roughly.
    left_out: Dependencies = field(default_factory=dict)

    def objective(self, problem: Problem, streamed: bool = False) -> RowObjective:
        """`streamed` asks for loops in Python, which compile less, even if the rows are few."""
        rows = problem.stream.in_basis(self.basis)
        rows = rows if streamed else rows.whole
        ruler = Partial(norm) if self.spread is None else Partial(scaled_norm, self.spread)
        return RowObjective(problem.model, rows, self.penalty, problem.total_weight, ruler)

    def to_user(self, model: Model, free: Params) -> Params:
        free = free if self.basis is None else self.basis.to_user(free)
        return free if model.constrain is None else jax.device_get(_constrained(model, free))

    def penalized(self, factor: np.ndarray) -> "Frame":
        """With the penalty ½‖factor · coef‖², in this frame's coordinates, which must be diagonal."""
        assert self.basis is not None
        return replace(self, penalty=Partial(ridge, np.where(self.basis.matrix == 0, 1, factor)))

    def with_l2(self, l2: float) -> "Frame":
        """With the penalty l2/2 ‖coef‖², in the user's units."""
        return self.penalized(self.l2_factor(l2))

    def l2_factor(self, l2: float) -> np.ndarray:
        assert self.basis is not None
        return np.sqrt(l2) * self.basis.matrix


@jax.jit
def _constrained(model: Model, free: Params) -> Params:
    return model.constrained(free)


def rough_frame(problem: Problem, l2: float) -> Frame:
    """Centre and scale by the medians of a few rows. Newton's method needs no better."""
    if not problem.model.is_linear:
        return Frame(Partial(core.ridge, problem.model, float(l2)))
    few = problem.few_rows
    center = _middle(few) if problem.fit_intercept else np.zeros(few.shape[1])
    distances = abs(few - center)
    scale = _middle(distances)
    # Where most cells are equal, as in a flag, the least other distance is the robust choice.
    scale = np.where(scale > 0, scale, np.where(distances > 0, distances, np.inf).min(0))
    for thorough in False, True:
        if len(unsure := np.flatnonzero(np.isinf(scale))):
            rows = problem.X if thorough else take(problem.X, spaced(len(problem.y), 4096))
            far = problem.hosts.max(reach(rows, unsure, center[unsure]))
            scale[unsure] = np.where(far > 0, far, np.inf)
    # A penalty that outweighs the data sets the scale instead.
    scale = np.hypot(scale, np.sqrt(l2 / problem.total_weight))
    return Frame(Partial(norm), Basis(center, 1 / scale), np.ones(len(center))).with_l2(l2)


def _middle(values: np.ndarray) -> np.ndarray:
    return np.sort(values, axis=0)[len(values) // 2]


def is_trustworthy(frame: Frame) -> bool:
    """False if some column may be constant, or constant but for rounding."""
    assert frame.basis is not None
    center, matrix = frame.basis
    return bool(((matrix > 0) & (abs(center) * matrix < 1e12)).all())
