"""Files, built-in sets and feature maps, all in NumPy."""

from lincls_jax.data.builtin import exam_scores
from lincls_jax.data.dataset import Dataset
from lincls_jax.data.features import FeatureMap
from lincls_jax.data.synthetic import gaussian_classes, logistic_truth

__all__ = ["Dataset", "FeatureMap", "exam_scores", "gaussian_classes", "logistic_truth"]
