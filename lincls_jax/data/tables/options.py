"""The options that settle what a file leaves open."""

from dataclasses import dataclass
from typing import Literal

from lincls_jax.errors import InputError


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
    categorical: tuple[str, ...] = ()  # columns whose values are labels, exactly as written
    missing: tuple[str, ...] = ()  # more spellings of a missing value
    drop_missing: bool = False  # leave out the rows that have a missing cell

    def __post_init__(self) -> None:
        if self.separator is not None and self.separator not in _SEPARATORS:
            raise InputError(
                f"The delimiter is 'tab', a space or one punctuation mark, not {self.delimiter!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"The date order is 'dmy' or 'mdy', not {self.date_order!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise InputError("The header row counts from 1, and is 0 if there is no header.")

    @property
    def separator(self) -> str | None:
        return "\t" if self.delimiter in ("tab", r"\t") else self.delimiter


DEFAULTS = ReadOptions()
_SEPARATORS = frozenset("\t !#$%&*+,/:;=?@\\^_|~")
