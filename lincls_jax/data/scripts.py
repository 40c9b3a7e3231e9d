"""Users' Python files."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from lincls_jax.errors import InputError


def load_script(path: str | Path) -> dict[str, Any]:
    """Run a file, as an import would, and return its globals. It may import its neighbours."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)
    try:
        return runpy.run_path(str(path), run_name=f"lincls_script_{path.stem}")
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{where}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
