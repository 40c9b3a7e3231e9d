"""Arrow's columns as floats, and as the rows of a matrix."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lincls_jax.data.matrices import BLOCK_CELLS

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def is_moment(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)


def floats(cells: pa.ChunkedArray, seconds: int = 1) -> pa.ChunkedArray:
    """As float64. A time is counted in units of so many `seconds`, since 1970 for a date."""
    kind = cells.type
    if pa.types.is_date(kind):
        return floats(cells.cast(pa.timestamp("s")), seconds)
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        return pc.divide(floats(cells.cast(pa.int64())), float(_PER_SECOND[kind.unit] * seconds))
    if pa.types.is_decimal(kind):  # Arrow's own cast makes 0.35 into 0.35000000000000003.
        if kind.precision > 15:
            return floats(cells.cast(pa.string()))
        unit = 10.0**kind.scale
        return pc.divide(pc.round(pc.multiply(cells.cast(pa.float64()), unit)), unit)
    return cells.cast(pa.float64(), safe=False)


def piece_rows(width: int) -> int:
    """How many rows to decode at a time.

    A quarter of a block, since Arrow's allocator keeps about twice what it lends. More if columns
    would be so short that Python's time for each would show.
    """
    block = -(-BLOCK_CELLS // width)
    return max(block // 4, min(block, 4096))


def matrix_blocks(
    pieces: Iterable[Sequence[pa.ChunkedArray]], shape: tuple[int, int]
) -> Iterator[np.ndarray]:
    """The rows of pieces of numeric columns, in equal column-major blocks, with NaN for a null."""
    (left, width), filled = shape, 0
    size = -(-BLOCK_CELLS // width)
    for columns in pieces:
        done, length = 0, len(columns[0])
        while done < length:
            if not filled:
                block = np.empty((min(size, left), width), order="F")
            n = min(len(block) - filled, length - done)
            for j, cells in enumerate(columns):
                block[filled : filled + n, j] = cells.slice(done, n).to_numpy()
            done, filled, left = done + n, (filled + n) % len(block), left - n
            if not filled:
                yield block
