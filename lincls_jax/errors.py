"""The error that blames the input, and messages that name an option in each reader's terms.

Name an option with `option`, and add it to the rest of the text with `+`:

>>> error = InputError("Set " + option("l2", above=0) + " or " + option("firth", True) + ".")
>>> print(error)
Set l2 > 0 or firth=True.
>>> spell(error, "terminal"), spell(error, "config")
('Set --l2 above 0 or --firth.', 'Set l2 > 0 or firth: true.')

The result is a `str`, so any exception or `warnings.warn` takes it, and `str(error)` gives it back:

>>> spell("Column 'firth=True': " + str(error), "terminal")
"Column 'firth=True': Set --l2 above 0 or --firth."

Only `+`, `Message(" or ").join` and pickling keep the spellings. An f-string, like any other
operation on strings, gives plain text in Python's spelling.
"""

import json
import shlex
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Literal, Self

Audience = Literal["terminal", "config"]


class InputError(ValueError):
    """Bad input. The message names the cause and the way out; the CLI prints it and exits 2."""


class Message(str):
    """Text for a user of Python, which carries its spellings for the other audiences.

    Give them by hand where more than an option differs:
    `Message("lc.load(path, model=my_model)", terminal="--model my_model.py:name")`.
    """

    spellings: dict[str, str]

    def __new__(cls, python: str, **spellings: str) -> Self:
        message = super().__new__(cls, python)
        message.spellings = spellings
        return message

    def __str__(self) -> str:
        return self  # So that `str(error)` keeps the spellings.

    def __add__(self, other: str) -> "Message":
        return Message("").join([self, other])

    def __radd__(self, other: str) -> "Message":
        return Message("").join([other, self])

    def join(self, parts: Iterable[str]) -> "Message":
        parts = list(parts)
        return Message(
            super().join(parts),
            terminal=spell(self, "terminal").join(spell(part, "terminal") for part in parts),
            config=spell(self, "config").join(spell(part, "config") for part in parts),
        )


def option(name: str, value: Any = None, *, above: float | None = None) -> Message:
    """An option by its Python name: alone, with a value, or with a lower bound.

    The value of a repeatable flag is a list: `option("drop", ["id"])` is `--drop id`.
    """
    flag = "--" + name.replace("_", "-")
    if above is not None:
        return Message(f"{name} > {above}", terminal=f"{flag} above {above}")
    if value is None:
        return Message(name, terminal=flag)
    values = value if isinstance(value, list) else [value]
    typed = flag if value is True else " ".join(f"{flag} {shlex.quote(str(v))}" for v in values)
    setting = json.dumps(value, ensure_ascii=False, default=str)  # JSON is also YAML.
    return Message(f"{name}={value!r}", terminal=typed, config=f"{name}: {setting}")


def spell(message: object, audience: Audience) -> str:
    """The plain text of an error, a warning or a string, as this audience would type its options."""
    text = str(message)
    spellings = text.spellings if isinstance(text, Message) else {}
    return spellings.get(audience, str.__str__(text))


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
