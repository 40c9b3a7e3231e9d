"""Files, built-in sets and feature maps, all in NumPy."""

from typing import TYPE_CHECKING, Any

from lincls_jax.data.builtin import exam_scores
from lincls_jax.data.dataset import Dataset
from lincls_jax.data.features import FeatureMap
from lincls_jax.data.synthetic import gaussian_classes, logistic_truth

if TYPE_CHECKING:
    from lincls_jax.data.on_disk import open_parquet

__all__ = [
    "Dataset",
    "FeatureMap",
    "exam_scores",
    "gaussian_classes",
    "logistic_truth",
    "open_parquet",
]


def __getattr__(name: str) -> Any:
    if name != "open_parquet":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from lincls_jax.data.on_disk import open_parquet  # The core has no use for pyarrow.

    return open_parquet
