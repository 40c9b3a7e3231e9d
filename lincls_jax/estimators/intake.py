"""From the arguments of `fit` to a `Problem`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from lincls_jax.data.arrays import numbered, require_finite, require_two_classes
from lincls_jax.data.matrices import Matrix, canonical, is_sparse, only
from lincls_jax.errors import InputError
from lincls_jax.estimators import inputs, pooling
from lincls_jax.fitting.problem import Problem
from lincls_jax.models import Model
from lincls_jax.backend.threads import blas_for

_CHECKED_FIRST = 2**21  # Cells.


class Intake(BaseEstimator):
    classes_: np.ndarray
    n_features_in_: int
    _takes_sparse = False
    _spreads_nan = False  # Any cell that is not finite makes the fit fail.

    def _model(self) -> Model:
        raise NotImplementedError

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

    @property
    def _features(self) -> tuple[str, ...]:
        names = vars(self).get("feature_names_in_")
        return numbered(self.n_features_in_) if names is None else tuple(names)

    def _take(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, learn: Callable[[Problem], None]
    ) -> None:
        X, table = self._read(X, reset="classes_" not in vars(self))
        pooling.require_same_fit(self, self._features, classes)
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
                raise InputError("Every sample_weight is zero, so this process has no rows to fit.")
            return
        # A pass of its own to look for NaN would add a tenth to a large fit, or double it on disk.
        later = (
            self._spreads_nan and len(y) * table.shape[1] > _CHECKED_FIRST and not is_sparse(table)
        )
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


def _side(problem: Problem) -> int:
    """That of the largest matrix to factorise: a covariance, or a Hessian."""
    return len(problem.features) if problem.model.closed_form else problem.n_params
