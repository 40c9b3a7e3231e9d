"""A finished sweep as files: `runs.csv`, `traces.npz`, `params.npz` and entries of the manifest."""

import hashlib
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lincls_jax.data.atomic import replacing
from lincls_jax.errors import InputError
from lincls_jax.sweeps.config import resolve
from lincls_jax.sweeps.result import ByRun, Result
from lincls_jax.sweeps.samples import Sample, sample_of
from lincls_jax.sweeps.sources import sources_of

FILES = ("runs.csv", "traces.npz", "params.npz")
_FORMULA = r"(?='*[=+\-@\t\r])"  # Text that a spreadsheet would run, if it began a cell.


def save(result: Result, folder: Path) -> dict[str, Any]:
    """Write the files, and return what the manifest must hold for `load`."""
    columns = _save_table(folder / "runs.csv", result.runs)
    save_arrays(folder / "traces.npz", {"steps": result.steps, "traces": result.traces})
    named = {
        f"{kind}/{number}/{name}": array
        for kind, by_run in [("params", result.params), ("paths", result.paths)]
        for number, group in enumerate(by_run.groups)
        for name, array in group.items()
    }
    save_arrays(folder / "params.npz", named)
    return {
        "group_sizes": result.params.sizes,
        "columns": columns,
        "table_hash": _lines_digest(folder / "runs.csv"),
        "criteria": result.criteria,
        "limits": result.limits.astype(object).where(result.limits.notna(), None).to_dict("list"),
    }


def load(folder: Path, manifest: dict[str, Any]) -> Result:
    # Rows that were sorted or deleted in a spreadsheet would no longer go with their traces.
    if _lines_digest(folder / "runs.csv") != manifest["table_hash"]:
        raise ValueError("runs.csv has been edited. Restore it, or sweep into another folder.")
    traces, named = load_arrays(folder / "traces.npz"), load_arrays(folder / "params.npz")
    limits = {k: [np.nan if x is None else x for x in v] for k, v in manifest["limits"].items()}
    return Result(
        runs=_load_table(folder / "runs.csv", manifest["columns"]),
        steps=traces["steps"],
        traces=traces["traces"],
        params=_by_run(named, "params", manifest["group_sizes"]),
        paths=_by_run(named, "paths", manifest["group_sizes"]),
        config=manifest["config"],
        criteria=manifest["criteria"],
        find_limits=partial(pd.DataFrame, limits),
        find_sample=partial(_sample, manifest),
    )


def save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with replacing(path) as draft:
        np.savez(draft, **arrays)


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file, np.load(file) as archive:
        return dict(archive)


def _save_table(path: Path, runs: pd.DataFrame) -> dict[str, str]:
    """Return the kind of each column. A quote defuses text that looks like a formula."""
    kinds = {name: pd.api.types.infer_dtype(runs[name]) for name in runs}
    safe = {
        name: runs[name].map(partial(re.sub, f"^{_FORMULA}", "'"), na_action="ignore")
        for name in runs
        if kinds[name] == "string"
    }
    with replacing(path) as draft:
        runs.assign(**safe).to_csv(draft, index=False)
    return kinds


def _load_table(path: Path, kinds: dict[str, str]) -> pd.DataFrame:
    # Left to itself, pandas reads the name "NA" as missing, and may round a float's last digit.
    readers = {
        "string": lambda cell: re.sub(f"^'{_FORMULA}", "", cell) or np.nan,
        "floating": lambda cell: float(cell or "nan"),
    }
    converters = {name: readers[kind] for name, kind in kinds.items() if kind in readers}
    return pd.read_csv(
        path, converters=converters, keep_default_na=False, na_values=[""], low_memory=False
    )


def _lines_digest(path: Path) -> str:
    """Blind to line endings, which version control may change."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for line in file:
            digest.update(line.rstrip(b"\r\n") + b"\n")
    return digest.hexdigest()


def _by_run(named: dict[str, np.ndarray], kind: str, sizes: list[int]) -> ByRun:
    groups: list[dict[str, np.ndarray]] = [{} for _ in sizes]
    for key, array in named.items():
        prefix, number, name = key.split("/", 2)
        if prefix == kind:
            groups[int(number)][name] = array
    return ByRun(groups, sizes)


def _sample(manifest: dict[str, Any], run: Any) -> Sample:
    """The folder holds no rows, so they are made or read again, from the working directory."""
    config = resolve(manifest["config"])
    sources = sources_of(config.data, Path.cwd(), lambda notice: None)
    for source, digest in zip(sources, manifest["data_hashes"], strict=True):
        if source.label == run["data"] and source.digest != digest:
            raise InputError(f"{source.name} has changed since the sweep.")
    return sample_of(config, sources, run)
