"""A table of numbers with a class for each row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Dataset:
    X: np.ndarray  # (rows, features), float64
    y: np.ndarray  # (rows,), indices into `classes`
    features: tuple[str, ...]
    classes: tuple[Any, ...]

    def take(self, index: Any) -> "Dataset":
        return replace(self, X=self.X[index], y=self.y[index])
