"""The perceptron estimator."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from lincls_jax.errors import InputError, option
from lincls_jax.estimators import coefficients, validation
from lincls_jax.estimators.base import Classifier
from lincls_jax.estimators.summary import Summary
from lincls_jax.fitting.names import make_model
from lincls_jax.fitting.perceptron import fit_perceptron
from lincls_jax.fitting.problem import Problem
from lincls_jax.models import Model
from lincls_jax.solvers import Status


class Perceptron(Classifier):
    """θ ← θ + α w (y − g(z)) x for each row in turn, until a pass leaves no mistake.

    With three or more classes, a mistake moves the true class's weights and the winner's. The
    criterion is no likelihood, so there are no probabilities.

    Args:
        max_iter: the most passes over the rows.
        shuffle: take the rows in a new order in each pass, seeded by `random_state`. Dense rows
            are first copied into memory, unless they are a C-ordered array there.
        average: return the mean of all iterates, which is steadier if no line separates the rows.
        standardize: work on standardised columns, so that units do not matter. By default it
            follows `shuffle`, so that `shuffle=False` is exactly the textbook's algorithm.
        class_weight: multiplies each row's weight: a dict by class, or "balanced" for equal totals.
    """

    _takes_sparse = True

    def __init__(
        self,
        max_iter: int = 100,
        shuffle: bool = True,
        *,
        average: bool = False,
        standardize: bool | None = None,
        learning_rate: float = 1.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.max_iter, self.shuffle, self.average = max_iter, shuffle, average
        self.standardize, self.learning_rate = standardize, learning_rate
        self.fit_intercept, self.class_weight = fit_intercept, class_weight
        self.random_state = random_state

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One more pass, over these rows. The first call must list all the classes."""
        return self._continue(
            X, y, classes, sample_weight, lambda draft, problem: draft._learn(problem, True)
        )

    def _model(self) -> Model:
        return make_model("perceptron", len(self.classes_))

    def _is_likelihood(self) -> bool:
        return False

    def _learn(self, problem: Problem, partial: bool = False) -> None:
        if problem.hosts.count > 1:
            raise InputError("The perceptron visits rows in turn, so processes cannot share it.")
        shuffle = validation.flag("shuffle", self.shuffle)
        fit, self._progress_ = fit_perceptron(
            problem,
            vars(self).get("_progress_"),
            passes=1 if partial else validation.whole("max_iter", self.max_iter, 1),
            learning_rate=validation.number("learning_rate", self.learning_rate, least=1e-100),
            seed=validation.seed(self.random_state) if shuffle else None,
            average=validation.flag("average", self.average),
            standardize=shuffle
            if self.standardize is None
            else validation.flag("standardize", self.standardize),
        )
        if fit.status == Status.DIVERGED:
            raise InputError(
                "The perceptron's scores overflowed. Scale the columns down, or set "
                + option("standardize", True)
                + "."
            )
        # One pass over a batch is not meant to converge, so that is no cause for a warning.
        self._adopt(problem, replace(fit, status=Status.CONVERGED) if partial else fit)
        self.status_, self.n_iter_, self.trace_ = (
            str(fit.status),
            self._progress_.n_passes,
            fit.trace,
        )
        self.intercept_, self.coef_ = coefficients.by_class(fit.params)
        self._n_rows_: float = vars(self).get("_n_rows_", 0.0) + problem.total_weight

    def summary(self) -> Summary:
        self._require_fitted()
        columns = self.classes_.tolist() if len(self.coef_) > 1 else ["coef"]
        table = pd.DataFrame(
            np.c_[self.intercept_, self.coef_].T, ["intercept", *self._features], columns
        )
        note = "The perceptron's criterion is no likelihood, so it backs no standard errors."
        return Summary("Perceptron", table, self.status_, self._n_rows_, notes=(note,))
