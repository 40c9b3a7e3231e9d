"""X, y, weights and options as users pass them, checked and turned into NumPy."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from lincls_jax.data.arrays import encode_labels, some
from lincls_jax.errors import InputError, listing

_MOST_FRACTIONAL_LABELS = 10


def dense(X: Any) -> Any:
    """Refuse a sparse matrix, and make a masked cell NaN."""
    if sparse.issparse(X):
        raise InputError("Sparse input is not supported. Pass X.toarray(), if that fits in memory.")
    return np.ma.filled(X.astype(float), np.nan) if isinstance(X, np.ma.MaskedArray) else X


def numeric_table(X: Any) -> np.ndarray:
    """A matrix of numbers, not copied if it already is one."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return X
    if isinstance(X, pd.DataFrame) and X.size:
        if all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in X.dtypes):
            return X.to_numpy()
        return np.array([numeric_column(X.iloc[:, j]) for j in range(X.shape[1])]).T
    table = check_array(dense(X), dtype="numeric", ensure_all_finite=False, input_name="X")
    if table.dtype.kind in "mM":
        return numeric_table(pd.DataFrame(table))
    return table.astype(float) if table.dtype == object else table


def numeric_column(column: pd.Series) -> np.ndarray:
    """Floats, with NaN for a missing cell. Times are seconds, since 1970 for a date."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    elif column.dtype == object and pd.api.types.infer_dtype(column) in ("date", "datetime"):
        column = pd.to_datetime(column, utc=True)
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz and "UTC").as_unit(column.dt.unit)
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(seconds=1)
    if column.dtype.kind == "c":
        raise InputError(f"Complex data not supported, as in column {column.name!r}.")
    try:
        return column.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Column {column.name!r} is not numeric ({error}). Encode it, as pandas.get_dummies "
            "does, or use NaiveBayes, which takes categories."
        ) from None


def precision(X: Any) -> Any:
    """The machine epsilon of the type that each column came in."""

    def of(kind: Any) -> float:
        kind = getattr(kind, "numpy_dtype", kind)
        return float(
            np.finfo(kind if isinstance(kind, np.dtype) and kind.kind == "f" else float).eps
        )

    return (
        np.array([of(kind) for kind in X.dtypes])
        if isinstance(X, pd.DataFrame)
        else of(getattr(X, "dtype", None))
    )


def labels(y: Any, n_rows: int, estimator: object) -> np.ndarray:
    if y is None:
        name = type(estimator).__name__
        raise InputError(f"{name} requires y to be passed, but the target y is None.")
    if isinstance(y, pd.Series) and isinstance(y.dtype, pd.StringDtype):
        codes, found = pd.factorize(y, use_na_sentinel=False)  # One Python string for each class.
        y = np.asarray(found)[codes]
    y = np.asarray(y)
    y = y if y.ndim == 1 else column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise InputError(
            f"X and y have inconsistent lengths: X has {n_rows} rows, and y has {len(y)}."
        )
    return y


def classes_and_codes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    classes, codes = encode_labels(y)
    if classes.dtype.kind == "c":
        raise InputError("Complex data not supported in y.")
    if classes.dtype.kind == "f":
        if np.isinf(classes).any():
            raise InputError("y contains infinity.")
        if (classes % 1).any() and len(classes) > min(_MOST_FRACTIONAL_LABELS, len(y) / 2):
            raise InputError(
                f"Unknown label type: continuous. y has {len(classes)} distinct fractional values, "
                "which look like measurements. If they are classes, pass them as strings."
            )
    return classes, codes


def codes_among(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's index in `classes`, which were fixed earlier."""
    found, codes = classes_and_codes(y)
    places = {label: k for k, label in enumerate(classes.tolist())}
    if new := [label for label in found.tolist() if label not in places]:
        raise InputError(
            f"y holds {listing(new)}, but the classes are {listing(classes.tolist())}."
        )
    return np.array([places[label] for label in found.tolist()])[codes]


def weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weight = np.asarray(sample_weight, float)
    weight = np.full(n_rows, weight) if weight.ndim == 0 else weight
    if weight.shape != (n_rows,):
        raise InputError(
            f"sample_weight has shape {weight.shape}, and X has a length of {n_rows} rows."
        )
    if not (weight.min() >= 0 and np.isfinite(weight.sum())):
        for what, bad in [
            ("NaN", np.isnan(weight)),
            ("infinity", np.isinf(weight)),
            ("negative values", weight < 0),
        ]:
            if bad.any():
                rows = some("row", np.flatnonzero(bad).tolist())
                raise InputError(
                    f"sample_weight contains {what} at {rows}. Weights are frequencies."
                )
        raise InputError("The sum of sample_weight is infinite. Scale the weights down.")
    return weight


def number(name: str, value: Any, least: float = 0, most: float = math.inf) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not math.isfinite(value)
        or not least <= float(value) <= most
    ):
        bounds = f"from {least:g}" + (f" to {most:g}" if math.isfinite(most) else " up")
        raise InputError(f"{name} must be a finite number {bounds}, not {value!r}.")
    return float(value)


def whole(name: str, value: Any, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def seed(random_state: Any) -> int:
    """A seed, from an integer, a NumPy generator, or None for a fresh one."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return whole("random_state", random_state)
