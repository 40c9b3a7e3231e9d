"""Writing a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lincls_jax.errors import InputError


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a path to write to, with the same suffix. It becomes `path` if the block succeeds."""
    path = Path(path).resolve()
    draft = path.with_name(f".draft-{secrets.token_hex(6)}{path.suffix}")
    try:
        draft.touch(mode=path.stat().st_mode & 0o777 if path.is_file() else 0o666)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()
