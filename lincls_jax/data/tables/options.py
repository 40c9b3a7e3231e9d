"""The options that settle what a file leaves open."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ReadOptions:
    """A config gives these under `data:`, and the command line as flags such as `--header-row`."""

    encoding: str = "utf-8"  # of a text file
    delimiter: str | None = None  # one character, or "tab"
    decimal: Literal[".", ","] | None = None  # settles numbers such as 1,234
    date_order: Literal["dmy", "mdy"] | None = None  # settles dates such as 01/02/2024
    sheet: str | None = None  # of a workbook, by name
    header_row: int | None = None  # the line or row of the names, from 1; 0 if there are none
    drop: tuple[str, ...] = ()  # columns to leave out
    categorical: tuple[str, ...] = ()  # columns whose values are labels, whatever they look like
    missing: tuple[str, ...] = ()  # more spellings of a missing value
    drop_missing: bool = False  # leave out the rows that have a missing cell
