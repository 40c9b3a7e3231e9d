"""What the estimators that use a solver share: its options, and standard errors."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import jax

from lincls_jax.errors import InputError, unknown
from lincls_jax.estimators import coefficients, validation
from lincls_jax.estimators.base import Classifier
from lincls_jax.estimators.summary import Summary
from lincls_jax.fitting import names
from lincls_jax.fitting.auto import fit_auto, fit_limited
from lincls_jax.fitting.closed_form import fit_closed_form, gather
from lincls_jax.fitting.core import nothing_to_penalize
from lincls_jax.fitting.named import fit_named
from lincls_jax.fitting.uncertainty import DataChangedError
from lincls_jax.fitting.problem import Fit, Problem
from lincls_jax.models import Model
from lincls_jax.backend.devices import own_settings
from lincls_jax.backend.arrays import flat
from lincls_jax.solvers import Solver

_EAGER_WORK = 2e8  # Rows × parameters². Past this, standard errors wait until they are asked for.


class SolvedClassifier(Classifier):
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
        steps = None if self.max_iter is None else validation.whole("max_iter", self.max_iter, 1)
        tol = 1e-10 if self.tol is None else validation.number("tol", self.tol)
        if self.solver != "auto":
            return fit_named(problem, l2, self._named_solver(), steps or 1000, tol)
        if self.learning_rate is not None or self.solver_options:
            raise InputError(
                "solver='auto' takes no learning_rate or solver_options. Name a solver too."
            )
        if problem.model.closed_form:
            return fit_closed_form(problem, gather(problem))
        return fit_limited(problem, l2, steps) if steps else fit_auto(problem, l2)

    def _named_solver(self) -> Solver:
        options = dict(self.solver_options or {})
        if self.learning_rate is not None:
            options["learning_rate"] = validation.number("learning_rate", self.learning_rate)
        if isinstance(self.solver, str) and self.solver not in names.solver_names():
            raise unknown("solver", self.solver, ["auto", *names.solver_names()])
        if options.get("batch_size") is not None:
            validation.whole("batch_size", options["batch_size"], 1)
        if options.pop("shuffle", self.solver == "stochastic_ascent" or "batch_size" in options):
            options["key"] = jax.random.key(validation.seed(self.random_state))
        return names.make_solver(self.solver, **options)

    def _learn(self, problem: Problem) -> None:
        l2 = validation.number("l2", self.l2)
        if l2 and not problem.model.penalize:
            raise nothing_to_penalize()
        if self.errors not in ("hessian", "sandwich"):
            raise unknown("kind of errors", self.errors, ("hessian", "sandwich"))
        fit = self._optimize(problem, l2)
        self._adopt(problem, fit)
        self.n_iter_, self.trace_, self.unidentified_ = fit.steps, fit.trace, list(fit.unidentified)
        self._facts_ = {
            "n_rows": problem.total_weight,
            "l2": l2,
            "errors": self.errors,
            "firth": getattr(self, "firth", False),
        }
        if problem.model.is_linear:
            self.intercept_, self.coef_ = coefficients.by_class(problem.model, fit.params)
        # Few rows can wait, since the fit made its own copy. Any other copy is let go.
        copied, work = problem.rows.is_copy, problem.n_rows * len(flat(fit.params)) ** 2
        self._pending_ = problem, fit, copied
        free = fit.optimum is None or fit.optimum.hessian is not None
        # Later, only some of the processes might ask.
        if free or (work <= _EAGER_WORK and not copied) or problem.hosts.count > 1:
            self._find_errors()
        elif not copied:
            self._pending_ = replace(problem), fit, copied

    def _find_errors(self) -> None:
        if "_errors_" in vars(self):
            return
        if "_pending_" not in vars(self):
            raise DataChangedError(
                "This large fit was copied or saved before its standard errors were computed, and the "
                "copy holds no rows. Read stderr_ or call summary() before copying, or fit again."
            )
        with own_settings():
            self._errors_ = coefficients.errors(
                *self._pending_[:2], self._facts_["errors"] == "sandwich"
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
        if "_pending_" in vars(self) and self._pending_[2]:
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
        return options, state

    def summary(self, level: float = 0.95) -> Summary:
        """Coefficients with their standard errors, z, p and confidence intervals at this level."""
        self._require_fitted()
        self._find_errors()
        model, facts = self._model(), self._facts_
        with own_settings():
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
            "Firth's estimate. The log-likelihood is without the penalty.": facts["firth"],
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
