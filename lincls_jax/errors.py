"""The error that blames the input, as opposed to the program."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and the way out; the CLI prints it and exits 2."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one if any is near."""
    choices = sorted(map(str, known))
    near = get_close_matches(str(name).lower(), choices, n=1)
    if not choices:
        return InputError(f"Unknown {kind} {name!r}. There are none.")
    if near:
        return InputError(f"Unknown {kind} {name!r}. Did you mean {near[0]!r}?")
    return InputError(f"Unknown {kind} {name!r}. Choose from: {listing(choices, 60)}.")


def listing(items: Iterable[object], most: int = 8) -> str:
    """`'a', 'b' and 'c'`, cut short after `most` items."""
    words = [repr(str(item)) if isinstance(item, str) else str(item) for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
