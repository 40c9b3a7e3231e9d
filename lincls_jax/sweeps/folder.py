"""A sweep's folder: claimed by one config, filled chunk by chunk, and safe to kill at any moment.

`sweep.json` is written first and marked finished last. In between, each finished chunk is a file
in `parts/`. Every file appears whole or not at all.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from filelock import FileLock, Timeout

from lincls_jax.data.atomic import replacing
from lincls_jax.errors import InputError, listing
from lincls_jax.sweeps import storage
from lincls_jax.sweeps.engine import Part, compute
from lincls_jax.sweeps.execute import OnProgress, execute
from lincls_jax.sweeps.identity import difference, environment, identity
from lincls_jax.sweeps.layout import Chunk, Shape
from lincls_jax.sweeps.plan import Plan
from lincls_jax.sweeps.result import Result
from lincls_jax.sweeps.samples import sample_of

FORMAT = 1
_OURS = (*storage.FILES, "parts", "figures", "report.html")
_REQUIRED = {"finished", "config", "data_hashes", "model_hashes", "layout", "environments"}
_DAMAGE = (OSError, ValueError, KeyError, EOFError, TypeError, BadZipFile)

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
            return storage.load(self.path, manifest)
        except _DAMAGE as error:
            raise InputError(f"The sweep in {self.path} is damaged: {error}") from None

    def _finish(self, plan: Plan, manifest: Manifest, on_progress: OnProgress) -> Result:
        if (here := environment()) not in manifest["environments"]:
            manifest = self._write(manifest | {"environments": [*manifest["environments"], here]})
        (self.path / "parts").mkdir(exist_ok=True)
        # Rounding depends on a chunk's shape, and a chaotic run amplifies it.
        plan = replace(plan, shapes=[Shape(*shape) for shape in manifest["layout"]])
        result = execute(plan, on_progress, self._parts)
        self._write(manifest | {"finished": True} | storage.save(result, self.path))
        return result

    def _parts(self, chunks: dict[int, Chunk]) -> list[Part]:
        paths, parts = {i: self.path / "parts" / f"{i:06}.npz" for i in chunks}, {}
        for i, path in paths.items():
            with suppress(*_DAMAGE):
                parts[i] = storage.load_arrays(path)
        if missing := [i for i in chunks if i not in parts]:
            for i, part in zip(missing, compute([chunks[i] for i in missing]), strict=True):
                storage.save_arrays(paths[i], part)
                parts[i] = part
        return [parts[i] for i in chunks]

    def _claim(self, plan: Plan) -> Manifest:
        wanted = identity(plan)
        if (self.path / "sweep.json").exists():
            manifest = self._manifest()
            if not (other := difference(manifest, wanted)):
                return manifest
            raise InputError(f"{self.path} holds a sweep with {other}. Choose another folder.")
        if taken := [name for name in _OURS if (self.path / name).exists()]:
            raise InputError(f"{self.path} already holds {listing(taken)}. Choose another folder.")
        fresh = {"layout": plan.shapes, "environments": [environment()]}
        return self._write({"format": FORMAT, "finished": False, **wanted, **fresh})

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
