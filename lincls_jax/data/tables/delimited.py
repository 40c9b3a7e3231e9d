"""CSV and TSV files.

Python's `csv` reads the first lines, to find the delimiter and the header, and pyarrow parses the
rest on every core. pyarrow needs one full row on each line, so a file that has anything else is
first passed through `csv` whole, which either evens it out or finds the line at fault.
"""

import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lincls_jax.data.tables import limits
from lincls_jax.data.tables.layout import HEAD_ROWS, Layout, Row, find_layout, is_blank, is_nameless
from lincls_jax.data.tables.numerals import decimal_mark, read_number
from lincls_jax.data.tables.spelling import MISSING_NUMBER, count
from lincls_jax.data.tables.table import Request, Table, is_numeric
from lincls_jax.errors import InputError, option

Parser: TypeAlias = Callable[..., pa.Table]

_DELIMITERS = "\t;|,"  # in a tie the comma loses, since it also occurs inside names and numbers
_HEAD_CHARACTERS = 500_000
_CSV_SETTING = threading.Lock()
_SPELLINGS = {form for s in MISSING_NUMBER for form in (s, s.upper(), s.title())} | {"NaN"}
# Only a shortcut: any other spelling leaves its column as text, which `cells` then reads.
_NULLS = sorted(padding + spelling for padding in ("", " ") for spelling in _SPELLINGS)


def read_delimited(request: Request) -> Table:
    try:
        with _long_cells():
            return _read(request)
    except UnicodeError:
        raise _not_text(request) from None


@contextmanager
def _long_cells() -> Iterator[None]:
    """`csv` stops at 131,072 characters in a cell, by a setting that the whole process shares."""
    with _CSV_SETTING:
        usual = csv.field_size_limit(limits.MAX_LINE_CHARACTERS)
        try:
            yield
        finally:
            csv.field_size_limit(usual)


def _read(request: Request) -> Table:
    path, options = request.path, request.options
    lines = _head(request)
    if lines and "\0" in lines[0]:
        raise _not_text(request)
    delimiter = options.separator or _delimiter(lines, path)
    layout = find_layout(list(_records(lines, delimiter, path)), request, "line")
    usual = None if delimiter == ";" else "."
    cells = (cell for _, row in layout.sample for cell in row)
    decimal = options.decimal or decimal_mark(cells, usual)
    parse = _parser(layout, request, delimiter, decimal or usual)
    parsed = _parse_regular(request, layout, parse)
    body, rows = parsed or _parse_irregular(request, layout, delimiter, parse)
    columns = dict(zip(layout.names, body.columns, strict=True))
    if any(pa.types.is_binary(cells.type) for cells in columns.values()):
        raise _not_text(request)
    return Table(path, options, columns, rows, "line", decimal, layout.notices)


def _not_text(request: Request) -> InputError:
    return InputError(
        f"{request.path} is not {request.options.encoding} text. If it is a table in another "
        f"encoding, such as cp1252 or utf-16, give " + option("encoding") + "."
    )


def _lines(request: Request) -> Iterator[str]:
    encoding, longest = request.options.encoding, limits.MAX_LINE_CHARACTERS
    try:
        with request.path.open(encoding=encoding, newline="") as file:
            while line := file.readline(longest + 1):
                if len(line) > longest:
                    raise InputError(f"{request.path} has a line of over {longest:,} characters.")
                yield line.removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from None


def _head(request: Request) -> list[str]:
    lines, size, above = [], 0, request.options.header_row or 0
    for line in islice(_lines(request), above + HEAD_ROWS):
        lines.append(line)
        size += len(line)
        if size > _HEAD_CHARACTERS and len(lines) > above + 10:
            break
    return lines


def _records(
    lines: Iterable[str], delimiter: str, path: Path, first: int = 1, strict: bool = False
) -> Iterator[Row]:
    """Each record, with the number of the line on which it starts."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = first
    try:
        for cells in reader:
            yield number, cells
            number = first + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number}: a cell does not end where it should ({error}). "
            "A quote is not closed, or the file is cut short or is not a table."
        ) from None


def _delimiter(lines: list[str], path: Path) -> str:
    """The one that a first line such as `sep=;` declares, or that splits the most lines alike."""
    if lines and (declared := re.match(rf'"?sep=([{_DELIMITERS}])', lines[0])):
        return declared[1]

    def agreement(delimiter: str) -> int:
        with suppress(InputError):
            widths = Counter(len(cells) for _, cells in _records(lines, delimiter, path))
            return max((n for width, n in widths.items() if width > 1), default=0)
        return 0

    scores = {delimiter: agreement(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else ","


def _parser(layout: Layout, request: Request, delimiter: str, decimal: str | None) -> Parser:
    """Parse the columns that start with numbers as numbers, and keep the rest as text."""

    def is_text(position: int, name: str) -> bool:
        cells = (cell for _, row in layout.sample[:20] for cell in row[position : position + 1])
        words = (cell for cell in cells if cell not in _NULLS and not read_number(cell))
        return decimal is None or request.as_text(name) or any(words)

    texts = {name: pa.string() for i, name in enumerate(layout.names) if is_text(i, name)}

    def parse(source: pa.NativeFile, longest_row: int | None, **reading: Any) -> pa.Table:
        """A block must hold a whole row. Unless its bytes are given, each row is one line."""

        def attempt(types: dict[str, pa.DataType]) -> pa.Table:
            return pa.csv.read_csv(
                source.get_stream(0, source.size()),
                pa.csv.ReadOptions(
                    column_names=layout.names,
                    block_size=max(2**20, 2**12 * len(layout.names), longest_row or 0),
                    **reading,
                ),
                pa.csv.ParseOptions(
                    delimiter=delimiter,
                    newlines_in_values=bool(longest_row),
                    ignore_empty_lines=False,
                ),
                pa.csv.ConvertOptions(
                    column_types=types,
                    null_values=_NULLS,
                    true_values=[],
                    false_values=[],
                    decimal_point=decimal or ".",
                ),
                pa.system_memory_pool(),  # the default pool is slower to fill in a new process
            )

        # Inferring types holds the whole text in memory, so it waits until a column needs it.
        with suppress(pa.ArrowInvalid):
            return attempt(dict.fromkeys(layout.names, pa.float64()) | texts)
        return attempt(texts)

    return parse


def _parse_regular(
    request: Request, layout: Layout, parse: Parser
) -> tuple[pa.Table, np.ndarray] | None:
    """The rows and their line numbers, or None unless each line is one full row."""
    first = layout.sample[0][0]
    with pa.OSFile(str(request.path)) as file:
        tail = file.read_at(min(file.size(), 4096), max(file.size() - 4096, 0))
        try:
            body = parse(file, None, skip_rows=first - 1, encoding=request.options.encoding)
        except pa.ArrowInvalid:
            return None
    texts = [cells for cells in body.columns if pa.types.is_string(cells.type)]
    odd_quoting = (pc.any(pc.match_substring_regex(cells, r'[\r\n]|^ +"')) for cells in texts)
    open_quote = tail.rstrip().rpartition(b"\n")[2].count(b'"') % 2
    if open_quote or any(found.as_py() for found in odd_quoting):
        return None
    blank_lines = len(tail[len(tail.rstrip()) :].splitlines()[1:])
    body = body.slice(0, len(body) - blank_lines)
    return None if _may_have_blank_row(body) else (body, np.arange(first, first + len(body)))


def _may_have_blank_row(body: pa.Table) -> bool:
    if any(is_numeric(cells) and not cells.null_count for cells in body.columns):
        return False
    empty = (
        pc.equal(pc.utf8_trim_whitespace(cells), "")
        if pa.types.is_string(cells.type)
        else cells.is_null()
        for cells in body.columns
    )
    return bool(pc.any(reduce(pc.and_, empty)).as_py())


def _parse_irregular(
    request: Request, layout: Layout, delimiter: str, parse: Parser
) -> tuple[pa.Table, np.ndarray]:
    buffer, rows, longest = io.BytesIO(), [], 0
    with io.TextIOWrapper(buffer, "utf-8", newline="", write_through=True) as text:
        writer = csv.writer(text, delimiter=delimiter)
        for number, cells in _full_rows(request, layout, delimiter):
            longest = max(longest, writer.writerow(cells))
            rows.append(number)
        source = pa.BufferReader(buffer.getvalue())
    if not rows:
        raise InputError(f"{request.path} has no rows of data below its header.")
    return parse(source, 4 * longest), np.array(rows)  # A character takes up to 4 bytes.


def _full_rows(request: Request, layout: Layout, delimiter: str) -> Iterator[Row]:
    """The rows of data, each as wide as the header."""
    first, width, after_gap = layout.sample[0][0], len(layout.names), False
    lines = islice(_lines(request), first - 1, None)
    needed = max(
        (i for i, name in enumerate(layout.names, 1) if not is_nameless(name)), default=width
    )
    last = first
    for number, cells in _records(lines, delimiter, request.path, first, strict=True):
        if is_blank(cells) or (len(cells) == 1 < width and cells[0].startswith(("#", "```"))):
            after_gap = True
            continue
        is_note = after_gap and len(cells) == 1
        if not is_blank(cells[width:]) or (len(cells) < needed and not is_note):
            raise InputError(
                f"{request.path}, line {number} has {count(len(cells), 'cell')} where the header "
                f"has {width}. Is the file cut short, or is a {delimiter!r} inside a value? "
                f"If another character separates the cells, give " + option("delimiter") + "."
            )
        if width == 1:  # here an empty line between rows is a missing cell
            yield from ((gap, [""]) for gap in range(last + 1, number) if after_gap)
        yield number, [*cells[:width], *[""] * (width - len(cells))]
        after_gap, last = is_note and width > 1, number
