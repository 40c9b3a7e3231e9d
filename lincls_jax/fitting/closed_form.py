"""Fitting by a closed form, with constant, redundant and singular columns accounted for."""

from typing import Any

import jax
import numpy as np

from lincls_jax.backend.threads import blas_for
from lincls_jax.errors import InputError, Message, listing, option
from lincls_jax.fitting.problem import Fit, Problem
from lincls_jax.fitting.redundancy import Dependencies, dependencies
from lincls_jax.models.gaussian import automatic_shrinkage
from lincls_jax.rows.moments import Moments, is_rounding
from lincls_jax.solvers import Status

_IF_SINGULAR = Message(
    "Drop those columns, or set shrinkage > 0 (or 'auto').",
    terminal="Leave those columns out with --drop, or give --shrinkage auto.",
)


class SingularCovarianceError(InputError):
    """A within-class covariance has no inverse, so the likelihood has no maximum."""


@np.errstate(all="ignore")  # What overflows is refused by name, in `fit_closed_form`.
def gather(problem: Problem, earlier: Any = None) -> Any:
    """The statistics of the problem's rows, merged with those of earlier ones."""
    closed_form = problem.model.closed_form
    assert closed_form is not None
    statistics = closed_form.statistics(problem.rows, len(problem.classes))
    return statistics if earlier is None else closed_form.merge(earlier, statistics)


@np.errstate(all="ignore")
def fit_closed_form(
    problem: Problem, statistics: Any, priors: np.ndarray | None = None, **options: Any
) -> Fit:
    closed_form = problem.model.closed_form
    assert closed_form is not None
    left_out: Dependencies = {}
    if closed_form.moments:
        data = closed_form.moments(statistics)
        pooled = data.is_pooled or options.get("shared_variance", False)
        _require_freedom(data, options.get("ddof", 0), pooled)
        if isinstance(options.get("shrinkage"), str):
            options["shrinkage"] = chosen_shrinkage(data)
        if data.counts.ndim == 1:  # All columns have the same rows, so they can be compared.
            left_out = _left_out(problem, data, np.any(options.get("shrinkage", 0)))
        if data.form == "root":
            options["kept"] = np.array([j not in left_out for j in range(len(problem.features))])
    # Copies, so that nothing that is published shares memory with the statistics.
    params = jax.tree.map(np.array, closed_form.estimate(statistics, **options))
    counts = closed_form.class_counts(statistics)
    if priors is not None:
        known = np.where(counts > 0, priors, 0)  # Nothing is known of a class with no rows yet.
        params = params._replace(priors=known / known.sum())
    with blas_for(0):
        total = float(closed_form.log_likelihood(params, statistics))
    return Fit(params, Status.CONVERGED, total, total / float(counts.sum()), left_out=left_out)


def chosen_shrinkage(data: Moments) -> Any:
    """The automatic shrinkage of the pooled covariance, or of each class's."""
    freedom, variance = np.maximum(data.counts - 1, 0), data.variance
    if data.is_pooled:
        return float(automatic_shrinkage(data.scatter[0], freedom.sum(), variance))
    classes = zip(data.scatter, freedom, strict=True)
    return np.array([automatic_shrinkage(*own, variance) for own in classes])


def _left_out(problem: Problem, data: Moments, shrunk: Any) -> Dependencies:
    """The constant columns and, if a covariance must be inverted as it is, the redundant ones."""
    center, variance, size = data.center, data.variance, abs(data.means).max(0)
    underflowed = (size > 0) & (size < 1e-140) & (variance < 1e-280)
    problem.refuse_variances(~np.isfinite(variance) | underflowed)
    if shrunk or data.form == "diagonal":
        return {int(j): () for j in np.flatnonzero(is_rounding(variance, center))}
    magnitude = np.sqrt(data.counts.sum()) * np.hypot(center, variance**0.5)
    left_out = dependencies(np.vstack([*data.scatter, data.between]), magnitude, problem.precision)
    _require_invertible(problem, data, left_out)
    return left_out


def _require_invertible(problem: Problem, data: Moments, left_out: Dependencies) -> None:
    present, pooled = np.flatnonzero(data.counts), data.is_pooled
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
                + _IF_SINGULAR
            )


def _require_freedom(data: Moments, ddof: int, pooled: bool) -> None:
    """Rows that vary must outweigh `ddof`, or their variance would have no positive divisor."""
    counts, spread = data.counts, data.within_diagonal.any(-1)
    freedom = counts.sum() - ddof * (counts > 0).sum() if pooled else counts - ddof
    if ddof and (spread & (freedom <= 0)).any():
        raise SingularCovarianceError(
            "A variance rests on too little weight for "
            + option("ddof", ddof)
            + (". Weights are frequencies: scale them up, or set " + option("ddof", 0) + ".")
        )
