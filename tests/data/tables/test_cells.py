"""No cell is cut or changed on its way in or out."""

import csv
from datetime import UTC, date, datetime, time

import openpyxl
import pandas as pd
import pytest

from lincls_jax.data.tables import (
    Column,
    ReadOptions,
    Schema,
    read_for_prediction,
    read_training,
    write_table,
)
from lincls_jax.errors import InputError

NEEDS_X = Schema("y", (0, 1), (Column("x", "number"),))


def copied(path, name):
    """A column that the model does not use, as it would be written beside the predictions."""
    table = read_for_prediction(path, NEEDS_X)
    return table.result(pd.DataFrame({"p": table.usable}))[name].tolist()


@pytest.mark.parametrize("row", [0, 250])
@pytest.mark.parametrize(
    ("piece", "times"), [("a, ", 66_667), ("a", 3_900_000), ("€", 1_500_000), ("a,\n", 70_000)]
)
def test_a_cell_within_the_limit_on_a_line_is_read_whole(tmp_path, piece, times, row):
    texts, usual = ["short"] * 251, csv.field_size_limit()
    texts[row] = piece * times
    pd.DataFrame({"x": 0.5, "text": texts}).to_csv(tmp_path / "a.csv", index=False)
    assert copied(tmp_path / "a.csv", "text") == texts
    assert csv.field_size_limit() == usual


@pytest.mark.parametrize(
    ("moment", "stored"),
    [
        (date(1850, 3, 1), "1850-03-01"),
        (datetime(1899, 12, 31, 6), "1899-12-31 06:00:00"),
        (datetime(2020, 1, 1, tzinfo=UTC), "2020-01-01 00:00:00+00:00"),
        (datetime(2020, 1, 1, 0, 0, 0, 1), "2020-01-01 00:00:00.000001"),
        (pd.Timestamp("2020-01-01 00:00:00.000000001"), "2020-01-01 00:00:00.000000001"),
        (time(1, 2, 3, 456789), "01:02:03.456789"),
        (date(1900, 1, 1), datetime(1900, 1, 1)),
        (datetime(9999, 12, 31, 23, 59, 59, 999000), datetime(9999, 12, 31, 23, 59, 59, 999000)),
    ],
)
def test_a_moment_is_written_as_text_unless_excel_can_hold_it(tmp_path, moment, stored):
    write_table([pd.DataFrame({"when": [moment]})], tmp_path / "out.xlsx")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["A2"].value == stored


def test_dates_before_1900_are_read_from_a_workbook(workbook):
    born = [datetime(1850, 3, 1), datetime(1066, 10, 14, 12), datetime(1970, 1, 2)]
    rows = [[None, 0.5 * i, day, time(9), i % 2] for i, day in enumerate(born)]
    path = workbook(data=[[], [None, "x", "born", "at", "y"], *rows])
    days = read_training(path, "y").dataset().X[:, 1]
    assert days.tolist() == [(day - datetime(1970, 1, 1)).total_seconds() / 86_400 for day in born]
    assert copied(path, "at") == [time(9)] * 3


@pytest.mark.parametrize(
    ("piece", "times"), [("a", 32_768), ("😀", 16_384), ("\a", 5000), ([1], 20_000)]
)
def test_a_cell_too_long_for_a_workbook_is_refused_by_name(tmp_path, piece, times):
    with pytest.raises(InputError, match=r"row 3 of column 'note' .* 32,767. Write Parquet"):
        write_table([pd.DataFrame({"note": ["a", piece * times]})], tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_the_longest_cell_of_a_workbook_is_written_whole(tmp_path):
    write_table([pd.DataFrame({"note": ["a" * 32_767]})], tmp_path / "out.xlsx")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["A2"].value == "a" * 32_767


@pytest.mark.parametrize("target", ["column 3", "Column 3", "y"])
@pytest.mark.parametrize(
    "text",
    [
        "20, farm, high\n21, shop, low\n22, shop, high\n",
        "no,no,yes\nno,yes,no\nyes,no,no\n",
        "2024-01-31;a;p\n2024-02-01;b;q\n",
    ],
)
def test_a_file_without_a_header_is_refused_with_the_option_that_reads_it(save, text, target):
    with pytest.raises(InputError, match="header_row=0"):
        read_training(save(text), target)
    table = read_training(save(text), "column 3", ReadOptions(header_row=0))
    assert len(table.y) == text.count("\n")


def test_a_model_of_numbered_columns_asks_for_the_same_option(save):
    schema = Schema(
        "column 3", (0, 1), (Column("column 1", "number"), Column("column 2", "number"))
    )
    with pytest.raises(InputError, match="header_row=0"):
        read_for_prediction(save(",1\n2,3\n4,5\n"), schema)


def test_a_blank_name_in_a_header_is_still_found_by_its_position(save):
    assert read_training(save("x,2020,\n1,5,p\n3,4,q\n"), "column 3").schema.classes == ("p", "q")
