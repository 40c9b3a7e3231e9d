"""Columns of any type as category numbers."""

from collections.abc import Iterable
from datetime import date
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from lincls_jax.estimators import validation
from lincls_jax.rows.counts import Counts

frame = validation.mixed_table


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
    values = {_key(value): value for value in chain(*lists)}.values()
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
    place = {_key(category): i for i, category in enumerate(categories)}
    return [place.get(_key(value), -1) for value in values]


def _key(value: Any) -> Any:
    """One library holds a day as a date, and another as a timestamp."""
    return pd.Timestamp(value) if isinstance(value, date) else value


def draw(
    categories: np.ndarray, probabilities: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    drawn = np.full(len(y), None)
    for k in np.unique(y) if len(categories) else ():
        drawn[y == k] = rng.choice(categories, (y == k).sum(), p=probabilities[k])
    return drawn
