"""A file as a data set."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from lincls_jax.data.dataset import Dataset
from lincls_jax.data.tables.options import ReadOptions
from lincls_jax.errors import InputError, listing, unknown


def load_dataset(
    path: str | Path,
    target: str,
    options: ReadOptions = ReadOptions(),  # noqa: B008
    *,
    categories: Literal["dummies", "codes"] = "dummies",
    notify: Callable[[str], None] | None = None,
) -> Dataset:
    """A CSV file as numbers, with a class for each row."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    frame = pd.read_csv(path, encoding=options.encoding, float_precision="round_trip")
    if target not in frame:
        raise unknown("column", target, frame.columns)
    if frame.isna().any(axis=None):
        raise InputError(f"{path}: {listing(frame.columns[frame.isna().any()])} has missing cells.")
    classes, y = np.unique(frame.pop(target), return_inverse=True)
    if categories == "codes":
        for name in frame.select_dtypes(exclude="number"):
            frame[name] = pd.Categorical(frame[name]).codes
    frame = pd.get_dummies(frame, drop_first=True)
    X = np.ascontiguousarray(frame.to_numpy(float))
    return Dataset(X, y, tuple(frame.columns), tuple(classes.tolist()))
