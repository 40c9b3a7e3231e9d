"""What the estimators with a closed form share: mergeable statistics, priors and sampling."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from lincls_jax.errors import InputError, listing, option
from lincls_jax.estimators import validation
from lincls_jax.estimators.base import Classifier
from lincls_jax.estimators.summary import NO_AIC, Summary
from lincls_jax.fitting.closed_form import SingularCovarianceError, fit_closed_form, gather
from lincls_jax.fitting.problem import Problem
from lincls_jax.models import Model

_JOINT = "The log-likelihood is joint, of x and y. Do not compare it with a regression's."


class ClosedFormClassifier(Classifier):
    """A subclass gives `_form`, `_options`, `_publish`, `_describe` and `_draw`.

    Attributes:
        priors_: the class probabilities: the weighted frequencies, unless `priors` sets them.
        class_count_: each class's total weight.
    """

    priors: Any
    _title: str
    _form: Model  # A subclass whose model depends on the data overrides `_model` instead.

    def _model(self) -> Model:
        return self._form

    def _options(self) -> dict[str, Any]:
        """The checked options of the model's closed form."""
        raise NotImplementedError

    def _publish(self, problem: Problem) -> None:
        """Set the fitted attributes that follow from `params_`."""
        raise NotImplementedError

    def _describe(self) -> tuple[dict[str, np.ndarray], float]:
        """The rows of the summary, each with one value per class; and the count of their parameters."""
        raise NotImplementedError

    def _draw(self, y: np.ndarray, rng: np.random.Generator) -> Any:
        """A row of features for each class index."""
        raise NotImplementedError

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, with the result of one fit on all so far. The first call must list the classes.

        Until there are enough rows for a covariance, `status_` is "singular" and predicting fails.
        """
        return self._continue(X, y, classes, sample_weight, ClosedFormClassifier._learn_or_wait)

    def _learn_or_wait(self, problem: Problem) -> None:
        try:
            self._learn(problem)
        except SingularCovarianceError as error:
            self.status_, self._waiting_ = "singular", str(error)

    def _learn(self, problem: Problem) -> None:
        options, priors = self._options(), self._given_priors()
        self.__dict__.pop("_waiting_", None)
        self._statistics_: Any = gather(problem, vars(self).get("_statistics_"))
        assert problem.model.closed_form is not None
        self.class_count_: Any = problem.model.closed_form.class_counts(self._statistics_)
        self._adopt(problem, fit_closed_form(problem, self._statistics_, priors, **options))
        self.priors_ = self.params_.priors
        with np.errstate(all="ignore"):  # A class with no rows yet has a log-prior of −∞.
            self._publish(problem)

    def _require_fitted(self) -> None:
        super()._require_fitted()
        if "_waiting_" in vars(self):
            raise SingularCovarianceError(self._waiting_)

    def _given_priors(self) -> np.ndarray | None:
        if self.priors is None:
            return None
        given, classes = self.priors, self.classes_.tolist()
        named = f"the classes {listing(classes)}"
        if isinstance(given, Mapping | pd.Series):
            if set(given.keys()) != set(classes):
                raise InputError(option("priors") + f" must name exactly {named}.")
            given = [given[label] for label in classes]
        priors = np.asarray(given, float)
        if priors.shape != (len(classes),) or priors.min() < 0 or not abs(priors.sum() - 1) <= 1e-6:
            wanted = f"{len(classes)} probabilities that sum to 1, for {named}"
            raise InputError(option("priors") + f" must be {wanted}, not {self.priors!r}.")
        return priors

    @available_if(lambda estimator: estimator._is_likelihood())
    def sample(self, n_samples: int = 1, random_state: Any = 0) -> tuple[Any, np.ndarray]:
        """New rows X and labels y from the fitted model. X is a DataFrame if the training X was."""
        self._require_fitted()
        rng = np.random.default_rng(validation.seed(random_state))
        y = rng.choice(len(self.classes_), validation.whole("n_samples", n_samples), p=self.priors_)
        X = self._draw(y, rng)
        if self._encoding_ and (self._encoding_.categories or not self._encoding_.unnamed):
            return pd.DataFrame(X).set_axis(list(self._features), axis=1), self.classes_[y]
        return np.asarray(X), self.classes_[y]

    def summary(self) -> Summary:
        """The parameters of each class."""
        self._require_fitted()
        rows, n_parameters = self._describe()
        rows = {"rows": self.class_count_, "prior": self.priors_} | rows
        table = pd.DataFrame(list(rows.values()), list(rows), self.classes_.tolist())
        n_parameters += (len(self.classes_) - 1) * (self.priors is None)
        notes = [f"Left out as redundant: {', '.join(self.left_out_)}."] * bool(self.left_out_)
        known = self._title, table, self.status_, self.class_count_.sum()
        if not self._is_likelihood():
            return Summary(*known, notes=tuple(notes))
        notes += [_JOINT] + [NO_AIC] * self._sampled_
        return Summary(*known, self.log_likelihood_, n_parameters, tuple(notes), not self._sampled_)

    def _per_column(self, what: str, values: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip((f"{what} {name}" for name in self._features), values.T, strict=True))
