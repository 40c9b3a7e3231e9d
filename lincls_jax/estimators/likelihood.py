"""The estimator of any likelihood, built in or a user's own."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from lincls_jax.errors import InputError
from lincls_jax.estimators import coefficients
from lincls_jax.estimators.solved import SolvedClassifier
from lincls_jax.fitting import names
from lincls_jax.fitting.problem import Problem
from lincls_jax.fitting.model_checks import Imprint, imprint, check_model, with_imprint
from lincls_jax.models import Model
from lincls_jax.precision import float64


class LikelihoodClassifier(SolvedClassifier):
    """Fit any model: a built-in name such as "probit", or your own `Model`.

    The other arguments are those of `LogisticRegression`. For your own model, `stderr_` is a pytree
    like `params_`, on the constrained scale, and `unidentified_` names the parameters along a flat
    or rising direction.
    """

    def __init__(
        self,
        model: str | Model,
        l2: float = 0.0,
        solver: Any = "auto",
        *,
        fit_intercept: bool = True,
        learning_rate: float | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        solver_options: dict[str, Any] | None = None,
        errors: str = "hessian",
        random_state: Any = 0,
    ) -> None:
        self.model, self.l2, self.solver, self.fit_intercept = model, l2, solver, fit_intercept
        self.learning_rate, self.max_iter, self.tol = learning_rate, max_iter, tol
        self.solver_options, self.errors, self.random_state = solver_options, errors, random_state

    _advice_if_impossible = (
        "The log-likelihood is −∞ or NaN there, as 0 × log 0 is. Work in logarithms, as "
        "jax.nn.log_sigmoid does."
    )

    def _declared(self) -> Model | None:
        return self.model if isinstance(self.model, Model) else names.MODELS.get(str(self.model))

    @property
    def _takes_sparse(self) -> bool:  # type: ignore[override]
        model = self._declared()
        return model is None or model.is_linear

    @property
    def _spreads_nan(self) -> bool:  # type: ignore[override]
        return self._takes_sparse  # Both follow from a linear score.

    def _is_likelihood(self) -> bool:
        model = self._declared()
        return model is None or model.kind != "criterion"

    def __sklearn_tags__(self) -> Tags:
        tags, model = super().__sklearn_tags__(), self._declared()
        tags.classifier_tags.multi_class = not (model and model.binary) or self.model == "logistic"
        return tags

    def _precision(self, model: Any) -> AbstractContextManager[None]:
        return (
            float64(model.log_likelihood, model.constrain)
            if isinstance(model, Model)
            else nullcontext()
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._precision(self.model):
            return super().fit(X, y, sample_weight)

    def _take(self, *args: Any) -> None:
        if not isinstance(self.model, str | Model):
            raise InputError(
                "model must be a name, lc.Model(log_likelihood, init) or lc.Model.linear(log_prob)."
            )
        if self.model in _HAVE_ESTIMATORS:
            raise InputError(
                f"For the model {self.model!r}, use lc.{_HAVE_ESTIMATORS[self.model]}."
            )
        super()._take(*args)

    def _predict(self, X: Any, output: Any) -> np.ndarray:
        with self._precision(self.model):
            return super()._predict(X, output)

    def _problem(self, *args: Any) -> Problem:
        self._spec_ = self.model
        problem = super()._problem(*args)
        if isinstance(self.model, Model):
            check_model(self.model, self.n_features_in_, len(self.classes_))
        if not problem.fit_intercept and not problem.model.is_linear:
            raise InputError(
                "fit_intercept=False is for a linear score. This model's parameters are its own."
            )
        return problem

    def _stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        options, state = super()._stored()
        if isinstance(self._spec_, Model):
            with self._precision(self._spec_):
                mark = imprint(self._spec_, self.params_, self.n_features_in_, len(self.classes_))
            options["model"] = None
            state = {k: v for k, v in state.items() if k not in ("params_", "stderr_", "_spec_")}
            state["_imprint_"] = mark._asdict()
        return options, state

    def _restore(self, state: dict[str, Any], model: Model | None) -> None:
        mark = state.pop("_imprint_", None)
        super()._restore(state, model)
        if mark is None:
            return
        if not isinstance(model, Model):
            raise InputError(
                "This estimator was fitted with your own model, and its file holds no code. "
                "Supply the model again: lc.load(path, model=my_model)."
            )
        self.model = self._spec_ = model
        with self._precision(model):
            self.params_ = with_imprint(
                model, Imprint(**mark), self.n_features_in_, len(self.classes_), self.fit_intercept
            )
        if "_errors_" in state:
            self.stderr_ = coefficients.shaped_errors(model, self._errors_, self.params_, False)


_HAVE_ESTIMATORS: dict[Any, str] = {
    "categorical_nb": "CategoricalNB",
    "multinomial_nb": "MultinomialNB",
    "perceptron": "Perceptron",
}
