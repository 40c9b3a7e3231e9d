"""A sweep's folder: claimed by one config, filled chunk by chunk, and safe to kill at any moment.

`sweep.json` is written first and marked finished last. In between, each finished chunk is a file
in `parts/`. Every file appears whole or not at all.
"""

import copy
import hashlib
import json
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from lincls_jax.backend.devices import default_devices
from lincls_jax.data.atomic import replacing
from lincls_jax.errors import InputError, listing
from lincls_jax.fitting.names import MODEL_NAMES, SOLVERS
from lincls_jax.sweeps import custom
from lincls_jax.sweeps.chunks import Chunk, Shape, shape_of
from lincls_jax.sweeps.config import read_solver, resolve
from lincls_jax.sweeps.data import Sample, sample_of, sources_of
from lincls_jax.sweeps.execute import OnProgress, execute
from lincls_jax.sweeps.plan import Plan
from lincls_jax.sweeps.result import ByRun, Result
from lincls_jax.sweeps.run import Part, compute

FORMAT = 1  # Of the files.
REVISION = 2  # Of the results. Raise it whenever the same config comes to give other runs.
_OURS = ("runs.csv", "traces.npz", "params.npz", "parts", "figures", "report.html")
_REQUIRED = {"finished", "config", "data_hashes", "model_hashes", "layout", "environments"}
_DAMAGE = (OSError, ValueError, KeyError, EOFError, TypeError, BadZipFile)
_FORMULA = r"(?='*[=+\-@\t\r])"  # Text that a spreadsheet would run, if it began a cell.

Manifest = dict[str, Any]


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    @contextmanager
    def locked(self) -> Iterator["Folder"]:
        """The system drops the lock if the process dies."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held = FileLock(self.path / ".lock", timeout=0).acquire()
        except Timeout:
            raise InputError(f"Another command is writing to {self.path}.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from None
        with held:
            yield self

    def complete(self, plan: Plan, on_progress: OnProgress) -> Result:
        """Run what the folder still lacks of the plan."""
        manifest = self._claim(plan)
        if manifest["finished"]:
            result = replace(self.load(), find_sample=partial(sample_of, plan.config, plan.sources))
        else:
            result = self._finish(plan, manifest, on_progress)
        for leftover in [*self.path.glob(".draft-*"), *self.path.glob("figures/.draft-*")]:
            leftover.unlink()
        shutil.rmtree(self.path / "parts", ignore_errors=True)
        return result

    def load(self) -> Result:
        manifest = self._manifest()
        if not manifest["finished"]:
            raise InputError(f"The sweep in {self.path} is unfinished. Run it again to resume it.")
        try:
            return _load(self.path, manifest)
        except _DAMAGE as error:
            raise InputError(f"The sweep in {self.path} is damaged: {error}") from None

    def _claim(self, plan: Plan) -> Manifest:
        """The manifest of this plan's sweep, written now if the folder has none that can be used."""
        wanted = identity(plan)
        if (self.path / "sweep.json").exists():
            manifest = self._manifest()
            if other := _difference(manifest, wanted):
                raise InputError(f"{self.path} holds a sweep with {other}. Choose another folder.")
            if manifest.get("revision") == REVISION:
                return manifest
            origin = f"{self.path} is from another version of lincls_jax, whose results can differ."
            if manifest["finished"]:
                plan.notify(f"{origin} It is loaded as it is. To run again, choose another folder.")
                return manifest
            plan.notify(f"{origin} It was unfinished, so all its runs are computed again.")
            with suppress(FileNotFoundError):
                shutil.rmtree(self.path / "parts")
        elif taken := [name for name in _OURS if (self.path / name).exists()]:
            raise InputError(f"{self.path} already holds {listing(taken)}. Choose another folder.")
        fresh = {"layout": list(map(shape_of, plan.groups)), "environments": [_environment()]}
        versions = {"format": FORMAT, "revision": REVISION}
        return self._write({**versions, "finished": False, **wanted, **fresh})

    def _finish(self, plan: Plan, manifest: Manifest, on_progress: OnProgress) -> Result:
        if (here := _environment()) not in manifest["environments"]:
            manifest = self._write(manifest | {"environments": [*manifest["environments"], here]})
        (self.path / "parts").mkdir(exist_ok=True)
        # Rounding depends on a chunk's shape, and a chaotic run amplifies it.
        shapes = [Shape(*shape) for shape in manifest["layout"]]
        result = execute(plan, on_progress, shapes, self._part)
        self._write(manifest | {"finished": True} | _save(result, self.path))
        return result

    def _part(self, number: int, chunk: Chunk) -> Part:
        path = self.path / "parts" / f"{number:06}.npz"
        with suppress(*_DAMAGE):
            return _load_arrays(path)
        _save_arrays(path, part := compute(chunk))
        return part

    def _manifest(self) -> Manifest:
        path = self.path / "sweep.json"
        try:
            manifest = json.loads(path.read_bytes())
            newer, missing = manifest["format"] > FORMAT, _REQUIRED - set(manifest)
        except FileNotFoundError:
            raise InputError(f"{self.path} holds no sweep: it has no sweep.json.") from None
        except _DAMAGE as error:
            raise InputError(f"{path} is damaged, or is not a sweep's: {error}") from None
        if newer:
            raise InputError(
                f"{path} has format {manifest['format']}. Upgrade lincls_jax to read it."
            )
        if missing:
            raise InputError(f"{path} is damaged: it lacks {listing(sorted(missing))}.")
        return manifest

    def _write(self, manifest: Manifest) -> Manifest:
        with replacing(self.path / "sweep.json") as draft:
            draft.write_text(json.dumps(manifest, indent=1, allow_nan=False) + "\n")
        return manifest


# What makes two sweeps the same one.


def identity(plan: Plan) -> dict[str, Any]:
    """Everything that decides a sweep's results, as it reads back from JSON."""
    own = {group.model_name: group for group in plan.groups if group.model_name not in MODEL_NAMES}
    return {
        "config": plan.config.plain(),
        "data_hashes": [source.digest for source in plan.sources],
        "model_hashes": {
            name: custom.digest(group.model, group.n_features, group.n_classes)
            for name, group in own.items()
        },
    }


def short_name(plan: Plan) -> str:
    return hashlib.sha256(json.dumps(identity(plan)).encode()).hexdigest()[:8]


def _difference(stored: dict[str, Any], wanted: dict[str, Any]) -> str:
    """How two identities differ, in words. Empty if they do not."""
    old, new = copy.deepcopy(stored["config"]), wanted["config"]
    if "revision" not in stored:  # Then every optax optimiser's default rate was 0.001.
        for name, options in new["solvers"].items():
            was, default = old["solvers"].get(name, {}), read_solver(name, {}).get("learning_rate")
            rates = was.get("learning_rate"), options.get("learning_rate")
            if name not in SOLVERS and rates == ([1e-3], default):
                was["learning_rate"] = default
    # Compared as text, because the order of solvers and of their options is that of the runs.
    if changed := [key for key in new if json.dumps(old.get(key)) != json.dumps(new[key])]:
        return f"a different config ({', '.join(changed)})"
    if stored["data_hashes"] != wanted["data_hashes"]:
        return "different data"
    return "a different model" if stored["model_hashes"] != wanted["model_hashes"] else ""


def _environment() -> dict[str, str]:
    libraries = ("lincls_jax", "jax", "jaxlib", "numpy", "optax", "scikit-learn")
    device = default_devices()[0]
    return {
        "python": platform.python_version(),
        **{name: version(name) for name in libraries},
        "device": f"{device.platform} ({device.device_kind}, {platform.machine()})",
    }


# A finished sweep as files.


def _save(result: Result, folder: Path) -> dict[str, Any]:
    """Write the files, and return what the manifest must hold for `_load`."""
    columns = _save_table(folder / "runs.csv", result.runs)
    _save_arrays(folder / "traces.npz", {"steps": result.steps, "traces": result.traces})
    _save_arrays(folder / "params.npz", result.params.named | result.paths.named)
    return {
        "group_sizes": result.params.sizes,
        "columns": columns,
        "table_hash": _lines_digest(folder / "runs.csv"),
        "criteria": result.criteria,
        "limits": result.limits.astype(object).where(result.limits.notna(), None).to_dict("list"),
    }


def _load(folder: Path, manifest: dict[str, Any]) -> Result:
    # Rows that were sorted or deleted in a spreadsheet would no longer go with their traces.
    if _lines_digest(folder / "runs.csv") != manifest["table_hash"]:
        raise ValueError("runs.csv has been edited. Restore it, or sweep into another folder.")
    traces, named = _load_arrays(folder / "traces.npz"), _load_arrays(folder / "params.npz")
    limits = {k: [np.nan if x is None else x for x in v] for k, v in manifest["limits"].items()}
    return Result(
        runs=_load_table(folder / "runs.csv", manifest["columns"]),
        steps=traces["steps"],
        traces=traces["traces"],
        params=ByRun(named, "params", manifest["group_sizes"]),
        paths=ByRun(named, "paths", manifest["group_sizes"]),
        config=manifest["config"],
        criteria=manifest["criteria"],
        find_limits=partial(pd.DataFrame, limits),
        find_sample=partial(_sample, manifest),
    )


def _save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with replacing(path) as draft:
        np.savez(draft, **arrays)


def _load_arrays(path: Path) -> dict[str, np.ndarray]:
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


def _sample(manifest: dict[str, Any], run: Any) -> Sample:
    """The folder holds no rows, so they are made or read again, from the working directory."""
    config = resolve(manifest["config"])
    sources = sources_of(config.data, Path.cwd(), lambda notice: None)
    for source, digest in zip(sources, manifest["data_hashes"], strict=True):
        if source.label == run["data"] and source.digest != digest:
            raise InputError(f"{source.name} has changed since the sweep.")
    return sample_of(config, sources, run)
