"""Naive Bayes for numeric columns: Gaussian, Bernoulli and multinomial."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from lincls_jax.data.arrays import refuse_cells, require_finite, some
from lincls_jax.data.matrices import Matrix, stored
from lincls_jax.errors import listing, option
from lincls_jax.estimators import validation
from lincls_jax.estimators.closed import ClosedFormClassifier
from lincls_jax.estimators.messages import DegenerateDataWarning, warn
from lincls_jax.fitting.problem import Problem
from lincls_jax.models import Model, bernoulli_nb, gaussian, gaussian_nb, multinomial_nb
from lincls_jax.models.model import Discriminant
from lincls_jax.rows.moments import Moments, is_rounding


class GaussianNB(ClosedFormClassifier):
    """Each column is an independent Gaussian within a class. No smoothing is added.

    Args:
        ddof: 1 divides by nₖ − 1, or by n − K for shared variances.
        shared_variance: pool each column's variance over classes, which makes the boundary linear.
        priors: the class probabilities, in the order of `classes_` or as a dict.

    Attributes:
        means_, variances_: (classes, features).
    """

    _form = gaussian_nb.model
    _title = "Gaussian naive Bayes"
    _spreads_nan = True

    def __init__(self, ddof: int = 0, shared_variance: bool = False, *, priors: Any = None) -> None:
        self.ddof, self.shared_variance, self.priors = ddof, shared_variance, priors

    def _predictor(self) -> tuple[Model, Any]:
        priors, means, variances = self.params_
        if (variances != variances[0]).any():
            return super()._predictor()
        # The squares cancel. Far from the data, subtracting them would leave only rounding.
        origin = priors @ means
        coef = (means - origin) / np.where(variances > 0, variances, np.inf)
        with np.errstate(divide="ignore"):
            rule = origin, np.log(priors) - (coef * (means - origin)).sum(1) / 2, coef
        return replace(self._form, discriminant=Discriminant(gaussian.linear_scores)), rule

    def _options(self) -> dict[str, Any]:
        shared = validation.flag("shared_variance", self.shared_variance)
        return {"ddof": validation.whole("ddof", self.ddof), "shared_variance": shared}

    def _publish(self, problem: Problem) -> None:
        _, self.means_, self.variances_ = self.params_
        data = self._statistics_
        flat = zero_variances(data) & (self.variances_ > 0)
        if self.shared_variance:
            flat &= flat[data.counts > 0].all(0)
        warn_of_zero_variances(flat, problem.features, problem.classes)

    def _describe(self) -> tuple[dict[str, np.ndarray], float]:
        rows = self._per_column("mean", self.means_) | self._per_column("sd", self.variances_**0.5)
        p, n_classes = len(self._features) - len(self.left_out_), len(self.classes_)
        return rows, p * (n_classes + (1 if self.shared_variance else n_classes))

    def _draw(self, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(self.means_[y], self.variances_[y] ** 0.5)


def zero_variances(data: Moments) -> np.ndarray:
    counts = data.counts[..., None]
    return (counts > 0) & is_rounding(data.scatter / np.where(counts > 0, counts, 1), data.means)


def warn_of_zero_variances(flat: np.ndarray, features: Any, classes: Any) -> None:
    if flat.any():
        columns = some("column", [features[j] for j in np.flatnonzero(flat.any(0))])
        where = listing(classes[k] for k in np.flatnonzero(flat.any(1)))
        warn(
            f"Zero variance in {columns} within class {where}. It is replaced by the column's overall "
            "variance over (the class's rows + 1).",
            DegenerateDataWarning,
        )


class Smoothed(ClosedFormClassifier):
    """A model of counts, with `alpha` added to each."""

    _advice_if_impossible = (
        "Each class has never seen one of its features. Set " + option("alpha", above=0) + "."
    )

    def __init__(self, alpha: float = 1.0, *, priors: Any = None) -> None:
        self.alpha, self.priors = alpha, priors

    def _options(self) -> dict[str, Any]:
        return {"alpha": validation.number("alpha", self.alpha)}

    def _publish(self, problem: Problem) -> None:
        self.probabilities_ = self.params_.probabilities

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # On continuous blobs, which they are not for.
        return tags


class BernoulliNB(Smoothed):
    """Each feature is present (x > 0) or absent, independently within a class.

    Args:
        alpha: added to the counts of present and absent. The class priors are not smoothed.
        priors: the class probabilities, in the order of `classes_` or as a dict.

    Attributes:
        probabilities_: (classes, features), of being present.
    """

    _form = bernoulli_nb.model
    _title = "Bernoulli naive Bayes"
    _takes_sparse = True

    def _describe(self) -> tuple[dict[str, np.ndarray], float]:
        return self._per_column("p of", self.probabilities_), self.probabilities_.size

    def _draw(self, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(1, self.probabilities_[y])


class MultinomialNB(Smoothed):
    """Each row counts words that were drawn independently from its class's distribution.

    The arguments are those of `BernoulliNB`. `sample` draws a row's number of words from a Poisson
    distribution with its class's mean.

    Attributes:
        probabilities_: (classes, words).
    """

    _form = multinomial_nb.model
    _title = "Multinomial naive Bayes"
    _takes_sparse = True

    def _matrix(self, table: Any, rows: np.ndarray | None, training: bool) -> Matrix:
        # Counts add up, so a sparse matrix need not be sorted first.
        if training:
            require_finite(table, self._features, rows)
        if any(cells.min(initial=0) < 0 for cells in stored(table)):
            why = "Negative values in data", "MultinomialNB takes counts."
            refuse_cells(table, lambda x: x < 0, *why, self._features, rows)
        return table

    def _describe(self) -> tuple[dict[str, np.ndarray], float]:
        table = self.probabilities_
        return self._per_column("p of", table), table.size - len(table)

    def _draw(self, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        lengths = rng.poisson(self._statistics_.events.sum(1)[y] / self.class_count_[y])
        return rng.multinomial(lengths, self.probabilities_[y])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags
