"""The rows that a run trains and is tested on."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lincls_jax.data import Dataset, FeatureMap
from lincls_jax.data.arrays import as_dataset
from lincls_jax.data.builtin import BUILTIN
from lincls_jax.data.synthetic import GENERATORS
from lincls_jax.errors import InputError
from lincls_jax.sweeps.config import Config

MOST_CELLS = 10**9  # In one training set, after any polynomial features.


def combinations(axes: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


@dataclass(eq=False)
class Source:
    """One entry of a config's `data`."""

    entry: dict[str, Any]
    folder: Path
    notify: Callable[[str], None]

    @property
    def name(self) -> str:
        return self.entry["source"]

    @property
    def axes(self) -> dict[str, list[Any]]:
        return {k: v for k, v in self.entry.items() if isinstance(v, list) and k not in ("X", "y")}

    @cached_property
    def dataset(self) -> Dataset:
        if "X" in self.entry:
            return as_dataset(self.entry["X"], self.entry["y"])
        return BUILTIN[self.name]() if self.name in BUILTIN else self._read("dummies")

    @cached_property
    def coded(self) -> Dataset:
        """With each column's distinct values numbered from 0, for categorical naive Bayes."""
        data = self._read("codes") if "target" in self.entry else self.dataset
        codes = [np.unique(column, return_inverse=True)[1] for column in data.X.T]
        return replace(data, X=np.stack(codes, axis=1).astype(float))

    def digest(self) -> str:
        """A hash of the values, so a file that is saved again unchanged is the same data."""
        if self.name in GENERATORS:
            data = GENERATORS[self.name](**{k: v[0] for k, v in self.axes.items() if k not in _MAP})
        else:
            data = self.dataset
        digest = hashlib.sha256(repr((data.X.shape, data.features, data.classes)).encode())
        # Generated values can differ in the last digit between machines.
        digest.update(
            np.ascontiguousarray(data.X, "<f4" if self.name in GENERATORS else "<f8").data
        )
        digest.update(np.ascontiguousarray(data.y, "<i8").data)
        return digest.hexdigest()

    def _read(self, categories: Any) -> Dataset:
        from lincls_jax.data.tables import ReadOptions, load_dataset

        path = self.folder / Path(self.name).expanduser()
        if not path.exists():
            raise InputError(f"data.source: There is no file {path}.")
        if self.entry["target"] is None:
            raise InputError(f"data.target: Name the column of {self.name} that holds the classes.")
        options = ReadOptions(
            **{option.name: self.entry[option.name] for option in fields(ReadOptions)}
        )
        return load_dataset(
            path, self.entry["target"], options, categories=categories, notify=self.notify
        )


_MAP = ("standardize", "degree")


class Sample(NamedTuple):
    train: Dataset
    test: Dataset | None


class Samples:
    """One setting of the data, split in each way that the seeds and folds ask for."""

    def __init__(
        self, source: Source, setting: dict[str, Any], size: int | None, coded: bool, config: Config
    ) -> None:
        self.source, self.setting, self.size, self.config = source, setting, size, config
        self.coded = coded
        self.generated = source.name in GENERATORS
        self.by_seed = bool(self.generated or config.folds or config.holdout or size)
        seeds = config.seeds if self.by_seed else config.seeds[:1]
        self.keys = list(product(seeds, range(config.folds or 1)))
        self.labels = {"data": source.name, **setting, **({"train_size": size} if size else {})}
        if coded and (self.generated or setting["standardize"] or setting["degree"] > 1):
            raise InputError(
                "model: categorical_nb needs categories, not scaled or generated numbers."
            )
        if self.generated:
            _require_room(
                max(setting["rows"], source.entry["test_rows"], setting["features"]),
                setting["features"],
                1,
            )

    def __getitem__(self, index: int) -> Sample:
        return _sample(self, *self.keys[index])

    def whole(self, seed: int) -> Dataset:
        if self.generated:
            return self.draw(seed)
        return self.source.coded if self.coded else self.source.dataset

    def draw(self, seed: Any, **changes: Any) -> Dataset:
        settings = {k: v for k, v in self.setting.items() if k not in _MAP}
        return GENERATORS[self.source.name](seed, **settings | changes)


@lru_cache(maxsize=4)
def _sample(samples: Samples, seed: int, fold: int) -> Sample:
    train, test = _split(samples.whole(seed), samples.config, samples.size, seed, fold)
    if samples.generated and samples.source.entry["test_rows"]:
        test = samples.draw([seed, 1], rows=samples.source.entry["test_rows"])
    _require_room(*train.X.shape, samples.setting["degree"])
    # Fitted on the training rows alone, so that nothing leaks from the test rows.
    features = FeatureMap.fit(train.X, *(samples.setting[key] for key in _MAP))

    def mapped(data: Dataset) -> Dataset:
        return replace(data, X=features(data.X), features=features.names(data.features))

    return Sample(mapped(train), test and mapped(test))


forget_samples = _sample.cache_clear


def _split(data: Dataset, config: Config, size: int | None, seed: int, fold: int) -> Sample:
    """scikit-learn's stratified splits, with the seed as their `random_state`."""
    if not (config.folds or config.holdout or size):
        return Sample(data, None)
    from sklearn.model_selection import StratifiedKFold, train_test_split

    train, test, counts = np.arange(len(data.y)), None, np.bincount(data.y)
    if counts.min() < (config.folds or 2):
        raise InputError(
            f"Class {data.classes[counts.argmin()]!r} has too few rows ({counts.min()}) to split "
            f"into {config.folds or 2} parts."
        )
    try:
        if config.folds:
            splitter = StratifiedKFold(config.folds, shuffle=True, random_state=seed)
            train, test = list(splitter.split(train, data.y))[fold]
        elif config.holdout:
            train, test = train_test_split(
                train, test_size=config.holdout, stratify=data.y, random_state=seed
            )
        if size and size != len(train):
            train, rest = train_test_split(
                train, train_size=size, stratify=data.y[train], random_state=seed
            )
            test = rest if test is None else test
    except ValueError as error:
        raise InputError(
            f"Cannot split {len(train)} rows as holdout and train_size ask: {error}"
        ) from None
    return Sample(data.take(np.sort(train)), None if test is None else data.take(np.sort(test)))


def _require_room(rows: int, features: int, degree: int) -> None:
    columns = math.comb(features + min(degree, 1000), features) - 1
    if degree > 100 or rows * columns > MOST_CELLS:
        raise InputError(
            f"data: {rows:,} rows of {features:,} columns at degree {degree} exceed the limit of "
            f"{MOST_CELLS:,} cells and degree 100."
        )
