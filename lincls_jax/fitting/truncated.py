"""Newton's method with each step found roughly, by conjugate gradients, from products H·v alone.

Near separation, a rare column's curvature falls a billionfold. L-BFGS does not recover from that,
but a preconditioner that is renewed at each step does.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from lincls_jax.aliases import Array, Scalar
from lincls_jax.rows import Linear, Objective, Point, RowObjective
from lincls_jax.rows.blocks import one_by_one
from lincls_jax.rows.portable import flat, shaped
from lincls_jax.solvers.line_search import backtrack, search
from lincls_jax.solvers.solver import Solver, State, fused, repeat


class _Preconditioner(NamedTuple):
    """(−H)⁻¹, if the columns were uncorrelated. Each entry is a matrix over pairs of scores."""

    intercept: Array
    means: Array  # (features, scores, scores), weighted by curvature
    columns: Array  # (features, scores, scores)

    def __call__(self, gradient: Linear) -> Array:
        slopes = gradient.coef.reshape(len(self.means), -1)
        level = 0 * slopes[0] if gradient.intercept is None else gradient.intercept.ravel()
        coef = jnp.einsum("jkl,jl->jk", self.columns, slopes - self.means @ level)
        intercept = self.intercept @ level - jnp.einsum("jkl,jk->l", self.means, coef)
        return flat(Linear(None if gradient.intercept is None else intercept, coef, gradient.extra))


class _Search(NamedTuple):
    step: Array
    residual: Array
    direction: Array
    size: Scalar  # The residual's squared length, as the preconditioner measures it.
    count: Scalar


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TruncatedNewton(Solver):
    """For a linear score, under a diagonal penalty."""

    def step(
        self, objective: Objective, here: Point, state: State, t: Scalar
    ) -> tuple[Point, State]:
        assert isinstance(objective, RowObjective)
        bends = objective.column_hessians(here.params)
        inverse, first = _begin(bends, here.gradient)

        def refine(at: _Search) -> _Search:
            pushed = objective.hvp(here.params, _shaped(at.direction, here.params))
            return _refined(inverse, at, pushed)

        found = repeat(objective, lambda at: _is_rough(at, first.size), refine, first)
        return search(backtrack, objective, here, _shaped(found.step, here.params)), state


_shaped = fused(shaped)


@fused
def _begin(hessians: tuple[Array, ...], gradient: Linear) -> tuple[_Preconditioner, _Search]:
    corner, edge, diagonal = (-each for each in hessians)
    intercept = _inverse(corner) * (gradient.intercept is not None)
    means = edge @ intercept
    inverse = _Preconditioner(intercept, means, one_by_one(_inverse, diagonal - means @ edge))
    residual, direction = flat(gradient), inverse(gradient)
    return inverse, _Search(0 * residual, residual, direction, residual @ direction, 0)


def _inverse(matrix: Array) -> Array:
    if len(matrix) == 1:
        return 1 / jnp.maximum(abs(matrix), 1e-30)
    return jnp.linalg.inv(matrix + (1e-14 * matrix.trace() + 1e-30) * jnp.eye(len(matrix)))


@fused
def _is_rough(at: _Search, first: Scalar) -> Scalar:
    return (at.size > first / 10) & (at.count < 100)


@fused
def _refined(inverse: _Preconditioner, at: _Search, pushed: Linear) -> _Search:
    bend = -at.direction @ flat(pushed)
    length = jnp.where(bend > 0, at.size / bend, 0)
    residual = at.residual + length * flat(pushed)
    guided = inverse(shaped(residual, pushed))
    size = jnp.where(bend > 0, residual @ guided, 0)
    direction = guided + size / at.size * at.direction
    return _Search(at.step + length * at.direction, residual, direction, size, at.count + 1)
