"""What every estimator shares: an all-or-nothing fit, predictions and saving."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from lincls_jax.data.arrays import require_finite, some
from lincls_jax.data.matrices import Matrix
from lincls_jax.errors import InputError, listing
from lincls_jax.estimators import inputs, pooling, storage
from lincls_jax.estimators.intake import Intake
from lincls_jax.estimators.messages import explain
from lincls_jax.estimators.summary import Summary
from lincls_jax.fitting.problem import Fit, Problem
from lincls_jax.fitting.predict import Output, class_scores
from lincls_jax.models import Model
from lincls_jax.backend.devices import own_settings


def _has_probabilities(estimator: "Classifier") -> bool:
    return estimator._is_likelihood()


def _takes_any_row(estimator: "Classifier") -> bool:
    # scikit-learn's checks call any `decision_function` on negative numbers, which counts refuse.
    return not estimator.__sklearn_tags__().input_tags.positive_only


class Classifier(ClassifierMixin, Intake):
    """A subclass gives `_model`, `_learn` and `summary`.

    Attributes:
        classes_: the sorted labels, in the order of every output's columns.
        status_: "converged", "max_steps", "diverged", "separated", "singular" or "saddle".
        params_: the pytree that the model's `log_likelihood` takes, in NumPy.
        log_likelihood_: the weighted sum over rows, without any penalty.
        left_out_: the names of the columns that were constant or redundant.
    """

    _advice_if_impossible = "Its values are too large for float64."

    def _learn(self, problem: Problem) -> None:
        raise NotImplementedError

    def summary(self) -> Summary:
        raise NotImplementedError

    def _is_likelihood(self) -> bool:
        return True

    def _predictor(self) -> tuple[Model, Any]:
        """The model and parameters to predict with, if some cheaper ones give the same scores."""
        return self._model(), self.params_

    def _scores(self, X: Matrix, output: Output, finite: bool) -> np.ndarray:
        return class_scores(*self._predictor(), X, len(self.classes_), output, finite)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit afresh. Weights are frequencies: 3 is three copies of the row, and 0 deletes it."""
        with self._draft(fresh=True) as draft:
            draft._take(X, y, sample_weight, None, draft._learn)
        return self

    def predict(self, X: Any) -> np.ndarray:
        best = self._predict(X, "class")
        return self.classes_[best]

    @available_if(_takes_any_row)
    def decision_function(self, X: Any) -> np.ndarray:
        """For two classes, the later one's score less the earlier's. Otherwise a score for each."""
        scores = self._predict(X, "scores")
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._predict(X, "proba")

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """log p(y | x), accurate where the probability itself rounds to 0 or 1."""
        return self._predict(X, "log_proba")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, for labels of any type."""
        predicted = self.predict(X)
        y = inputs.labels(y, len(predicted), self)
        right = (
            predicted == y
            if y.dtype.kind == predicted.dtype.kind
            else predicted.astype(object) == y.astype(object)
        )
        if not right.any() and not set(y.tolist()) & set(self.classes_.tolist()):
            raise InputError(
                f"No label in y is one of the classes {listing(self.classes_.tolist())}."
            )
        return float(np.average(right, weights=inputs.weights(sample_weight, len(y))))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file for `lincls_jax.load`, whole or not at all. It holds no code and no rows."""
        self._require_fitted()
        storage.write(path, type(self).__name__, *self._stored())

    def _stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The options, and the fitted state."""
        state: Any = self.__getstate__()
        options = self.get_params(deep=False)
        if isinstance(options.get("random_state"), np.random.Generator | np.random.RandomState):
            options["random_state"] = None
        return options, {k: v for k, v in state.items() if _is_fitted(k)}

    def _restore(self, state: dict[str, Any], model: Model | None) -> None:
        self.__dict__.update(state)

    def __sklearn_is_fitted__(self) -> bool:
        return "status_" in vars(self)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )

    @contextmanager
    def _draft(self, fresh: bool) -> Iterator[Self]:
        """A copy to fit. Its state replaces this estimator's only if nothing goes wrong."""
        draft = object.__new__(type(self))
        draft.__dict__.update(
            {k: v for k, v in vars(self).items() if not (fresh and _is_fitted(k))}
        )
        with own_settings(), pooling.hosts().together():
            yield draft
        self.__dict__ = draft.__dict__

    def _continue(
        self,
        X: Any,
        y: Any,
        classes: Any,
        sample_weight: Any,
        learn: Callable[[Self, Problem], None],
    ) -> Self:
        """The common part of `partial_fit`."""
        with self._draft(fresh=False) as draft:
            draft._take(X, y, sample_weight, self._classes_so_far(classes), partial(learn, draft))
        return self

    def _classes_so_far(self, classes: Any) -> np.ndarray:
        known = vars(self).get("classes_")
        if classes is not None:
            classes = inputs.classes_and_codes(np.repeat(np.asarray(classes), 2))[0]
            if known is not None and classes.tolist() != known.tolist():
                raise InputError(
                    f"classes={classes.tolist()} is not the same as before: {known.tolist()}."
                )
        elif known is None:
            raise InputError(
                "classes must be passed on the first call to partial_fit: list every label."
            )
        return classes if known is None else known

    def _adopt(self, problem: Problem, fit: Fit) -> None:
        explain(problem, fit)
        self.params_, self.status_, self.log_likelihood_ = (
            fit.params,
            str(fit.status),
            fit.log_likelihood,
        )
        self.left_out_ = [problem.features[j] for j in fit.left_out]

    def _predict(self, X: Any, output: Output) -> np.ndarray:
        self._require_fitted()
        with own_settings():
            table = self._read(X)[1]
            matrix = self._matrix(table, None, training=False)
            unchecked = matrix is table
            result = self._scores(matrix, output, unchecked)
            self._require_possible(result, matrix, output, unchecked)
        return result

    def _require_possible(
        self, result: np.ndarray, X: Matrix, output: Output, unchecked: bool
    ) -> None:
        if result.min() < 0 if output == "class" else not np.isfinite(result.min()):
            require_finite(X, self._features, allow_nan=not unchecked)
            lost = result < 0 if output == "class" else ~np.isfinite(result.max(axis=1))
            if lost.any():
                rows = some("row", np.flatnonzero(lost).tolist())
                raise InputError(
                    f"X has {rows} (from 0), impossible under every class. {self._advice_if_impossible}"
                )


def _is_fitted(name: str) -> bool:
    return name.endswith("_") and not name.endswith("__")
