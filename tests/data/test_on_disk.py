import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lincls_jax.data import arrow, open_parquet
from lincls_jax.errors import InputError
from lincls_jax.estimators.validation import numeric_table

FRAME = pd.DataFrame({"u": np.arange(23.0), "v": np.arange(23) ** 2, "y": np.arange(23) % 2})


@pytest.fixture
def path(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet", row_group_size=7)
    return tmp_path / "a.parquet"


def test_blocks_are_equal_across_row_groups_and_files(tmp_path, monkeypatch):
    monkeypatch.setattr(arrow, "BLOCK_CELLS", 10)
    FRAME[:12].to_parquet(tmp_path / "0.parquet", row_group_size=7)
    FRAME[:0].to_parquet(tmp_path / "1.parquet")
    FRAME[12:].astype({"u": int})[["y", "v", "u"]].to_parquet(tmp_path / "2.parquet")
    (tmp_path / "_SUCCESS").touch()
    X, y = open_parquet(tmp_path, "y")
    blocks = list(X.read())
    assert [len(block) for block in blocks] == [5, 5, 5, 5, 3]
    assert (X.shape, X.columns) == ((23, 2), ("u", "v"))
    np.testing.assert_array_equal(np.c_[np.concatenate(blocks), y], FRAME)


@pytest.mark.parametrize("key", ["y", "v"])
def test_folders_that_spell_a_column_are_read_as_pandas_reads_them(tmp_path, key):
    FRAME.to_parquet(tmp_path / "parts", partition_cols=[key])
    X, y = open_parquet(tmp_path / "parts", "y")
    np.testing.assert_array_equal(np.c_[X, y], pd.read_parquet(tmp_path / "parts")[FRAME.columns])


def test_cells_are_read_as_the_estimators_read_the_same_frame(tmp_path):
    moments = pd.to_datetime(["2024-01-31 12:00:00.25", None, "1960-01-01 00:00:00.00"])
    frame = pd.DataFrame(
        {
            "single": np.float32([0.1, np.nan, 3]),
            "half": np.float16([0.1, 2, 3]),
            "nullable": pd.array([2**60 + 1, None, 3], "Int64"),
            "flag": [True, False, True],
            "maybe": pd.array([True, None, False], "boolean"),
            "price": [Decimal("0.35"), None, Decimal("1234.57")],
            "long": [Decimal("0.35"), None, Decimal("1.234567890123456789")],
            "moment": moments,
            "zoned": moments.tz_localize("Asia/Tokyo").as_unit("ns"),
            "day": [datetime.date(2024, 1, 31), None, datetime.date(1960, 1, 1)],
            "span": moments - moments[0],
            "level": pd.Categorical([10, 2, None]),
            "empty": None,
        },
        pd.MultiIndex.from_arrays([["a", "b", "c"], [7, 3, 9]], names=["id", None]),
    )
    frame.to_parquet(tmp_path / "a.parquet")
    X = open_parquet(tmp_path / "a.parquet")
    assert X.columns == tuple(frame)
    assert X.dtypes[:3] == (np.float32, np.float16, np.float64)
    np.testing.assert_array_equal(X, numeric_table(frame))


@pytest.mark.parametrize("kind", [object, "category"])
def test_rows_share_one_string_for_each_label(tmp_path, kind):
    labels = ["cat", "dog", None] * 10
    pd.DataFrame({"u": 1.0, "y": pd.Series(labels, dtype=kind)}).to_parquet(tmp_path / "a.pq")
    _, y = open_parquet(tmp_path / "a.pq", "y")
    assert y.tolist() == labels
    assert len(set(map(id, y))) == 3


def test_one_huge_row_group_is_not_held(tmp_path, monkeypatch):
    monkeypatch.setattr(arrow, "BLOCK_CELLS", 2**15)
    cells = np.random.default_rng(0).random(10**6)
    table = pa.table({"u": cells})
    pq.write_table(table, tmp_path / "a.pq", len(cells), use_dictionary=False, data_page_size=2**16)
    before = pa.total_allocated_bytes()
    held = [pa.total_allocated_bytes() for _ in open_parquet(tmp_path / "a.pq").read()]
    assert max(held) - before < cells.nbytes / 8


def test_a_file_that_changes_is_refused_even_within_a_pass(path, monkeypatch):
    monkeypatch.setattr(arrow, "BLOCK_CELLS", 10)
    X = open_parquet(path, columns=["v", "u"])
    begun = X.read()
    assert next(begun)[2].tolist() == [4, 2]
    (FRAME + 1)[1:].to_parquet(path)
    for blocks in begun, X.read():
        with pytest.raises(InputError, match=r"a\.parquet has changed since it was opened"):
            list(blocks)


@pytest.mark.parametrize(
    ("frame", "arguments", "message"),
    [
        (FRAME[:0], ["y"], "has no rows"),
        (FRAME, ["Y"], "Unknown column 'Y'. Did you mean 'y'"),
        (FRAME, ["y", ["u", "y"]], "leave out the target"),
        (FRAME[["y"]], ["y"], "no column to predict from"),
        (FRAME.assign(site="bay"), ["y"], r"not numbers in 'site'\. .*columns=.*lincls fit"),
        (FRAME.assign(month=pd.Period("2024-01")), ["y"], "not numbers in 'month'"),
        (FRAME.assign(y=[[1]] * 23), ["y"], "not single labels"),
    ],
)
def test_a_refusal_names_the_cause(path, frame, arguments, message):
    frame.to_parquet(path)
    with pytest.raises(InputError, match=message):
        open_parquet(path, *arguments)


def test_a_file_that_does_not_belong_is_named(path):
    other = path.with_name("b.parquet")
    FRAME.drop(columns="v").to_parquet(other)
    with pytest.raises(InputError, match=r"b\.parquet does not .* only one of them has 'v'"):
        open_parquet(path.parent)
    other.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"b\.parquet cannot be read: it is damaged, cut short"):
        open_parquet(path.parent)
