"""The estimators with a full covariance: GDA, QDA and Fisher's discriminant."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from lincls_jax.aliases import Array
from lincls_jax.backend.devices import own_settings
from lincls_jax.data.arrays import require_finite
from lincls_jax.errors import InputError
from lincls_jax.estimators import validation
from lincls_jax.estimators.closed import LINEAR, ClosedFormClassifier
from lincls_jax.fitting.closed_form import chosen_shrinkage
from lincls_jax.fitting.problem import LARGEST_MATRIX, Problem, require_room
from lincls_jax.models import Model, fisher, gda, qda
from lincls_jax.rows import Rows
from lincls_jax.rows.sources import place


class _Covariance(ClosedFormClassifier):
    _spreads_nan = True

    def __init__(self, ddof: int = 0, shrinkage: float | str = 0.0, *, priors: Any = None) -> None:
        self.ddof, self.shrinkage, self.priors = ddof, shrinkage, priors

    def _options(self) -> dict[str, Any]:
        require_room("A covariance", len(self._features), LARGEST_MATRIX, "Use GaussianNB.")
        automatic = isinstance(self.shrinkage, str) and self.shrinkage == "auto"
        shrinkage = (
            "auto"
            if automatic
            else validation.number("shrinkage, unless 'auto',", self.shrinkage, 0, 1)
        )
        return {"ddof": validation.whole("ddof", self.ddof), "shrinkage": shrinkage}

    def _publish(self, problem: Problem) -> None:
        self.means_ = self.params_.means
        automatic = isinstance(self.shrinkage, str)
        self.shrinkage_ = (
            chosen_shrinkage(self._statistics_) if automatic else float(self.shrinkage)
        )

    def _gaussian_rows(self, cholesky: np.ndarray) -> tuple[dict[str, np.ndarray], float]:
        spread = np.broadcast_to(np.linalg.norm(cholesky, axis=-1), self.means_.shape)
        p, n_covariances = (
            len(self._features) - len(self.left_out_),
            cholesky.size // cholesky.shape[-1] ** 2,
        )
        rows = self._per_column("mean", self.means_) | self._per_column("sd", spread)
        return rows, len(self.means_) * p + n_covariances * p * (p + 1) / 2


class _Shared(_Covariance):
    """With one covariance the scores are linear, and are worked out once."""

    def _publish_scores(self, origin: np.ndarray, intercept: np.ndarray, coef: np.ndarray) -> None:
        """From each class's score (x − origin)·coef + intercept. Two classes need only a difference."""
        if len(coef) == 2:
            coef = np.diff(coef, axis=0)
        self._scores_ = origin, intercept, coef
        self.coef_ = coef
        self.intercept_ = (np.diff(intercept) if len(coef) == 1 else intercept) - coef @ origin

    def _predictor(self) -> tuple[Model, Any]:
        return LINEAR, self._scores_


class GDA(_Shared):
    """Gaussian discriminant analysis with one shared covariance, also known as LDA.

    Args:
        ddof: 0 gives the maximum-likelihood covariance, and 1 divides by n − K, as R does.
        shrinkage: from 0 to 1, or "auto". It pulls the covariance towards the diagonal of the
            columns' overall variances, so it does not depend on units.
        priors: the class probabilities, in the order of `classes_` or as a dict.

    Attributes:
        means_, covariance_, coef_, intercept_, shrinkage_
    """

    _title = "Gaussian discriminant analysis"

    def _model(self) -> Model:
        return gda.model

    def _publish(self, problem: Problem) -> None:
        super()._publish(problem)
        self.covariance_ = self.params_.cholesky @ self.params_.cholesky.T
        origin = self.priors_ @ self.means_
        scores = jax.device_get(_posterior(self.params_, origin))
        self._publish_scores(origin, scores.intercept, scores.coef.T)

    def _describe(self) -> tuple[dict[str, np.ndarray], float]:
        return self._gaussian_rows(self.params_.cholesky)

    def _draw(self, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (
            self.means_[y]
            + rng.standard_normal((len(y), len(self._features))) @ self.params_.cholesky.T
        )


_posterior = jax.jit(gda.posterior)


class QDA(_Covariance):
    """Quadratic discriminant analysis: a Gaussian with its own covariance for each class.

    The arguments are those of `GDA`, with `ddof=1` dividing by nₖ − 1.

    Attributes:
        means_, covariance_ (one matrix for each class), shrinkage_
    """

    _title = "Quadratic discriminant analysis"

    def _model(self) -> Model:
        return qda.model

    def _publish(self, problem: Problem) -> None:
        super()._publish(problem)
        self.covariance_ = self.params_.cholesky @ self.params_.cholesky.mT
        self._scores_ = tuple(jax.device_get(_whitened(self.params_)))

    def _predictor(self) -> tuple[Model, Any]:
        return _QUADRATIC, qda.Whitened(*self._scores_)

    def _describe(self) -> tuple[dict[str, np.ndarray], float]:
        return self._gaussian_rows(self.params_.cholesky)

    def _draw(self, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        X = rng.standard_normal((len(y), len(self._features)))
        for k, (mean, cholesky) in enumerate(zip(self.means_, self.params_.cholesky, strict=True)):
            X[y == k] = mean + X[y == k] @ cholesky.T
        return X


_whitened = jax.jit(qda.whitened)
_QUADRATIC = replace(qda.model, discriminant=qda.scores)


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

    def _model(self) -> Model:
        return fisher.model

    def _is_likelihood(self) -> bool:
        return False

    def _publish(self, problem: Problem) -> None:
        super()._publish(problem)
        params = self.params_
        most = min(len(self.classes_) - 1, max(len(self._features) - len(self.left_out_), 1))
        kept = (
            most
            if self.n_components is None
            else validation.whole("n_components", self.n_components, 1)
        )
        if kept > most:
            raise InputError(
                f"n_components is {kept}, but these classes and columns give at most {most}."
            )
        self.scalings_ = params.scalings[:, :kept]
        self.explained_variance_ratio_ = params.ratios[:kept] / (params.ratios.sum() or np.inf)
        centroids = (params.means - params.center) @ params.scalings
        with np.errstate(divide="ignore"):
            intercept = np.log(params.priors) - (centroids**2).sum(1) / 2
        self._publish_scores(params.center, intercept, centroids @ params.scalings.T)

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
        shares = self.explained_variance_ratio_
        along = {
            f"direction {i + 1} ({shares[i]:.1%})": centroids[:, i] for i in range(len(shares))
        }
        return self._per_column("mean", self.means_) | along, np.nan


def _project(block: Rows, params: fisher.Params) -> Array:
    return fisher.project(params, block.X)
