"""X, y, weights and options as users pass them, checked and turned into NumPy."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from lincls_jax.backend.devices import indexable, stays_on_device
from lincls_jax.data import frames
from lincls_jax.data.arrays import encode_labels, some, unmasked
from lincls_jax.data.matrices import LazyMatrix, Matrix, canonical, is_sparse, lazily, with_progress
from lincls_jax.errors import InputError, listing, option
from lincls_jax.estimators.messages import warn

_MOST_FRACTIONAL_LABELS = 10
_WATCHED_CELLS = 2**24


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
    if isinstance(X, pd.DataFrame) and X.shape[1]:
        return frames.numeric_matrix(X)
    table = checked_array(X, "numeric")
    if table.dtype.kind in "mM":
        return frames.numeric_matrix(pd.DataFrame(table))
    return checked_array(table, float) if table.dtype == object else table


def checked_array(X: Any, dtype: Any) -> Any:
    """scikit-learn's check of shape and type. It allows no rows, as a process's share may have."""
    try:
        return check_array(
            unmasked(X), True, dtype=dtype, ensure_all_finite=False, ensure_min_samples=0
        )
    except ValueError as error:
        advice = " Text is read only from a data frame." * ("string" in str(error))
        raise InputError(f"{error}{advice}") from None


def _is_short_float(kind: Any) -> bool:
    """Such as bfloat16, which NumPy does not know."""
    return isinstance(kind, np.dtype) and kind.kind == "V" and jnp.issubdtype(kind, jnp.floating)


def _is_matrix(X: Any) -> bool:
    return X.ndim == 2 and X.shape[1] > 0 and X.dtype.kind in "fiub"


def count_rows(X: Any) -> int:
    if isinstance(X, list | tuple):
        return len(X)
    if not (shape := X.shape if hasattr(X, "shape") else np.asarray(X).shape):
        raise InputError(f"X must be a table of rows and columns, not {type(X).__name__}.")
    return shape[0]


def match_columns(X: Any, encoding: frames.Encoding | None, estimator: Any) -> Any:
    """X with its columns in the fitted order: by name if both have names, or else by position."""
    names, title = frames.column_names(X), type(estimator).__name__
    if names and encoding:
        for wanted in encoding.names, encoding.features:  # The second has its dummies already.
            if set(names) == set(wanted):
                return X if names == wanted else _reordered(X, names, wanted)
    if frames.is_unnamed(X):
        if hasattr(estimator, "feature_names_in_"):
            said = f"X does not have valid feature names, but {title} was fitted with feature names"
            warn(said, UserWarning)
    elif encoding and not (encoding.unnamed and has_text_names(X)):
        lacks = _without(encoding.names, names)
        faults = {"lacks": lacks, "also has": _without(names, encoding.names)}
        raise InputError(
            "The feature names should match those that were passed during fit, but X "
            f"{', and '.join(f'{verb} {listing(each)}' for verb, each in faults.items() if each)}. "
            "Pass the same columns, in any order."
        )
    elif has_text_names(X):
        warn(f"X has feature names, but {title} was fitted without feature names", UserWarning)
    if encoding and encoding.categories and not (is_sparse(X) or isinstance(X, LazyMatrix)):
        X = mixed_table(X)
        require_width(X.shape[1], len(encoding.names), estimator)
    return X


def has_text_names(X: Any) -> bool:
    """scikit-learn's condition for `feature_names_in_`."""
    return all(isinstance(name, str) for name in frames.own_names(X))


def _without(names: Any, others: Any) -> list[str]:
    return sorted(set(names) - set(others))


def _reordered(X: Any, names: tuple[str, ...], wanted: tuple[str, ...]) -> Any:
    order = pd.Index(names).get_indexer(wanted)
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, order]
    dtypes = X.dtypes and tuple(X.dtypes[j] for j in order)
    return LazyMatrix(X.shape, lambda: (block[:, order] for block in X.read()), wanted, dtypes)


def mixed_table(X: Any) -> pd.DataFrame:
    """X as a DataFrame, each column keeping its own type."""
    if isinstance(X, pd.DataFrame) and X.shape[1]:
        return X
    # As objects, so that a list's numbers do not become strings beside its text.
    X = np.array(X, object) if isinstance(X, list | tuple) else X
    return pd.DataFrame(checked_array(X, None), copy=False)


def require_width(width: int, expected: int, estimator: object) -> None:
    if width != expected:
        raise InputError(
            f"X has {width} features, but {type(estimator).__name__} is expecting {expected} "
            "features as input."
        )


def precision(X: Any, encoding: frames.Encoding | None) -> Any:
    """The machine epsilon of the type that each feature came in."""
    if not isinstance(X, pd.DataFrame | LazyMatrix) or X.dtypes is None:
        return _epsilon(getattr(X, "dtype", None))
    kinds = list(X.dtypes)
    of = {kind: _epsilon(kind) for kind in set(kinds)}
    found = np.array([of[kind] for kind in kinds])
    return encoding.per_feature(found) if encoding and encoding.needs_dummies(X) else found


def _epsilon(kind: Any) -> float:
    if not isinstance(kind, np.dtype):  # pandas wraps a type to make it nullable or sparse.
        kind = getattr(kind, "numpy_dtype", getattr(kind, "subtype", None))
    if _is_short_float(kind):
        return float(jnp.finfo(kind).eps)
    return float(np.finfo(kind if isinstance(kind, np.dtype) and kind.kind == "f" else float).eps)


def labels(y: Any, n_rows: int, estimator: object) -> tuple[np.ndarray, pd.CategoricalDtype | None]:
    """Each row's label, and the categories if y declares any."""
    if y is None:
        name = type(estimator).__name__
        raise InputError(f"{name} requires y to be passed, but the target y is None.")
    y = frames.as_pandas(y)
    kind = (
        y.dtypes.iloc[0]
        if isinstance(y, pd.DataFrame) and y.shape[1]
        else getattr(y, "dtype", None)
    )
    if isinstance(y, pd.Series) and isinstance(kind, pd.StringDtype):
        codes, found = pd.factorize(y, use_na_sentinel=False)  # One Python string for each class.
        y = np.asarray(found)[codes]
    y = np.asarray(y)
    y = y if y.ndim == 1 else column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise InputError(
            f"X and y have inconsistent lengths: X has {n_rows} rows, and y has {len(y)}."
        )
    return y, kind if isinstance(kind, pd.CategoricalDtype) else None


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
    return np.array([places[label] for label in found.tolist()], int)[codes]


def weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    try:
        weight = np.asarray(sample_weight, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold a number for each row: {error}") from None
    weight = np.full(n_rows, weight) if weight.ndim == 0 else weight
    if weight.shape != (n_rows,):
        raise InputError(
            f"sample_weight has shape {weight.shape}, and X has a length of {n_rows} rows."
        )
    if not (weight.min(initial=0) >= 0 and np.isfinite(weight.sum())):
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


def class_weights(given: Any, classes: list[Any], totals: np.ndarray) -> np.ndarray:
    """The factor for each class, as in scikit-learn. `totals` are their sums of sample_weight."""
    if isinstance(given, str) and given == "balanced":
        return totals.sum() / (len(classes) * totals)
    if not isinstance(given, Mapping | pd.Series):
        raise InputError(
            f"class_weight must be None, 'balanced' or a dict from class to weight, not {given!r}."
        )
    given = dict(given.items())
    # A spare key is harmless if every class has its own, as in a fold that lacks a rare class.
    if (spare := [key for key in given if key not in classes]) and set(classes) - set(given):
        raise InputError(
            f"class_weight names {listing(spare)}, but the classes are {listing(classes)}."
        )
    return np.array([number(f"class_weight[{k!r}]", given.get(k, 1)) for k in classes])


def number(name: str, value: Any, least: float = 0, most: float = math.inf) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not math.isfinite(value)
        or not least <= float(value) <= most
    ):
        bounds = f"from {least:g}" + (f" to {most:g}" if math.isfinite(most) else " up")
        raise InputError(option(name) + f" must be a finite number {bounds}, not {value!r}.")
    return float(value)


def whole(name: str, value: Any, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(option(name) + f" must be a whole number from {least} up, not {value!r}.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(option(name) + f" must be True or False, not {value!r}.")
    return bool(value)


def seed(random_state: Any) -> int:
    """A seed, from an integer, a NumPy generator, or None for a fresh one."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return whole("random_state", random_state)
