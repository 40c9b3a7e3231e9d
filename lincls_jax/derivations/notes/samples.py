"""The rows and parameters at which the notes are tested."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lincls_jax.data import FeatureMap, exam_scores


@dataclass(frozen=True, eq=False)
class Sample:
    """The parameters are off the optimum, where some wrong gradients vanish as the true ones do."""

    x: np.ndarray  # (rows, 2)
    y: np.ndarray  # 0 or 1
    theta: np.ndarray  # intercept first
    gda: dict[str, Any]  # phi, mu1 (for y = 1), mu2 and Sigma

    @cached_property
    def X(self) -> np.ndarray:
        """The features after a column of ones."""
        return np.column_stack([np.ones(len(self.x)), self.x])

    @property
    def z(self) -> np.ndarray:
        return self.X @ self.theta

    @cached_property
    def standardized(self) -> "Sample":
        return replace(self, x=FeatureMap.fit(self.x, standardize=True)(self.x))

    def at(self, theta: Any) -> "Sample":
        return replace(self, theta=np.asarray(theta, float))


def exam_sample() -> Sample:
    data = exam_scores()
    covariance = np.cov(data.X.T, ddof=0)
    gda = {"phi": 0.3, "mu1": np.full(2, 70.0), "mu2": np.full(2, 50.0), "Sigma": covariance}
    return Sample(data.X, data.y, np.array([-24, 0.2, 0.2]), gda)


def random_sample(like: Sample, seed: int) -> Sample:
    """Correlated features and unbalanced classes. The same shapes share compiled code."""
    rng = np.random.default_rng(seed)
    rows, features = like.x.shape
    y = rng.permutation(np.arange(rows) < 0.35 * rows).astype(int)
    mixing, root = np.eye(features) + rng.uniform(-0.4, 0.4, size=(2, features, features))
    x = rng.normal(size=(rows, features)) @ mixing + np.outer(y, rng.uniform(0.5, 1, features))
    mu1, mu2 = rng.normal(size=(2, features))
    gda = {"phi": rng.uniform(0.15, 0.3), "mu1": mu1, "mu2": mu2, "Sigma": root @ root.T}
    return Sample(x, y, rng.normal(size=features + 1), gda)
