"""The logistic regression estimator."""

from typing import Any

from lincls_jax.errors import InputError
from lincls_jax.estimators import validation
from lincls_jax.estimators.solved import SolvedClassifier
from lincls_jax.fitting.auto import fit_firth
from lincls_jax.fitting.problem import Fit, Problem


class LogisticRegression(SolvedClassifier):
    """Logistic regression; softmax regression with three or more classes.

    Maximises Σ wᵢ log p(yᵢ | xᵢ) − l2/2 ‖coef‖², in the columns' own units.

    Args:
        l2: scikit-learn's 1/C. The intercept is never penalised.
        firth: add Firth's penalty, which reduces bias and is finite under separation.
        solver: "auto" returns the optimum. A name such as "newton" or "adam", a `Solver` or an
            optax optimiser takes the textbook's steps on the columns as given.
        learning_rate, solver_options: for a named solver, as in a sweep's config.
        max_iter: the most steps. The default is 1000 for a named solver, and enough for "auto".
            Firth's fit always runs to the end.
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
    _takes_sparse = _spreads_nan = True

    def _optimize(self, problem: Problem, l2: float) -> Fit:
        if not validation.flag("firth", self.firth):
            return super()._optimize(problem, l2)
        if self.solver != "auto" or self.learning_rate or self.solver_options:
            raise InputError("firth=True needs solver='auto', which takes no options.")
        return fit_firth(problem, l2)
