"""Files, built-in sets and feature maps, all in NumPy."""

from lincls_jax.data.builtin import exam_scores
from lincls_jax.data.dataset import Dataset
from lincls_jax.data.features import FeatureMap

__all__ = ["Dataset", "FeatureMap", "exam_scores"]
