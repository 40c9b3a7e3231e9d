"""A sweep's folder: claimed by one config, filled chunk by chunk, and safe to kill at any moment.

`sweep.json` is written first and marked finished last. In between, each finished chunk is a file
in `parts/`. Every file appears whole or not at all.
"""

import hashlib
import json
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import jax
import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from lincls_jax.data.atomic import replacing
from lincls_jax.errors import InputError, listing
from lincls_jax.fitting.names import MODEL_NAMES
from lincls_jax.sweeps import custom
from lincls_jax.sweeps.engine import Part
from lincls_jax.sweeps.execute import OnProgress, described, execute
from lincls_jax.sweeps.plan import Plan
from lincls_jax.sweeps.result import ByRun, Result

FORMAT = 1
_OURS = ("runs.csv", "traces.npz", "params.npz", "parts", "figures", "report.html")
_DAMAGE = (OSError, ValueError, KeyError, EOFError, TypeError, BadZipFile)
_FORMULA = r"^(?='*[=+\-@\t\r])"  # Text that a spreadsheet would run.


def identity(plan: Plan) -> dict[str, Any]:
    """Everything that decides a sweep's results."""
    models = {
        group.labels["model"]: group
        for group in plan.groups
        if group.labels["model"] not in MODEL_NAMES
    }
    return {
        "config": described(plan),
        "data_hashes": [source.digest() for source in plan.sources],
        "model_hashes": {
            name: custom.digest(group.model, group.n_features, len(group.samples[0].train.classes))
            for name, group in models.items()
        },
    }


def short_name(plan: Plan) -> str:
    return hashlib.sha256(json.dumps(identity(plan)).encode()).hexdigest()[:8]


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
            result = self.load()
        else:
            # Rounding depends on a chunk's shape, and a chaotic run amplifies it.
            result = execute(plan.with_layout(manifest["layout"]), on_progress, self)
            self._save(result, manifest)
        for leftover in [*self.path.glob(".draft-*"), *self.path.glob("figures/.draft-*")]:
            leftover.unlink()
        shutil.rmtree(self.path / "parts", ignore_errors=True)
        return result

    def load_part(self, number: int) -> Part | None:
        try:
            return _arrays(self._part(number))
        except _DAMAGE:
            return None

    def save_part(self, number: int, part: Part) -> None:
        self._part(number).parent.mkdir(exist_ok=True)
        _save_arrays(self._part(number), part)

    def load(self) -> Result:
        manifest = self._manifest()
        if not manifest["finished"]:
            raise InputError(f"The sweep in {self.path} is unfinished. Run it again to resume it.")
        try:
            types = manifest["columns"]
            runs = pd.read_csv(
                self.path / "runs.csv",
                dtype={name: "str" for name, kind in types.items() if kind == "text"},
                float_precision="round_trip",
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
            )
            for name in [name for name, kind in types.items() if kind == "text"]:
                runs[name] = runs[name].str.replace(f"^'{_FORMULA[1:]}", "", regex=True)
            traces, named = _arrays(self.path / "traces.npz"), _arrays(self.path / "params.npz")
            sizes, limits = (
                manifest["sizes"],
                pd.DataFrame(manifest["limits"]).replace({None: np.nan}),
            )
            if not len(runs) == len(traces["traces"]) == sum(sizes):
                raise ValueError("its files disagree on the number of runs")
            params, paths = (
                ByRun(_grouped(named, kind, len(sizes)), sizes) for kind in ("params", "paths")
            )
        except _DAMAGE as error:
            raise InputError(f"The sweep in {self.path} is damaged: {error}") from None
        config = manifest["config"]
        return Result(
            runs,
            traces["steps"],
            traces["traces"],
            params,
            paths,
            config,
            sizes,
            limits.infer_objects,
        )

    def _part(self, number: int) -> Path:
        return self.path / "parts" / f"{number:06}.npz"

    def _claim(self, plan: Plan) -> dict[str, Any]:
        wanted = json.loads(json.dumps(identity(plan)))
        if not (self.path / "sweep.json").exists():
            if taken := [name for name in _OURS if (self.path / name).exists()]:
                raise InputError(
                    f"{self.path} already holds {listing(taken)}. Choose another folder."
                )
            layout = [list(group.shape) for group in plan.groups]
            return self._write(
                {
                    "format": FORMAT,
                    "finished": False,
                    **wanted,
                    "layout": layout,
                    "environments": [_environment()],
                }
            )
        manifest = self._manifest()
        if difference := _difference(manifest, wanted):
            raise InputError(f"{self.path} holds a sweep with {difference}. Choose another folder.")
        if not manifest["finished"] and _environment() not in manifest["environments"]:
            return self._write(
                manifest | {"environments": [*manifest["environments"], _environment()]}
            )
        return manifest

    def _manifest(self) -> dict[str, Any]:
        path = self.path / "sweep.json"
        try:
            manifest = json.loads(path.read_bytes())
            newer, _ = manifest["format"] > FORMAT, manifest["finished"]
        except FileNotFoundError:
            raise InputError(f"{self.path} holds no sweep: it has no sweep.json.") from None
        except _DAMAGE as error:
            raise InputError(f"{path} is damaged, or is not ours: {error}") from None
        if newer:
            raise InputError(
                f"{path} has format {manifest['format']}, newer than this release reads. Upgrade lincls_jax."
            )
        return manifest

    def _write(self, manifest: dict[str, Any]) -> dict[str, Any]:
        with replacing(self.path / "sweep.json") as draft:
            draft.write_text(json.dumps(manifest, indent=1, allow_nan=False) + "\n")
        return manifest

    def _save(self, result: Result, manifest: dict[str, Any]) -> None:
        runs, text = (
            result.runs,
            [name for name in ("data", "model", "start") if name in result.runs],
        )
        safe = runs.assign(
            **{name: runs[name].str.replace(_FORMULA, "'", regex=True) for name in text}
        )
        with replacing(self.path / "runs.csv") as draft:
            safe.to_csv(draft, index=False)
        _save_arrays(self.path / "traces.npz", {"steps": result.steps, "traces": result.traces})
        named = {
            f"{kind}/{number}/{name}": array
            for kind, by_run in [("params", result.params), ("paths", result.paths)]
            for number, group in enumerate(by_run.groups)
            for name, array in group.items()
        }
        _save_arrays(self.path / "params.npz", named)
        limits = result.limits.astype(object).where(result.limits.notna(), None).to_dict("list")
        columns = {name: "text" if name in text else "inferred" for name in runs}
        self._write(
            manifest
            | {"finished": True, "sizes": result.sizes, "columns": columns, "limits": limits}
        )


def _difference(stored: dict[str, Any], wanted: dict[str, Any]) -> str:
    changed = [key for key, value in wanted["config"].items() if stored["config"].get(key) != value]
    if changed or list(stored["config"]["solvers"]) != list(wanted["config"]["solvers"]):
        return f"a different config ({', '.join(changed or ['the order of solvers'])})"
    if stored["data_hashes"] != wanted["data_hashes"]:
        return "different data"
    return "a different model" if stored["model_hashes"] != wanted["model_hashes"] else ""


def _environment() -> dict[str, str]:
    libraries = ("lincls_jax", "jax", "jaxlib", "numpy", "optax", "scikit-learn")
    device = jax.devices()[0]
    return {
        "python": platform.python_version(),
        **{name: version(name) for name in libraries},
        "device": f"{device.platform} ({device.device_kind}, {platform.machine()})",
    }


def _arrays(path: Path) -> Part:
    with path.open("rb") as file, np.load(file) as archive:
        return dict(archive)


def _save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with replacing(path) as draft:
        np.savez(draft, **arrays)


def _grouped(named: Part, kind: str, count: int) -> list[Part]:
    groups: list[Part] = [{} for _ in range(count)]
    for key, array in named.items():
        prefix, number, name = key.split("/", 2)
        if prefix == kind:
            groups[int(number)][name] = array
    return groups
