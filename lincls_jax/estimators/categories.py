"""Columns of any type as category numbers."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from lincls_jax.estimators import inputs
from lincls_jax.rows.counts import Counts


def frame(X: Any) -> pd.DataFrame:
    """X as a DataFrame, each column keeping its own type."""
    if isinstance(X, pd.DataFrame) and X.size:
        return X
    # As objects, so that a list's numbers do not become strings beside its text.
    X = np.array(X, object) if isinstance(X, list | tuple) else inputs.unmasked(X)
    return pd.DataFrame(
        check_array(X, dtype=None, ensure_all_finite=False, input_name="X"), copy=False
    )


def _factorize(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    try:
        codes, found = pd.factorize(column)
    except TypeError as error:
        raise TypeError(
            f"Each argument must be a string or a number, in column {column.name!r}: {error}"
        ) from None
    return codes, found.tolist()


def grown(known: Iterable[Any], column: pd.Series) -> np.ndarray:
    return union(known, _factorize(column)[1])


def union(*lists: Iterable[Any]) -> np.ndarray:
    """Sorted, with text after numbers."""
    values = set(chain(*lists))
    try:
        return np.fromiter(
            sorted(values, key=lambda value: (isinstance(value, str), value)), object
        )
    except TypeError:
        return np.fromiter(sorted(values, key=repr), object)


def codes(categories: np.ndarray, column: pd.Series) -> np.ndarray:
    """Each cell's place among the categories, or −1 if it is missing or unseen."""
    local, found = _factorize(column)
    return np.array([*_places(categories, found), -1])[local]


def widened(counts: Counts, old: list[np.ndarray], new: list[np.ndarray]) -> Counts:
    """Earlier counts, with zeros for the categories that have appeared since."""
    starts = np.cumsum([0, *map(len, new)])
    places = [
        start + place
        for start, a, b in zip(starts, old, new, strict=False)
        for place in _places(b, a)
    ]
    events = np.zeros((len(counts.classes), starts[-1]))
    events[:, places] = counts.events
    return counts._replace(events=events)  # type: ignore[arg-type]


def _places(categories: np.ndarray, values: Any) -> list[int]:
    place = {category: i for i, category in enumerate(categories)}
    return [place.get(value, -1) for value in values]


def draw(
    categories: np.ndarray, probabilities: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    drawn = np.full(len(y), None)
    for k in np.unique(y) if len(categories) else ():
        drawn[y == k] = rng.choice(categories, (y == k).sum(), p=probabilities[k])
    return drawn
