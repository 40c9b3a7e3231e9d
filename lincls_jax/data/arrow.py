"""Arrow's columns as floats, and as the rows of a matrix."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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


def matrix(table: pa.Table) -> np.ndarray:
    """Column-major, with NaN for a null."""
    parts = [
        batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        for batch in table.to_batches()
        if len(batch)
    ]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
