"""Why a fit found no maximum, in terms of the user's rows, columns and parameters."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.errors import InputError, listing
from lincls_jax.fitting.frame import Frame, rough_frame
from lincls_jax.fitting.problem import Problem
from lincls_jax.fitting.scores import class_scores
from lincls_jax.inference.curvature import Peak, unit_diagonal
from lincls_jax.inference.design import Design
from lincls_jax.inference.separation import Separation, find_separation
from lincls_jax.models import Model, logistic, softmax
from lincls_jax.models.model import named_leaves
from lincls_jax.models.primitives import sum_to_zero_basis
from lincls_jax.rows import Rows
from lincls_jax.rows.portable import flat
from lincls_jax.solvers import Solution, Status


def separation(problem: Problem, rough: Frame, params: Params) -> Separation | None:
    """Test the columns for separation, if that could be why these parameters are no maximum."""
    model, n_classes = problem.model, len(problem.classes)
    known = model == softmax.model or (model.is_linear and params.coef.ndim == 1 and n_classes == 2)
    if not known and not _has_certain_rows(problem, params):
        return None
    if rough.basis is None:
        rough = rough_frame(replace(problem, model=logistic.model), 0)
    assert rough.basis is not None
    guess = np.zeros((problem.fit_intercept + len(problem.features), n_classes))
    if known:
        free = flat(rough.basis.from_user(params)[:2]).reshape(len(guess), -1)
        guess = free @ sum_to_zero_basis(n_classes).T
    rows = problem.stream.in_basis(rough.basis)
    design = Design(problem.X, problem.y, rows, problem.fit_intercept, problem.hosts)
    return find_separation(design, guess)


def _has_certain_rows(problem: Problem, params: Params) -> bool:
    """Whether the model gives some row's class a probability of 1, as it would on a slope."""
    scores = class_scores(problem.model, params, problem.X, len(problem.classes))
    own = np.take_along_axis(scores, problem.y[:, None], axis=1)
    return bool(problem.hosts.max((abs(own) < 1e-8).any()))


def unidentified(problem: Problem, peak: Peak) -> tuple[str, ...]:
    """The free parameters that move along a direction that is flat, rises, or never levels off."""
    names = np.array(parameter_names(problem.model, peak.params, problem.features))
    if not np.isfinite(peak.hessian).all():
        return tuple(names[~np.isfinite(peak.hessian.diagonal())].tolist())
    values, vectors = np.linalg.eigh(unit_diagonal(peak.hessian)[0])
    involved = np.linalg.norm(vectors[:, values < 1e-8], axis=1) > 1e-3
    if not involved.any():
        involved = abs(peak.step) > 1e-3 * abs(peak.step).max()
    return tuple(names[involved].tolist())


def parameter_names(model: Model, params: Params, features: Sequence[str]) -> list[str]:
    """A name for each flattened parameter, such as `rate`, `means[1, 0]` or a column's own."""
    names = []
    for name, leaf in named_leaves(params).items():
        by_feature = model.is_linear and name == "coef"
        name = name.removeprefix("extra.") if model.is_linear else name or "params"
        for index in np.ndindex(np.shape(leaf)):
            stem, rest = (features[index[0]], index[1:]) if by_feature else (name, index)
            names.append(f"{stem}{list(rest) or ''}")
    return names


def require_finite_start(problem: Problem, solution: Solution) -> None:
    """Explain a run that could not take its first step."""
    if solution.steps > 0 or solution.status == Status.CONVERGED:
        return
    values, slopes = problem.stream.map(_row_values, problem.model, problem.start).T
    for what, bad in [("log-likelihood", values), ("gradient of the log-likelihood", slopes)]:
        rows = np.flatnonzero(~np.isfinite(bad))
        if len(rows):
            raise InputError(
                f"The {what} is {'NaN' if np.isnan(bad[rows[0]]) else 'infinite'} at the starting "
                f"parameters, in {len(rows)} of {len(bad)} rows ({listing(rows.tolist(), 3)}). "
                "Start inside the domain, or keep the parameters there with constrain=. A log, "
                "square root or division at 0 does this even in the unused branch of jnp.where."
            )


def _row_values(block: Rows, model: Model, free: Params) -> Array:
    def one(x: Array, y: Scalar) -> Array:
        value, gradient = jax.value_and_grad(model.of_row)(free, x, y)
        return jax.numpy.stack([value, sum(leaf.sum() for leaf in jax.tree.leaves(gradient))])

    return jax.vmap(one)(block.X, block.y)
