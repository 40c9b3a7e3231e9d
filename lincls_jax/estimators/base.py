"""What every estimator shares: reading the input, an all-or-nothing fit, and predictions."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from lincls_jax.data.arrays import numbered, require_finite, require_two_classes, some
from lincls_jax.data.matrices import Matrix, canonical, is_sparse, only
from lincls_jax.errors import InputError, listing
from lincls_jax.estimators import inputs, pooling, storage
from lincls_jax.estimators.messages import explain
from lincls_jax.estimators.summary import Summary
from lincls_jax.fitting.problem import Fit, Problem
from lincls_jax.fitting.scores import Output, class_scores
from lincls_jax.models import Model
from lincls_jax.rows.threads import blas_for

_MANY_CELLS = 2**21


def _has_probabilities(estimator: "Classifier") -> bool:
    return estimator._is_likelihood()


def _takes_any_row(estimator: "Classifier") -> bool:
    # scikit-learn's checks call any `decision_function` on negative numbers, which counts refuse.
    return not estimator.__sklearn_tags__().input_tags.positive_only


class Classifier(ClassifierMixin, BaseEstimator):
    """A subclass gives `_model`, `_learn` and `summary`.

    Attributes:
        classes_: the sorted labels, in the order of every output's columns.
        status_: "converged", "max_steps", "diverged", "separated", "singular" or "saddle".
        params_: the pytree that the model's `log_likelihood` takes, in NumPy.
        log_likelihood_: the weighted sum over rows, without any penalty.
        left_out_: the names of the columns that were constant or redundant.
    """

    classes_: np.ndarray
    n_features_in_: int
    _takes_sparse = False
    _spreads_nan = False  # Any cell that is not finite makes `_learn` fail.
    _advice_if_impossible = "Its values are too large for float64."

    def _model(self) -> Model:
        raise NotImplementedError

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags

    def _table(self, X: Any) -> Any:
        """X as a matrix or a DataFrame."""
        return inputs.numeric_table(X)

    def _matrix(self, table: Any, rows: np.ndarray | None, training: bool) -> Matrix:
        """The numbers that the model sees. `rows` are the user's numbers of the table's rows."""
        if training:
            require_finite(table, self._features, rows)
        return canonical(table) if training else table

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

    @property
    def _features(self) -> tuple[str, ...]:
        names = vars(self).get("feature_names_in_")
        return numbered(self.n_features_in_) if names is None else tuple(names)

    @contextmanager
    def _draft(self, fresh: bool) -> Iterator[Self]:
        """A copy to fit. Its state replaces this estimator's only if nothing goes wrong."""
        draft = object.__new__(type(self))
        draft.__dict__.update(
            {k: v for k, v in vars(self).items() if not (fresh and _is_fitted(k))}
        )
        with jax.enable_x64(), pooling.hosts().together():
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
        with self._draft(fresh=False) as draft:
            draft._take(
                X, y, sample_weight, classes if known is None else known, partial(learn, draft)
            )
        return self

    def _take(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, learn: Callable[[Problem], None]
    ) -> None:
        X, table = self._read(X, reset="classes_" not in vars(self))
        pooling.require_same_fit(self, self._features)
        n_rows, rows = table.shape[0], None
        y, weight = inputs.labels(y, n_rows, self), inputs.weights(sample_weight, n_rows)
        if weight is not None and not weight.all():
            rows = np.flatnonzero(weight)
            table = table.iloc[rows] if isinstance(table, pd.DataFrame) else only(table, weight > 0)
            y, weight = y[rows], weight[rows]
        if classes is not None:
            self.classes_ = classes
        if not len(y):
            if classes is None or pooling.hosts().count > 1:
                raise InputError("Every sample_weight is zero, so there are no rows to fit.")
            return
        # A pass of its own to look for NaN would add a tenth to a large fit, or double it on disk.
        later = self._spreads_nan and len(y) * table.shape[1] > _MANY_CELLS and not is_sparse(table)
        later = later and pooling.hosts().count == 1
        matrix = table if later else self._matrix(table, rows, training=True)
        problem = self._problem(matrix, y, weight, classes, inputs.precision(X))
        try:
            with blas_for(_side(problem)), np.errstate(invalid="ignore" if later else None):
                learn(problem)
        except Exception:
            if later:
                require_finite(table, self._features, rows)
            raise

    def _problem(
        self, matrix: Matrix, y: np.ndarray, weight: Any, classes: Any, precision: Any
    ) -> Problem:
        hosts = pooling.hosts()
        self.classes_, codes = pooling.classes_and_codes(y, classes)
        labels = tuple(self.classes_.tolist())
        require_two_classes(labels)
        if hosts.count > 1:
            precision = hosts.max(np.full(self.n_features_in_, precision))
        intercept = inputs.flag("fit_intercept", getattr(self, "fit_intercept", True))
        problem = Problem(
            self._model(),
            matrix,
            codes,
            weight,
            self._features,
            labels,
            precision,
            intercept,
            hosts,
        )
        pooling.require_own_rows(problem)
        return problem

    def _read(self, X: Any, reset: bool = False) -> tuple[Any, Any]:
        """X with its columns in the fitted order, and its table."""
        if is_sparse(X) and not self._takes_sparse:
            raise InputError(
                f"{type(self).__name__} needs dense data, and X is sparse. Pass X.toarray(), or use "
                "LogisticRegression, MultinomialNB, BernoulliNB or Perceptron."
            )
        names = vars(self).get("feature_names_in_")
        X = inputs.in_order(X, None if reset else names)
        table = self._table(X)
        width, plain = table.shape[1], type(X) is np.ndarray or is_sparse(X)
        if plain and names is None and (reset or width == self.n_features_in_):
            self.n_features_in_ = width  # scikit-learn's checks take longer than a small fit.
        else:
            validate_data(self, inputs.header(X, width), reset=reset, skip_check_array=True)
        return X, table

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
        with jax.enable_x64():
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


def _side(problem: Problem) -> int:
    """That of the largest matrix to factorise: a covariance, or a Hessian."""
    return len(problem.features) if problem.model.closed_form else problem.n_params


def _is_fitted(name: str) -> bool:
    return name.endswith("_") and not name.endswith("__")
