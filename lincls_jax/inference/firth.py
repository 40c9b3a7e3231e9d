"""Firth's penalised likelihood, ℓ(θ) + ½ log det(−H(θ)), whose maximum is always finite."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.tree_util import Partial

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.inference.curvature import curvature
from lincls_jax.rows import Objective, RowObjective, Rows, dot
from lincls_jax.rows.objective import Likelihood, block_hessian, is_wide
from lincls_jax.solvers.solver import fused


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Firth(Objective):
    """Per unit of weight, like the objective that it wraps. H is that objective's, by autodiff."""

    plain: RowObjective

    @property
    def ruler(self) -> Partial:
        return self.plain.ruler

    @property
    def streamed(self) -> bool:
        return self.plain.streamed

    def value(self, params: Params) -> Scalar:
        return self.value_and_grad(params)[0]

    def value_and_grad(self, params: Params) -> tuple[Scalar, Params]:
        plain, total = self.plain, self.plain.total_weight
        half_log_det, inverse = _log_det_and_inverse(plain.hessian(params))
        # d log det A = tr(A⁻¹ dA), which is a sum over rows once A⁻¹ is known.
        slope = plain.rows.reduce(
            _half_trace_gradient,
            plain.model,
            params,
            inverse / total,
            long=is_wide(plain.model, params),
        )
        terms = plain.value_and_grad(params), (half_log_det, slope)
        return jax.tree.map(lambda a, b: a + b / total, *terms)


@fused
def _log_det_and_inverse(hessian: Array) -> tuple[Scalar, Array]:
    bend = curvature(hessian)
    whitener = jnp.where(bend.definite, bend.whitener, jnp.nan)  # A line search then backs off.
    return -jnp.log(whitener.diagonal()).sum(), dot(whitener.T, whitener)


def _half_trace_gradient(block: Rows, model: Likelihood, params: Params, inverse: Array) -> Params:
    return jax.grad(lambda p: -(inverse * block_hessian(block, model, p)).sum() / 2)(params)
