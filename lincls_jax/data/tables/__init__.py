"""Users' tables."""

from lincls_jax.data.tables.options import ReadOptions
from lincls_jax.data.tables.training import load_dataset

__all__ = ["ReadOptions", "load_dataset"]
