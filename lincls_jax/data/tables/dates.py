"""Dates as people write them, read as days since 1970-01-01."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import numpy as np

from lincls_jax.data.tables.numerals import Readings

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_PARTS = re.compile(
    r"(\w{1,9})([-/. ]) ?(\w{1,9})(?:\2|,? |\. ?)(\d{1,4})"
    r"(?:,? (\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?)?"
)


def read_date(cell: object) -> Readings:
    """The cell's day for each order of day and month under which it is a date.

    >>> read_date("1/2/1970"), read_date("13 Jan 1970"), read_date("1/13/1970")
    ({'dmy': 31.0, 'mdy': 1.0}, {'dmy': 12.0, 'mdy': 12.0}, {'mdy': 12.0})
    """
    text = str(cell)
    if isinstance(cell, date) or _ISO.match(text):
        with suppress(ValueError):
            day = _days(datetime.fromisoformat(text.removesuffix(" UTC")))
            return {"dmy": day, "mdy": day}
    parts = _PARTS.fullmatch(text.lower())
    if not parts:
        return {}
    first, separator, second, third, *clock = parts.groups()
    readings = {}
    for order, fields in _orders(first, separator, second, third).items():
        with suppress(ValueError, OverflowError):
            readings[order] = _days(_date(*fields) + _time(*clock))
    return readings


def day_text(days: float) -> str:
    return str(np.datetime64(int(days // 1), "D"))


def _orders(first: str, separator: str, second: str, third: str) -> dict[str, tuple[str, ...]]:
    """(year, month, day) under each order. Most spellings allow only one arrangement."""
    dmy, mdy = (third, second, first), (third, first, second)
    if first.isdigit() and len(first) == 4:
        dmy = mdy = (first, second, third)
    elif first.isalpha():
        dmy = mdy
    elif second.isalpha():
        mdy = dmy
    elif separator == " " or (separator == "." and len(first + second + third) < 6):
        return {}  # a list or a version number
    elif separator == ".":
        mdy = dmy
    return {"dmy": dmy, "mdy": mdy}


def _date(year: str, month: str, day: str) -> datetime:
    year_code = "%Y" if len(year) == 4 else "%y"
    month_code = "%m" if month.isdigit() else "%b" if len(month) == 3 else "%B"
    return datetime.strptime(f"{year} {month} {day}", f"{year_code} {month_code} %d")


def _time(hour: str | None, minute: str | None, second: str | None, half: str | None) -> timedelta:
    hours = int(hour or 0)
    if half:
        hours = hours % 12 + 12 * (half == "pm")
    return timedelta(hours=hours, minutes=int(minute or 0), seconds=float(second or 0))


def _days(moment: datetime) -> float:
    """A moment without a zone counts as UTC, so that no result depends on the computer's zone."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)
