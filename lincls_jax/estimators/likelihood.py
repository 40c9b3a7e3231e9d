"""The estimators that maximise a likelihood with a solver."""

from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Self

import jax
import numpy as np
from sklearn.utils import Tags

from lincls_jax.errors import InputError, unknown
from lincls_jax.estimators import coefficients, inputs
from lincls_jax.estimators.base import Classifier
from lincls_jax.estimators.summary import Summary
from lincls_jax.fitting import names
from lincls_jax.fitting.auto import fit_auto, fit_firth
from lincls_jax.fitting.closed import fit_closed_form, gather
from lincls_jax.fitting.core import nothing_to_penalize
from lincls_jax.fitting.named import fit_named
from lincls_jax.fitting.optimum import DataChangedError
from lincls_jax.fitting.problem import Fit, Problem, flatten
from lincls_jax.fitting.screening import Imprint, imprint, screen, with_imprint
from lincls_jax.models import Model
from lincls_jax.precision import float64
from lincls_jax.solvers import Solver

_EAGER_WORK = 2e8  # Rows × parameters². Past this, standard errors wait until they are asked for.


class _Solved(Classifier):
    """The fit by a solver, and its standard errors.

    Attributes:
        coef_, intercept_: for a linear score. One row for two classes, else one for each class.
        stderr_: standard errors, NaN where there are none.
        n_iter_: the solver's steps.
        trace_: for a named solver, the objective per unit of weight at each step, from the start.
    """

    l2: float
    solver: Any
    learning_rate: float | None
    max_iter: int | None
    tol: float | None
    solver_options: dict[str, Any] | None
    errors: str
    random_state: Any
    _spec_: str | Model
    _errors_: dict[str, Any]
    _facts_: dict[str, Any]

    def _model(self) -> Model:
        return names.make_model(self._spec_, len(self.classes_))

    def _optimize(self, problem: Problem, l2: float) -> Fit:
        steps = None if self.max_iter is None else inputs.whole("max_iter", self.max_iter, 1)
        tol = 1e-10 if self.tol is None else inputs.number("tol", self.tol)
        if self.solver != "auto":
            return fit_named(problem, l2, self._named_solver(), steps or 1000, tol)
        if self.learning_rate is not None or self.solver_options:
            raise InputError(
                "solver='auto' takes no learning_rate or solver_options. Name a solver too."
            )
        if problem.model.closed_form:
            return fit_closed_form(problem, gather(problem))
        fit = fit_auto(problem, l2)
        if steps and fit.steps > steps:
            return fit_named(problem, l2, names.make_solver("damped_newton"), steps, tol)
        return fit

    def _named_solver(self) -> Solver:
        options = dict(self.solver_options or {})
        if self.learning_rate is not None:
            options["learning_rate"] = inputs.number("learning_rate", self.learning_rate)
        if isinstance(self.solver, str) and self.solver not in names.solver_names():
            raise unknown("solver", self.solver, ["auto", *names.solver_names()])
        if options.get("batch_size") is not None:
            inputs.whole("batch_size", options["batch_size"], 1)
        if options.pop("shuffle", self.solver == "stochastic_ascent" or "batch_size" in options):
            options["key"] = jax.random.key(inputs.seed(self.random_state))
        return names.make_solver(self.solver, **options)

    def _learn(self, problem: Problem) -> None:
        l2 = inputs.number("l2", self.l2)
        if l2 and not problem.model.penalize:
            raise nothing_to_penalize()
        if self.errors not in ("hessian", "sandwich"):
            raise unknown("kind of errors", self.errors, ("hessian", "sandwich"))
        fit = self._optimize(problem, l2)
        self._adopt(problem, fit)
        self.n_iter_, self.trace_, self.unidentified_ = fit.steps, fit.trace, list(fit.unidentified)
        self._facts_ = {"n_rows": problem.total_weight, "l2": l2, "errors": self.errors}
        if problem.model.is_linear:
            self.intercept_, self.coef_ = coefficients.by_class(problem.model, fit.params)
        self._pending_ = problem, fit
        work = len(problem.y) * len(flatten(fit.params)) ** 2
        # Few rows can wait too, since the fit made its own copy of them.
        exposed = work <= _EAGER_WORK and not problem.stream.is_copy
        if fit.optimum is None or fit.optimum.hessian is not None or exposed:
            self._find_errors()

    def _find_errors(self) -> None:
        if "_errors_" in vars(self):
            return
        if "_pending_" not in vars(self):
            raise DataChangedError(
                "This large fit was copied or saved before its standard errors were computed, and the "
                "copy holds no rows. Read stderr_ or call summary() before copying, or fit again."
            )
        with jax.enable_x64():
            self._errors_ = coefficients.errors(
                *self._pending_, self._facts_["errors"] == "sandwich"
            )
        self.stderr_ = coefficients.shaped_errors(
            self._model(), self._errors_, self.params_, isinstance(self._spec_, str)
        )
        del self._pending_

    def __getattr__(self, name: str) -> Any:
        # Not a property: `dir`, and so a notebook's display, would compute it.
        if name == "stderr_" and self.__sklearn_is_fitted__():
            self._find_errors()
            return vars(self)[name]
        return object.__getattribute__(self, name)

    def __getstate__(self) -> dict[str, Any]:
        if "_pending_" in vars(self) and self._pending_[0].stream.is_copy:
            self._find_errors()
        return {
            name: value for name, value in super().__getstate__().items() if name != "_pending_"
        }

    def _stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        with suppress(DataChangedError):
            self._find_errors()
        options, state = super()._stored()
        if not isinstance(self.solver, str):
            options["solver"] = f"<a {type(self.solver).__name__} that was not saved>"
        if not isinstance(self.random_state, int | None):
            options["random_state"] = None
        return options, state

    def summary(self, level: float = 0.95) -> Summary:
        """Coefficients with their standard errors, z, p and confidence intervals at this level."""
        self._require_fitted()
        self._find_errors()
        model, facts = self._model(), self._facts_
        with jax.enable_x64():
            table = coefficients.table(
                model, self.params_, self._errors_, self._features, self.classes_.tolist(), level
            )
        likelihood = self.log_likelihood_ if model.kind != "criterion" else None
        notes = {
            f"Left out as redundant: {', '.join(self.left_out_)}.": self.left_out_,
            f"Not identified: {', '.join(self.unidentified_)}.": self.unidentified_,
            f"There are no standard errors, because the status is {self.status_}.": self.status_
            != "converged",
            "This criterion is no likelihood, so it backs no standard errors.": likelihood is None,
            "Standard errors are sandwich estimates (HC0).": facts["errors"] == "sandwich",
            f"The penalty l2={facts['l2']:g} biases the estimates. Their errors come from the penalised "
            "Hessian, and AIC and BIC count effective parameters.": facts["l2"],
            "Firth's estimate. The log-likelihood is without the penalty.": getattr(
                self, "firth", False
            ),
        }
        title = coefficients.title(self._spec_, model, self.classes_.tolist())
        shown = tuple(text for text, applies in notes.items() if applies)
        return Summary(
            title,
            table,
            self.status_,
            facts["n_rows"],
            likelihood,
            self._errors_["n_parameters"],
            shown,
        )


class LogisticRegression(_Solved):
    """Logistic regression; softmax regression with three or more classes.

    Maximises Σ wᵢ log p(yᵢ | xᵢ) − l2/2 ‖coef‖², in the columns' own units.

    Args:
        l2: scikit-learn's 1/C. The intercept is never penalised.
        firth: add Firth's penalty, which reduces bias and is finite under separation.
        solver: "auto" returns the optimum. A name such as "newton" or "adam", a `Solver` or an
            optax optimiser takes the textbook's steps on the columns as given.
        learning_rate, solver_options: for a named solver, as in a sweep's config.
        max_iter: the most steps. The default is 1000 for a named solver, and enough for "auto".
        tol: the gradient size at which a named solver stops; 1e-10 by default.
        errors: "hessian", or "sandwich" for standard errors that do not trust the model.
        random_state: the seed that shuffles mini-batches.
    """

    def __init__(
        self,
        l2: float = 0.0,
        firth: bool = False,
        fit_intercept: bool = True,
        solver: Any = "auto",
        *,
        learning_rate: float | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        solver_options: dict[str, Any] | None = None,
        errors: str = "hessian",
        random_state: Any = 0,
    ) -> None:
        self.l2, self.firth, self.fit_intercept, self.solver = l2, firth, fit_intercept, solver
        self.learning_rate, self.max_iter, self.tol = learning_rate, max_iter, tol
        self.solver_options, self.errors, self.random_state = solver_options, errors, random_state

    _spec_ = "logistic"

    def _optimize(self, problem: Problem, l2: float) -> Fit:
        if not inputs.flag("firth", self.firth):
            return super()._optimize(problem, l2)
        if self.solver != "auto":
            raise InputError("firth=True needs solver='auto'.")
        return fit_firth(problem, l2)


class LikelihoodClassifier(_Solved):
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

    _advice_if_impossible = "The model's log-likelihood is NaN or −∞ there for all of them."

    def _declared(self) -> Model | None:
        return self.model if isinstance(self.model, Model) else names.MODELS.get(str(self.model))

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
        if not isinstance(self.model, str | Model):
            raise InputError(
                "model must be a name, lc.Model(log_likelihood, init) or lc.Model.linear(log_prob)."
            )
        if self.model in _HAVE_ESTIMATORS:
            raise InputError(
                f"For the model {self.model!r}, use lc.{_HAVE_ESTIMATORS[self.model]}."
            )
        with self._precision(self.model):
            return super().fit(X, y, sample_weight)

    def _predict(self, X: Any, output: Any) -> np.ndarray:
        with self._precision(self.model):
            return super()._predict(X, output)

    def _problem(self, *args: Any) -> Problem | None:
        self._spec_ = self.model
        problem = super()._problem(*args)
        if isinstance(self.model, Model):
            screen(self.model, self.n_features_in_, len(self.classes_))
        if problem and not problem.fit_intercept and not problem.model.is_linear:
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
