"""What is a user's own in a config: a file, `my_model.py:name`, or an `lc.Model` in a dict."""

import hashlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import jax
import numpy as np

from lincls_jax.backend.arrays import flat
from lincls_jax.data.scripts import load_script
from lincls_jax.errors import InputError, unknown
from lincls_jax.fitting.problem import starting_point
from lincls_jax.models import Model


def find_file(name: str, folder: Path) -> Path:
    with suppress(OSError, RuntimeError):  # A name that is too long, or an unknown user's home.
        if (path := folder / Path(name).expanduser()).exists():
            return path
    raise InputError(f"There is no file {folder / name}.")


def find_model(name: Any, folder: Path) -> str | Model:
    """The model that a file defines. A built-in name, or a model itself, is returned as it is."""
    if not isinstance(name, str) or ".py" not in name:
        return name
    file, colon, attribute = name.rpartition(":")
    if not colon or not file.endswith(".py"):
        raise InputError(f"Name the model in the file too, as in {Path(name).name}:model.")
    path = find_file(file, folder)
    defined = _models_in(path, path.read_bytes() if path.is_file() else b"")
    if attribute not in defined:
        raise unknown(f"lc.Model in {file}", attribute, defined)
    return defined[attribute]


@lru_cache(maxsize=16)
def _models_in(path: Path, contents: bytes) -> dict[str, Model]:
    """Cached by the file's contents, so that sweeping it again compiles nothing."""
    return {name: value for name, value in load_script(path).items() if isinstance(value, Model)}


def digest(model: Model, n_features: int, n_classes: int) -> str:
    """A hash of what the model computes: its traced code, its constants and its start."""
    start = starting_point(model, n_features, n_classes)
    traced = jax.make_jaxpr(model.of_row)(start, np.zeros(n_features), 0)
    digest = hashlib.sha256(repr((str(traced), model.penalize)).encode())
    for array in flat(start), *traced.consts:
        digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()
