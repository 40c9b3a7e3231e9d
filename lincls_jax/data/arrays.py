"""Users' arrays and DataFrames as checked NumPy, with faults named by row and column."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lincls_jax.data.dataset import Dataset
from lincls_jax.errors import InputError, listing


def column_names(X: Any, count: int) -> tuple[str, ...]:
    """A DataFrame's own names; otherwise x0, x1 and so on."""
    names = getattr(X, "columns", None)
    return tuple(f"x{j}" for j in range(count)) if names is None else tuple(map(str, names))


def require_finite(
    X: np.ndarray, features: Sequence[str], rows: np.ndarray | None = None, allow_nan: bool = False
) -> None:
    """`rows` gives the user's number of each row, if some were deleted."""
    if X.dtype.kind != "f":
        return
    with np.errstate(all="ignore"):
        # One fast pass. A matrix product would leave BLAS's threads spinning on our cores.
        if np.isfinite(np.einsum("ij->", X)):
            return
    for what, test in [("NaN", np.isnan), ("infinity", np.isinf)][allow_nan:]:
        way_out = "use NaiveBayes, which takes missing cells" if what == "NaN" else "clip them"
        refuse_cells(
            test(X), f"X contains {what}", f"Drop those rows, or {way_out}.", features, rows
        )


def refuse_cells(
    bad: np.ndarray, what: str, way_out: str, features: Sequence[str], rows: np.ndarray | None
) -> None:
    if bad.any():
        columns = some("column", [features[j] for j in np.flatnonzero(bad.any(0)).tolist()])
        numbers = np.flatnonzero(bad.any(1)) if rows is None else rows[bad.any(1)]
        raise InputError(
            f"{what} in {columns}, at {some('row', numbers.tolist())} (from 0). {way_out}"
        )


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct labels, and each row's index among them."""
    if y.dtype.kind in "iubf" and len(y) and y.min() >= 0 and y.max() < 2**16 and _whole(y):
        codes = y.astype(int, copy=False)
        present = np.bincount(codes) > 0
        codes = codes if present.all() else (np.cumsum(present) - 1)[codes]
        return np.flatnonzero(present).astype(y.dtype), codes
    import pandas as pd

    codes, found = pd.factorize(y)  # By hashing: sorting a million strings takes a second.
    if (codes < 0).any():
        raise InputError(
            f"y contains NaN or None at {some('row', np.flatnonzero(codes < 0).tolist())}."
        )
    try:
        order = np.argsort(found)
    except TypeError:
        kinds = sorted({type(label).__name__ for label in found})
        raise InputError(f"y mixes labels of the types {listing(kinds)}. Use one type.") from None
    return np.asarray(found)[order].astype(y.dtype), np.argsort(order)[codes]


def _whole(y: np.ndarray) -> bool:
    return y.dtype.kind != "f" or bool((y == y.round()).all())


def require_two_classes(classes: Sequence[Any]) -> None:
    if len(classes) < 2:
        raise InputError(
            f"The data has only one class, {listing(classes)}. A classifier needs two or more."
        )


def as_dataset(X: Any, y: Any) -> Dataset:
    try:
        values, labels = np.asarray(X, float), np.asarray(y)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be a dense table of numbers: {error}") from None
    if values.ndim != 2 or labels.shape != values.shape[:1] or not values.size:
        raise InputError(
            f"X must be rows × columns and y one label per row, not {values.shape} and {labels.shape}."
        )
    features = column_names(X, values.shape[1])
    require_finite(values, features)
    classes, codes = encode_labels(labels)
    require_two_classes(classes.tolist())
    return Dataset(values, codes, features, tuple(classes.tolist()))


def some(noun: str, items: Sequence[Any]) -> str:
    return f"{noun}{'s' * (len(items) > 1)} {listing(items, 5)}"
