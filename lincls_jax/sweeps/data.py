"""The rows that a run trains and is tested on: from a config's `data`, through its splits."""

import hashlib
import math
from collections.abc import Callable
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
from lincls_jax.sweeps.axes import within
from lincls_jax.sweeps.config import Config, reads_categories
from lincls_jax.sweeps.custom import find_file

MOST_CELLS = 10**9  # In one sample, after any polynomial features.
HIGHEST_DEGREE = 100
FEATURE_MAP = ("standardize", "degree")  # The axes that every source has.


@dataclass(eq=False)
class Source:
    """An entry of `data`: a built-in set, a file, arrays or a generator."""

    entry: dict[str, Any]
    label: str  # In the `data` column.
    folder: Path
    notify: Callable[[str], None]

    @property
    def name(self) -> str:
        return self.entry["source"]

    @property
    def generated(self) -> bool:
        return self.name in GENERATORS

    @property
    def axes(self) -> dict[str, list[Any]]:
        return _axes(self.entry)

    @cached_property
    def dataset(self) -> Dataset:
        if "X" in self.entry:
            return as_dataset(self.entry["X"], self.entry["y"])
        return BUILTIN[self.name]() if self.name in BUILTIN else self._read("dummies")

    @cached_property
    def coded(self) -> Dataset:
        """With each column's distinct values numbered from 0, for categorical naive Bayes."""
        if "X" in self.entry:
            data = as_dataset(self.entry["X"], self.entry["y"], "codes")
        else:
            data = self._read("codes") if "target" in self.entry else self.dataset
        codes = [np.unique(column, return_inverse=True)[1] for column in data.X.T]
        return replace(data, X=np.stack(codes, axis=1).astype(float))

    def draw(self, seed: Any, setting: dict[str, Any]) -> Dataset:
        own = {key: value for key, value in setting.items() if key not in FEATURE_MAP}
        return GENERATORS[self.name](seed, **own)

    @cached_property
    def digest(self) -> str:
        """A hash of the values, so a file that is saved again unchanged is the same data."""
        first = {key: axis[0] for key, axis in self.axes.items()}
        data = self.draw(0, first) if self.generated else self.dataset
        digest = hashlib.sha256(repr((data.X.shape, data.features, data.classes)).encode())
        # Generated values can differ in the last digit between machines.
        digest.update(np.ascontiguousarray(data.X, "<f4" if self.generated else "<f8").data)
        digest.update(np.ascontiguousarray(data.y, "<i8").data)
        return digest.hexdigest()

    def _read(self, categories: Any) -> Dataset:
        from lincls_jax.data.tables import ReadOptions, load_dataset

        with within("data.source: "):
            path, target = find_file(self.name, self.folder), self.entry["target"]
        if target is None:
            raise InputError(f"data.target: Name the column of {self.name} that holds the classes.")
        options = ReadOptions(**{key.name: self.entry[key.name] for key in fields(ReadOptions)})
        return load_dataset(path, target, options, categories=categories, notify=self.notify)


def sources_of(
    entries: list[dict[str, Any]], folder: Path, notify: Callable[[str], None]
) -> list[Source]:
    """An entry is numbered if no column would tell it from an earlier one, as with two targets."""
    sources, first = [], dict[str, Any]()
    for number, entry in enumerate(entries, 1):
        name, axes = entry["source"], _axes(entry)
        rest = number if "X" in entry else {k: v for k, v in entry.items() if k not in axes}
        label = name if first.setdefault(name, rest) == rest else f"{name} ({number})"
        sources.append(Source(entry, label, folder, notify))
    return sources


def _axes(entry: dict[str, Any]) -> dict[str, list[Any]]:
    return {k: v for k, v in entry.items() if isinstance(v, list) and k not in ("X", "y")}


class Sample(NamedTuple):
    train: Dataset
    test: Dataset | None

    @property
    def parts(self) -> dict[str, Dataset]:
        return {role: data for role, data in self._asdict().items() if data is not None}


@dataclass(frozen=True, eq=False)
class Samples:
    """One setting of the data, split in each way that the seeds and folds ask for."""

    config: Config
    source: Source
    setting: dict[str, Any]  # A value from each of the source's axes.
    train_size: int  # 0 takes all the training rows.
    coded: bool = False  # The columns number their categories.

    def __post_init__(self) -> None:
        setting, generated, degree = self.setting, self.source.generated, self.setting["degree"]
        if generated:
            rows, columns = setting["rows"] + self.source.entry["test_rows"], setting["features"]
        else:
            rows, columns = self.whole(0).X.shape
        if degree > HIGHEST_DEGREE or rows * (math.comb(columns + degree, degree) - 1) > MOST_CELLS:
            raise InputError(
                f"data: {rows:,} rows of {columns:,} columns at degree {degree} exceed the limit "
                f"of {MOST_CELLS:,} cells and degree {HIGHEST_DEGREE}."
            )

    @property
    def is_split(self) -> bool:
        return bool(self.config.folds or self.config.holdout or self.train_size)

    @property
    def by_seed(self) -> bool:
        return self.source.generated or self.is_split

    @cached_property
    def keys(self) -> list[tuple[int, int]]:
        """The seed and fold of each sample."""
        seeds = self.config.seeds if self.by_seed else self.config.seeds[:1]
        return list(product(seeds, range(self.config.folds or 1)))

    @property
    def labels(self) -> dict[str, Any]:
        size = {"train_size": self.train_size} if self.train_size else {}
        return {"data": self.source.label, **self.setting, **size}

    def __getitem__(self, index: int) -> Sample:
        return _sample(self, *self.keys[index])

    def whole(self, seed: int) -> Dataset:
        if self.source.generated:
            return self.source.draw(seed, self.setting)
        return self.source.coded if self.coded else self.source.dataset

    def make(self, seed: int, fold: int) -> Sample:
        """Whatever is fitted here sees the training rows alone, so that nothing leaks."""
        data = self.whole(seed)
        train, test = self._split(data, seed, fold) if self.is_split else (data, None)
        if rows := self.source.entry.get("test_rows"):
            test = self.source.draw([seed, 1], self.setting | {"rows": rows})
        if self.coded:
            return Sample(train, test and _without_unseen(test, train))
        features = FeatureMap.fit(train.X, *(self.setting[key] for key in FEATURE_MAP))
        return Sample(_mapped(train, features), test and _mapped(test, features))

    def _split(self, data: Dataset, seed: int, fold: int) -> Sample:
        train, test = _held_out(data, self.config, seed, fold)
        if self.train_size:
            train, rest = np.split(_nested(data, train, self.train_size, seed), [self.train_size])
            test = test if len(test) else rest
        return Sample(data.take(np.sort(train)), data.take(np.sort(test)) if len(test) else None)


_sample = lru_cache(maxsize=4)(Samples.make)
forget_samples = _sample.cache_clear


def sample_of(config: Config, sources: list[Source], run: Any) -> Sample:
    """The sample behind one row of a result's `runs`."""
    source = next(source for source in sources if source.label == run["data"])
    setting = {key: type(axis[0])(run[key]) for key, axis in source.axes.items()}
    size = int(run["train_size"]) if config.train_size else 0
    samples = Samples(config, source, setting, size, reads_categories(run["model"]))
    return samples.make(int(run["seed"]), int(run.get("fold", 0)))


def _held_out(data: Dataset, config: Config, seed: int, fold: int) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers, from scikit-learn's stratified splits with the seed as their `random_state`."""
    rows, counts = np.arange(len(data.y)), np.bincount(data.y, minlength=len(data.classes))
    if not (config.folds or config.holdout):
        return rows, rows[:0]
    from sklearn.model_selection import StratifiedKFold, train_test_split

    if counts.min() < (config.folds or 2):
        raise InputError(
            f"Class {data.classes[counts.argmin()]!r} has too few rows ({counts.min()}) to split "
            f"into {config.folds or 2} parts."
        )
    if config.folds:
        splitter = StratifiedKFold(config.folds, shuffle=True, random_state=seed)
        return list(splitter.split(rows, data.y))[fold]
    n_test = math.ceil(len(rows) * (config.holdout or 0))
    if min(n_test, len(rows) - n_test) < len(counts):
        raise InputError(
            f"holdout: {config.holdout} of {len(rows)} rows leaves fewer rows on one side than "
            f"there are classes ({len(counts)})."
        )
    return train_test_split(rows, test_size=n_test, stratify=data.y, random_state=seed)


def _nested(data: Dataset, rows: np.ndarray, size: int, seed: int) -> np.ndarray:
    """The rows in a random order whose every beginning is stratified and has all the classes."""
    if not len(data.classes) <= size <= len(rows):
        raise InputError(
            f"train_size: It must lie between the {len(data.classes)} classes and the "
            f"{len(rows):,} training rows, not {size:,}."
        )
    rows = np.random.default_rng([seed, 3]).permutation(rows)
    y, place = data.y[rows], np.empty(len(rows))
    for k, count in enumerate(np.bincount(y)):
        place[y == k] = np.linspace(0, 1, count, endpoint=False)
    return rows[np.argsort(place, kind="stable")]


def _mapped(data: Dataset, features: FeatureMap) -> Dataset:
    """The true coefficients follow a change of scale, and are dropped with polynomial features."""
    coef = data.coef * features.scale if data.coef is not None and features.degree == 1 else None
    return replace(data, X=features(data.X), features=features.names(data.features), coef=coef)


def _without_unseen(test: Dataset, train: Dataset) -> Dataset:
    """Naive Bayes skips a category of −1."""
    seen = [np.isin(ours, known) for ours, known in zip(test.X.T, train.X.T, strict=True)]
    return replace(test, X=np.where(np.transpose(seen), test.X, -1))
