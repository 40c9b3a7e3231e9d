"""X, y, weights and options as users pass them, checked and turned into NumPy."""

import math
from numbers import Integral, Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from lincls_jax.data.arrays import encode_labels, some
from lincls_jax.data.matrices import LazyMatrix, Matrix, canonical, is_sparse, lazily, with_progress
from lincls_jax.errors import InputError, listing
from lincls_jax.backend.devices import indexable
from lincls_jax.backend.devices import stays_on_device

_MOST_FRACTIONAL_LABELS = 10
_WATCHED_CELLS = 2**24


def unmasked(X: Any) -> Any:
    """With NaN for each masked cell."""
    return np.ma.filled(X.astype(float), np.nan) if isinstance(X, np.ma.MaskedArray) else X


def on_disk(X: Any) -> LazyMatrix | None:
    """A file's rows, to be read in blocks. Progress is shown if there are many."""
    mapped = isinstance(X, np.memmap) and X.ndim == 2 and X.dtype.kind in "fiub"
    if (mapped or isinstance(X, LazyMatrix)) and math.prod(X.shape) > _WATCHED_CELLS:
        return with_progress(lazily(X, _WATCHED_CELLS) if mapped else X)
    return X if isinstance(X, LazyMatrix) else None


def numeric_table(X: Any) -> Matrix:
    """A matrix of numbers, not copied or moved if it already is one."""
    if type(X) is np.ndarray and _is_matrix(X):
        return X
    if isinstance(X, jax.Array) and not X.is_fully_addressable:
        raise InputError("X is spread over processes. Each must pass only its own rows.")
    if isinstance(X, np.ndarray | jax.Array) and _is_short_float(X.dtype):
        X = (indexable(X) if stays_on_device(X) else X).astype(np.float32)
    if stays_on_device(X) and _is_matrix(X):
        return indexable(X)
    if is_sparse(X) and _is_matrix(X):
        X = X if type(X) is sparse.csr_array else sparse.csr_array(X)
        if X.dtype == bool:  # True, stored twice, is still 1.
            return canonical(X)
        return X.astype(float) if X.dtype.itemsize > 8 else X
    if lazy := on_disk(X):
        return lazy
    if isinstance(X, pd.DataFrame) and X.size:
        if all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in X.dtypes):
            return X.to_numpy()
        return np.array([numeric_column(X.iloc[:, j]) for j in range(X.shape[1])]).T
    table = check_array(
        unmasked(X), accept_sparse=True, dtype="numeric", ensure_all_finite=False, input_name="X"
    )
    if table.dtype.kind in "mM":
        return numeric_table(pd.DataFrame(table))
    return table.astype(float) if table.dtype == object else table


def _is_short_float(kind: Any) -> bool:
    """Such as bfloat16, which NumPy does not know."""
    return isinstance(kind, np.dtype) and kind.kind == "V" and jnp.issubdtype(kind, jnp.floating)


def _is_matrix(X: Any) -> bool:
    return X.ndim == 2 and min(X.shape) > 0 and X.dtype.kind in "fiub"


def in_order(X: Any, names: np.ndarray | None) -> Any:
    """X, with its columns in this order if they have these names."""
    if not isinstance(X, pd.DataFrame | LazyMatrix) or X.columns is None:
        return X
    columns: Any = X.columns if isinstance(X, pd.DataFrame) else pd.Index(X.columns)
    if columns.has_duplicates:
        repeated = columns[columns.duplicated()].unique().tolist()
        raise InputError(f"X has more than one column named {listing(repeated)}. Rename them.")
    if names is None or set(columns) != set(names) or list(columns) == list(names):
        return X
    if isinstance(X, pd.DataFrame):
        return X[names]
    order = columns.get_indexer(names)
    return LazyMatrix(X.shape, lambda: (block[:, order] for block in X.read()), tuple(names))


def header(X: Any, width: int) -> Any:
    """What scikit-learn needs in order to check the columns' names and number."""
    if isinstance(X, LazyMatrix) and X.columns is not None:
        return pd.DataFrame(columns=list(X.columns))
    return X if getattr(X, "columns", None) is not None else np.empty((1, width))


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
        if _is_short_float(kind):
            return float(jnp.finfo(kind).eps)
        return float(
            np.finfo(kind if isinstance(kind, np.dtype) and kind.kind == "f" else float).eps
        )

    if isinstance(X, pd.DataFrame | LazyMatrix) and X.dtypes is not None:
        return np.array([of(kind) for kind in X.dtypes])
    return of(getattr(X, "dtype", None))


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
