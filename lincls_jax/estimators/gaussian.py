"""The estimators with a full covariance: GDA, QDA and Fisher's discriminant."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from lincls_jax.aliases import Array
from lincls_jax.backend.devices import own_settings
from lincls_jax.data.arrays import require_finite
from lincls_jax.errors import InputError, option
from lincls_jax.estimators import validation
from lincls_jax.estimators.closed import ClosedFormClassifier
from lincls_jax.fitting.closed_form import chosen_shrinkage
from lincls_jax.fitting.problem import LARGEST_MATRIX, Problem, require_room
from lincls_jax.models import Model, fisher, gda, qda
from lincls_jax.models.model import Discriminant
from lincls_jax.rows.block import Rows, portable
from lincls_jax.rows.sources import place


class _Covariance(ClosedFormClassifier):
    _form: Any
    _spreads_nan = True

    def __init__(self, ddof: int = 0, shrinkage: float | str = 0.0, *, priors: Any = None) -> None:
        self.ddof, self.shrinkage, self.priors = ddof, shrinkage, priors

    def _options(self) -> dict[str, Any]:
        require_room("A covariance", len(self._features), LARGEST_MATRIX, "Use GaussianNB.")
        shrinkage = self.shrinkage
        if not isinstance(shrinkage, str):
            shrinkage = validation.number("shrinkage", shrinkage, 0, 1)
        elif shrinkage != "auto":
            raise InputError(option("shrinkage") + f" must be 'auto' or a number: {shrinkage!r}.")
        return {"ddof": validation.whole("ddof", self.ddof), "shrinkage": shrinkage}

    def _publish(self, problem: Problem) -> None:
        self.means_, given = self.params_.means, self.shrinkage
        self.shrinkage_ = chosen_shrinkage(self._statistics_) if given == "auto" else float(given)
        self._scores_ = self._form.discriminant.prepare(self.params_)

    def _predictor(self) -> tuple[Model, Any]:
        prepared = Discriminant(self._form.discriminant.scores)  # No prediction inverts a factor.
        return replace(self._form, discriminant=prepared), self._scores_


class _Gaussian(_Covariance):
    """GDA holds one covariance, and QDA a stack of them."""

    def _publish(self, problem: Problem) -> None:
        super()._publish(problem)
        self.covariance_ = self.params_.cholesky @ self.params_.cholesky.mT

    def _describe(self) -> tuple[dict[str, np.ndarray], float]:
        spread = np.atleast_2d(np.linalg.norm(self.params_.cholesky, axis=-1))
        rows = self._per_column("sd", np.broadcast_to(spread, self.means_.shape))
        p = len(self._features) - len(self.left_out_)
        n_parameters = len(self.means_) * p + len(spread) * p * (p + 1) / 2
        return self._per_column("mean", self.means_) | rows, n_parameters

    def _draw(self, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        X, factors = rng.standard_normal((len(y), len(self._features))), self.params_.cholesky
        for k, mean in enumerate(self.means_):
            X[y == k] = mean + X[y == k] @ (factors if factors.ndim == 2 else factors[k]).T
        return X


class _Shared(_Covariance):
    """With one covariance the scores are linear."""

    def _publish(self, problem: Problem) -> None:
        super()._publish(problem)
        origin, intercept, coef = self._scores_
        if len(coef) == 2:  # Two classes need only a difference.
            coef = np.diff(coef, axis=0)
        self._scores_, self.coef_ = (origin, intercept, coef), coef
        self.intercept_ = (np.diff(intercept) if len(coef) == 1 else intercept) - coef @ origin


class GDA(_Shared, _Gaussian):
    """Gaussian discriminant analysis with one shared covariance, also known as LDA.

    Args:
        ddof: 0 gives the maximum-likelihood covariance, and 1 divides by n − K, as R does.
        shrinkage: from 0 to 1, or "auto". It pulls the covariance towards the diagonal of the
            columns' overall variances, so it does not depend on units.
        priors: the class probabilities, in the order of `classes_` or as a dict.

    Attributes:
        means_, covariance_, coef_, intercept_, shrinkage_
    """

    _form = gda.model
    _title = "Gaussian discriminant analysis"


class QDA(_Gaussian):
    """Quadratic discriminant analysis: a Gaussian with its own covariance for each class.

    The arguments are those of `GDA`, with `ddof=1` dividing by nₖ − 1.

    Attributes:
        means_, covariance_ (one matrix for each class), shrinkage_
    """

    _form = qda.model
    _title = "Quadratic discriminant analysis"


class FisherLDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Shared):
    """Fisher's discriminant: the directions that best separate the classes' means.

    It predicts as `GDA` does, from all the directions, but assumes no distribution and so gives no
    probabilities. The other arguments are those of `GDA`.

    Args:
        n_components: how many directions `transform` keeps. The default is all.

    Attributes:
        scalings_: (features, components), with unit variance within classes.
        explained_variance_ratio_: each one's share of the variance between classes.
    """

    _form = fisher.model
    _title = "Fisher's discriminant"

    def __init__(
        self,
        n_components: int | None = None,
        ddof: int = 0,
        shrinkage: float | str = 0.0,
        *,
        priors: Any = None,
    ) -> None:
        super().__init__(ddof, shrinkage, priors=priors)
        self.n_components = n_components

    def _is_likelihood(self) -> bool:
        return False

    def _publish(self, problem: Problem) -> None:
        super()._publish(problem)
        params = self.params_
        most = min(len(self.classes_) - 1, max(len(self._features) - len(self.left_out_), 1))
        kept = most if self.n_components is None else self.n_components
        if validation.whole("n_components", kept, 1) > most:
            limit = f"these classes and columns give at most {most}"
            raise InputError(option("n_components") + f" is {kept}, but {limit}.")
        self.scalings_ = params.scalings[:, :kept]
        self.explained_variance_ratio_ = params.ratios[:kept] / (params.ratios.sum() or np.inf)

    @property
    def _n_features_out(self) -> int:
        return self.scalings_.shape[1]

    def transform(self, X: Any) -> np.ndarray:
        """The rows' coordinates along the directions, measured from the training mean."""
        self._require_fitted()
        with own_settings():
            matrix = self._read(X)[1]
            require_finite(matrix, self._features)
            return place(matrix).map(_project, self.params_._replace(scalings=self.scalings_))

    def _describe(self) -> tuple[dict[str, np.ndarray], float]:
        centroids = (self.means_ - self.params_.center) @ self.scalings_
        shares = enumerate(self.explained_variance_ratio_)
        along = {f"direction {i + 1} ({share:.1%})": centroids[:, i] for i, share in shares}
        return self._per_column("mean", self.means_) | along, np.nan


@portable(fuse=True)
def _project(block: Rows, params: fisher.Params) -> Array:
    return fisher.project(params, block.X)
