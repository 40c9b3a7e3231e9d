"""The covariance of an estimate, as a factor F with covariance FFᵀ so that contrasts stay exact."""

import jax
import numpy as np

from lincls_jax.aliases import Array, Params
from lincls_jax.rows import RowObjective, Rows
from lincls_jax.rows.objective import Likelihood
from lincls_jax.rows.portable import flat


def covariance_factor(
    objective: RowObjective, params: Params, whitener: np.ndarray, sandwich: bool
) -> np.ndarray:
    """For (−H)⁻¹, or for the sandwich H⁻¹ (Σ w g gᵀ) H⁻¹, which does not trust the model.

    `whitener` is that of the objective's Hessian, which is per unit of weight.
    """
    total = objective.total_weight
    if not sandwich:
        return whitener.T / np.sqrt(total)
    outer = np.asarray(objective.rows.reduce(_outer_gradients, objective.model, params))
    values, vectors = np.linalg.eigh(whitener @ outer @ whitener.T)
    return whitener.T @ (vectors * np.sqrt(values.clip(0))) / total


def _outer_gradients(block: Rows, model: Likelihood, params: Params) -> Array:
    each = jax.vmap(lambda x, y: flat(jax.grad(model.of_row)(params, x, y)))(block.X, block.y)
    return (each * block.weight[:, None]).T @ each
