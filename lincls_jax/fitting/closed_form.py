"""Fitting by a closed form, with constant, redundant and singular columns accounted for."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.backend.compiler import Kernel
from lincls_jax.errors import InputError, listing
from lincls_jax.fitting.problem import Fit, Problem
from lincls_jax.fitting.redundancy import Dependencies, dependencies
from lincls_jax.models import Model
from lincls_jax.models.gaussian import automatic_shrinkage
from lincls_jax.rows import full_precision
from lincls_jax.rows.moments import Moments, is_rounding
from lincls_jax.solvers import Status


class SingularCovarianceError(InputError):
    """A within-class covariance has no inverse, so the likelihood has no maximum."""


def gather(problem: Problem, earlier: Any = None) -> Any:
    """The statistics of the problem's rows, merged with those of earlier ones."""
    closed_form = problem.model.closed_form
    assert closed_form is not None
    statistics = closed_form.statistics(problem.rows, len(problem.classes))
    return jax.device_get(
        statistics if earlier is None else _merge(problem.model, earlier, statistics)
    )


def fit_closed_form(
    problem: Problem, statistics: Any, priors: np.ndarray | None = None, **options: Any
) -> Fit:
    left_out: Dependencies = {}
    moments = getattr(statistics, "gaussian", statistics)
    if options.get("ddof") and moments.scatter.size:
        pooled = options.get("shared_variance") or (
            moments.form == "root" and len(moments.scatter) == 1
        )
        _require_freedom(moments, options["ddof"], pooled)
    if isinstance(statistics, Moments):
        summary = _summary.fetch(statistics)
        _require_representable(problem, statistics, summary["variance"])
        constant = is_rounding(summary["variance"], summary["center"])
        left_out = {int(j): () for j in np.flatnonzero(constant)}
        if statistics.form == "root":
            if isinstance(options.get("shrinkage"), str):
                options["shrinkage"] = chosen_shrinkage(statistics)
            if not np.any(options.get("shrinkage", 0)):
                left_out = _redundant(problem, statistics, summary)
                _require_invertible(problem, statistics, left_out)
            options["kept"] = ~np.isin(np.arange(len(problem.features)), list(left_out))
    params, total, weight = _estimate.fetch(problem.model, statistics, priors, options)
    return Fit(params, Status.CONVERGED, float(total), float(total / weight), left_out=left_out)


def chosen_shrinkage(data: Moments) -> Any:
    """The automatic shrinkage of the pooled covariance, or of each class's."""
    shrinkage = np.asarray(_chosen_shrinkage(data))
    return shrinkage if len(shrinkage) > 1 else float(shrinkage[0])


def class_weights(statistics: Any) -> Any:
    """The total weight of each class."""
    if isinstance(statistics, Moments):
        return statistics.counts
    return getattr(statistics, "categorical", statistics).classes


@jax.jit
def _merge(model: Model, a: Any, b: Any) -> Any:
    assert model.closed_form is not None
    with full_precision():
        return model.closed_form.merge(a, b)


@Kernel
def _estimate(model: Model, data: Any, priors: Any, options: Any) -> tuple[Params, Scalar, Scalar]:
    assert model.closed_form is not None
    with full_precision():
        params = model.closed_form.estimate(data, **options)
        counts = class_weights(data)
        if priors is not None:
            priors = jnp.where(
                counts > 0, priors, 0
            )  # Nothing is known of a class with no rows yet.
            params = params._replace(priors=priors / priors.sum())
        return params, model.closed_form.log_likelihood(params, data), counts.sum()


@Kernel
def _summary(data: Moments) -> dict[str, Array]:
    return {"center": data.center, "variance": data.variance, "between": data.between}


@jax.jit
def _chosen_shrinkage(data: Moments) -> Array:
    freedom = jnp.maximum(data.counts - 1, 0)
    freedom = freedom.sum(keepdims=True) if len(data.scatter) == 1 else freedom
    return jax.vmap(automatic_shrinkage, (0, 0, None))(data.scatter, freedom, data.variance)


def _require_representable(problem: Problem, data: Moments, variance: np.ndarray) -> None:
    size = abs(data.means).max(0)
    extreme = ~np.isfinite(variance) | ((size > 0) & (size < 1e-140) & (variance < 1e-280))
    problem.refuse_variances(extreme)


def _redundant(problem: Problem, data: Moments, summary: dict[str, Any]) -> Dependencies:
    """The columns that add nothing over all rows."""
    root = np.vstack([*data.scatter, summary["between"]])
    magnitude = np.sqrt(data.counts.sum()) * np.hypot(summary["center"], summary["variance"] ** 0.5)
    return dependencies(root, magnitude, problem.precision)


def _require_invertible(problem: Problem, data: Moments, left_out: Dependencies) -> None:
    present = np.flatnonzero(data.counts)
    pooled = len(data.scatter) == 1
    for members in [present] if pooled else present[:, None]:
        root, counts = data.scatter[0 if pooled else members[0]], data.counts[members]
        offsets = np.sqrt(counts)[:, None] * data.means[members]
        magnitude = np.hypot.reduce(np.vstack([root, offsets]), axis=0)
        causes = dependencies(np.asarray(root), magnitude, problem.precision, skip=left_out)
        classes = listing(problem.classes[k] for k in members)
        whose = f"shared by the classes {classes}" if pooled else f"of class {classes}"
        if causes:
            within = "within each class" if pooled else "within it"
            few = counts.sum() - len(counts) < len(problem.features) - len(left_out)
            raise SingularCovarianceError(
                f"The covariance {whose} is singular: {within}, {problem.describe(causes)}. "
                + (f"It rests on too few rows ({counts.sum():g}) for so many columns. " * bool(few))
                + "Drop those columns, or set shrinkage > 0 (or 'auto')."
            )


def _require_freedom(data: Moments, ddof: int, pooled: bool) -> None:
    """Rows that vary must outweigh `ddof`, or their variance would have no positive divisor."""
    counts = np.asarray(data.counts)
    if pooled:
        freedom = counts.sum() - ddof * (counts > 0).sum()
        short = freedom <= 0 and data.scatter.any()
    else:
        short = ((counts <= ddof) & data.scatter.reshape(*counts.shape, -1).any(-1)).any()
    if short:
        raise SingularCovarianceError(
            f"A variance rests on too little weight for ddof={ddof}. Weights are frequencies: "
            "scale them up, or set ddof=0."
        )
