"""Numbers as people write them."""

import re
from collections.abc import Iterable
from decimal import Decimal

from lincls_jax.data.tables.spelling import clean

# The value of a cell under each convention that can read it. "1,234" has two that differ.
Readings = dict[str, float]

_ASCII = str.maketrans("−–－＋．，’", "---+.,'")
_CURRENCY = "[$€£¥₹]"
_UNIT = re.compile(
    rf"([-−+(]?)({_CURRENCY}) ?(.+)|(.*\d) ?({_CURRENCY}|(?:[%‰°℃]|[^\W\d_])[^\s\d]{{0,7}})"
)
_NEGATIVE = re.compile(r"\(([\d.,].*)\)|([\d.,].*)-")  # as accountants write it


def _grammar(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    return re.compile(rf"[-+]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?")


_STYLES = {
    ".": (_grammar(".", ","), str.maketrans("", "", ", '")),
    ",": (_grammar(",", "."), str.maketrans(",", ".", ". '")),
}


def read_number(cell: object) -> Readings:
    """The cell's value for each decimal mark under which it is a number.

    >>> read_number("1,234"), read_number("1,5"), read_number("12kg")
    ({'.': 1234.0, ',': 1.234}, {',': 1.5}, {})
    """
    if isinstance(cell, int | float | Decimal) and not isinstance(cell, bool):
        return dict.fromkeys(_STYLES, float(cell))
    text = str(cell).strip().translate(_ASCII)
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    if text.lstrip("+-").lower() in ("inf", "infinity"):
        return dict.fromkeys(_STYLES, float("inf"))
    return {
        mark: float(text.translate(plain))
        for mark, (grammar, plain) in _STYLES.items()
        if grammar.fullmatch(text)
    }


def read_quantity(cell: object) -> tuple[Readings, str]:
    """A number and the unit or currency beside it, which is "" for a bare number."""
    if readings := read_number(cell):
        return readings, ""
    if parts := _UNIT.fullmatch(str(cell)):
        return read_number(parts[4] or parts[1] + parts[3]), parts[2] or parts[5]
    return {}, ""


def proven(readings: Iterable[Readings]) -> set[str]:
    """The conventions that some cell can only be read by."""
    return {next(iter(reading)) for reading in readings if len(reading) == 1}


def decimal_mark(cells: Iterable[object], usual: str | None) -> str | None:
    """The mark that these cells prove, else the `usual` one if no number has a comma."""
    texts = {cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell)}
    numbers = {text: found for text in texts if (found := read_quantity(clean(text))[0])}
    marks = proven(numbers.values())
    if len(marks) == 1:
        return marks.pop()
    return None if any("," in text for text in numbers) else usual
