"""The entries of a config's `data`: built-in sets, files, arrays and generators."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lincls_jax.data import Dataset
from lincls_jax.data.arrays import as_dataset
from lincls_jax.data.builtin import BUILTIN
from lincls_jax.data.synthetic import GENERATORS
from lincls_jax.errors import InputError

FEATURE_MAP = ("standardize", "degree")  # The axes that every source has.


@dataclass(eq=False)
class Source:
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

        path, target = self.folder / Path(self.name).expanduser(), self.entry["target"]
        if not path.exists():
            raise InputError(f"data.source: There is no file {path}.")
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
