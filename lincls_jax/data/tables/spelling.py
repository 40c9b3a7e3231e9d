"""Which spellings of a name, a label or a missing value are the same."""

import re
import unicodedata
from collections.abc import Collection

from lincls_jax.errors import InputError, listing, unknown

MISSING = frozenset(
    {"", ".", "?", "-", "--", "–", "—", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", r"\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# Among labels these are answers like any other.
MISSING_NUMBER = MISSING | {"none", "missing"}

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\u200b\ufeff]")
_GUARDED = re.compile(r"^'(?=[=+\-@])")  # the apostrophe that keeps text from being a formula
_WHOLE = re.compile(r"^(-?\d+)\.0$")


def clean(cell: object) -> str:
    """A cell as text, less what a reader cannot see: padding, doubled spaces, control codes."""
    if cell is None:
        return ""
    text = as_label(str(cell)) if isinstance(cell, float) else str(cell)
    text = _GUARDED.sub("", _INVISIBLE.sub("", text))
    return " ".join(unicodedata.normalize("NFC", text).split())


def as_label(text: str) -> str:
    """The code 7 is often saved as 7.0."""
    return _WHOLE.sub(r"\1", text)


def label_key(label: str) -> str:
    """What `yes`, `Yes` and `YES.` have in common."""
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")


def name_key(name: object) -> str:
    """What `bill_length`, `Bill Length` and `BillLength` have in common."""
    return re.sub(r"(?<!\d)[\s_.-]|[\s_.-](?!\d)", "", label_key(clean(name)))


def natural_order(label: str) -> tuple[list[str | int], str]:
    """A sort key that ignores case and puts 2 before 10."""
    parts = re.split(r"([0-9]{1,18})", label_key(label))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], label


def find_name(name: str, names: Collection[str]) -> str | None:
    """The one of `names` that is `name`, exactly or else in another case or spacing."""
    if name in names:
        return name
    key = name_key(name)
    alike = [other for other in names if name_key(other) == key]
    if len(alike) > 1:
        raise InputError(f"The column {name!r} could be any of {listing(alike)}. Spell it exactly.")
    return alike[0] if alike else None


def require_name(name: str, names: Collection[str]) -> str:
    found = find_name(name, names)
    if found is None:
        raise unknown("column", name, names)
    return found


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
