"""The processes of a `jax.distributed` job, each of which holds its own rows.

They all run the same code on the same totals, so they take the same branches.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np

from lincls_jax.errors import InputError

T = TypeVar("T")
_DATA, _DONE, _BAD_INPUT, _FAULT = range(4)


class _Elsewhere(Exception):
    """Every process knows of this failure, or can no longer be told."""


class PeerInputError(InputError, _Elsewhere):
    """Another process's input is bad."""


class PeerError(RuntimeError, _Elsewhere):
    """Another process failed, or died."""


@dataclass(frozen=True)
class Hosts:
    """The default is this process alone, whatever others there are."""

    count: int = 1

    def exchange(self, message: bytes) -> list[bytes]:
        """Every process's message, in order."""
        return _exchange(_DATA, message) if self.count > 1 else [message]

    def gather(self, tree: T) -> list[T]:
        """Every process's pytree of NumPy arrays, whose shapes may differ."""
        if self.count == 1:
            return [tree]
        leaves, structure = jax.tree.flatten(tree)
        np.savez(message := io.BytesIO(), *leaves, allow_pickle=False)
        archives = (np.load(io.BytesIO(each)) for each in self.exchange(message.getvalue()))
        return [jax.tree.unflatten(structure, archive.values()) for archive in archives]

    def sum(self, value: Any) -> Any:
        return value if self.count == 1 else np.sum(self.gather(value), axis=0)

    def max(self, value: Any) -> Any:
        return value if self.count == 1 else np.max(self.gather(value), axis=0)

    def concatenate(self, array: np.ndarray) -> np.ndarray:
        return array if self.count == 1 else np.concatenate(self.gather(array))

    @contextmanager
    def together(self) -> Iterator[None]:
        """If one process fails in here, they all do. Otherwise the rest would wait for ever."""
        try:
            yield
        except BaseException as error:
            if self.count > 1 and not isinstance(error, _Elsewhere):
                kind = _BAD_INPUT if isinstance(error, InputError) else _FAULT
                _exchange(kind, (str(error) or repr(error)).encode(errors="replace"))
            raise
        if self.count > 1:
            _exchange(_DONE, b"")


def _exchange(kind: int, message: bytes) -> list[bytes]:
    """Kinds and lengths go first, so a failure can answer any exchange that the others are in."""
    from jax.experimental.multihost_utils import process_allgather

    try:
        kinds, lengths = process_allgather(np.array([kind, len(message)], np.int32)).T
        size = 1 << int(lengths.max()).bit_length()  # Each new size is compiled for.
        padded = process_allgather(np.frombuffer(message.ljust(size, b"\0"), np.uint8))
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        raise PeerError(f"Another process has died, or cannot be reached: {error}") from error
    messages = [row[:length].tobytes() for row, length in zip(padded, lengths, strict=True)]
    if kind < _BAD_INPUT and kinds.max() >= _BAD_INPUT:
        i = int(kinds.argmax())
        failure = PeerInputError if kinds[i] == _BAD_INPUT else PeerError
        raise failure(f"Process {i} failed: {messages[i].decode()}")
    if kind < _BAD_INPUT and (kinds != kind).any():
        raise PeerError("The processes fell out of step. Run them on the same kind of machine.")
    return messages
