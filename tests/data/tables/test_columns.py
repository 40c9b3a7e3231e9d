"""No column is retyped, and no cell is lost, in silence."""

from itertools import cycle

import numpy as np
import pytest

from lincls_jax.data.tables import ReadOptions, limits, load_dataset, read_training
from lincls_jax.errors import InputError

nan = np.nan


@pytest.fixture
def column(save):
    """A file with these cells as `x`, beside a plain column and alternating classes."""

    def write(cells, delimiter="\t"):
        rows = [("x", "other", "y"), *zip(cells, cycle("123"), cycle("ab"))]
        return save("".join(delimiter.join(map(str, row)) + "\n" for row in rows))

    return write


def read(path, **options):
    table = read_training(path, "y", ReadOptions(**options), keep_missing=True)
    return table, table.dataset("codes").X[:, 0]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.5E+03", "+2", " .5 "], [1500, 2, 0.5]),
        (["1,234.5", "12,345", "1,23,456"], [1234.5, 12345, 123456]),
        (["1.234,5", "12.345", "0,1"], [1234.5, 12345, 0.1]),
        (["1\u00a0234,5", "1'000", "2,5"], [1234.5, 1000, 2.5]),
        (["1.234", "2.345", "3"], [1.234, 2.345, 3]),
        (["−1.5", "(2.5)", "3.5-"], [-1.5, -2.5, -3.5]),
        (["１２．５", "1", "2"], [12.5, 1, 2]),
        (["1.5 kg", "2kg", "3 kg"], [1.5, 2, 3]),
        (["$1,200.50", "-$3", "$4"], [1200.5, -3, 4]),
        (["1", "n/a", "", "NaN", "#DIV/0!", " ? ", "None", "2"], [1, *[nan] * 6, 2]),
        (["1970-01-02", "1970-01-01T18:00+06:00", "NA"], [1, 0.5, nan]),
        (["13/01/1970", "01/02/1970", "1/1/70 6:00 PM"], [12, 31, 0.75]),
        (["1/13/1970", "1/2/1970"], [12, 1]),
        (["01.02.1970", "1970/01/03", "4 Jan 1970", "January 5, 1970"], [31, 2, 3, 4]),
    ],
    ids=lambda value: value[0] if isinstance(value[0], str) else "",
)
def test_numbers_and_dates_are_read_as_written(column, cells, numbers):
    np.testing.assert_array_equal(read(column(cells))[1], numbers)


@pytest.mark.parametrize("stray", ["12kg", "about 3", "<5", "10²", "1.2.3", "inf", "1e999"])
@pytest.mark.parametrize("line", [3, 400])
def test_a_stray_value_is_reported_with_its_line_and_column(column, refusal, stray, line):
    cells = [i / 2 for i in range(500)]
    cells[line - 2] = stray
    assert f"line {line}, column 'x'" in refusal(column(cells))


def test_line_numbers_count_titles_gaps_and_line_breaks(save, refusal):
    text = 'Title\n\nx,note,y\n1,"two\nlines",a\n\n2,b,b\n3,b,a\noops,b,b\n'
    assert "line 9, column 'x': 'oops'" in refusal(save(text))


def test_a_workbook_reports_its_own_row_numbers(workbook, refusal):
    rows = [[], [], ["x", "y"], [1, 0], [2, 1], ["12kg", 0]]
    assert "row 6, column 'x': '12kg'" in refusal(workbook(data=rows))


def test_mixed_units_are_not_one_number(column, refusal):
    assert "'300g' is not a number in kg" in refusal(column(["1kg", "2kg", "300g"]))


def test_an_impossible_date_is_reported(column, refusal):
    assert "'2024-02-30' is not a date" in refusal(column(["2024-01-01", "2024-02-30", "1/1/2024"]))


@pytest.mark.parametrize(
    ("cells", "delimiter", "setting", "numbers"),
    [
        (["1,234", "5"], "\t", {"decimal": "."}, [1234, 5]),
        (["1,234", "5"], "\t", {"decimal": ","}, [1.234, 5]),
        (["1.234", "5"], ";", {"decimal": ","}, [1234, 5]),
        (["1/2/1970", "1/3/1970"], ",", {"date_order": "dmy"}, [31, 59]),
    ],
)
def test_an_ambiguous_value_needs_its_option(column, refusal, cells, delimiter, setting, numbers):
    path = column(cells, delimiter)
    message = refusal(path)
    assert f"line 2, column 'x': {cells[0]!r}" in message
    assert "--" + next(iter(setting)).replace("_", "-") in message
    assert read(path, **setting)[1].tolist() == numbers


def test_another_column_can_settle_the_decimal_mark(save):
    data = load_dataset(save("a;b;y\n1.234;0,5;p\n2.500;1,5;q\n"), "y")
    assert data.X.tolist() == [[1234, 0.5], [2500, 1.5]]


@pytest.mark.parametrize(
    ("cells", "categories"),
    [
        (["yes", "Yes", "yes ", "no"], ("no", "yes")),
        (["TRUE", "false"], ("False", "True")),
        (["None", "mild", "N/A"], ("mild", "None")),
        (["+", "-"], ("+", "-")),
        (["1st", "2nd", "10th"], ("1st", "2nd", "10th")),
        (["18-25", "26-35"], ("18-25", "26-35")),
    ],
)
def test_text_becomes_categories(column, cells, categories):
    assert read(column(cells * 2))[0].schema.columns[0].categories == categories


def test_merged_spellings_are_told_and_can_be_kept_apart(column):
    path = column(["AA", "Aa", "aa", "AA", "NA", "b"])
    assert "'AA', 'Aa' and 'aa' as 'AA'" in read(path)[0].notices[0]
    kept = read(path, categorical=("X",))[0].schema.columns[0]
    assert kept.categories == ("AA", "Aa", "aa", "b", "NA")


def test_categorical_keeps_codes_as_written(column):
    table, codes = read(column(["007", "7", "10", "7"]), categorical=("x",))
    assert table.schema.features()[:2] == ("x=7", "x=10")
    assert codes.tolist() == [0, 1, 2, 1]


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (["Ann", "Bo", "Cy", "Di"], "all different"),
        ([f"id{i}" for i in range(2500)], "all different"),
        ([""] * 4, "no values"),
        (["same"] * 4, "only one value"),
    ],
)
def test_a_useless_column_is_left_out_with_a_notice(column, cells, reason):
    notices = []
    assert load_dataset(column(cells), "y", notify=notices.append).features == ("other",)
    assert reason in notices[0]


def test_a_row_counter_is_pointed_out_and_can_be_dropped(column):
    path = column(range(1, 13))
    assert "drop=['x']" in read(path)[0].notices[0]
    assert read(path, drop=("x",))[0].schema.features() == ("other",)


def test_dummies_that_would_blow_up_are_refused(column, refusal, monkeypatch):
    assert "30 different values in 31 cells" in refusal(column([f"n{i % 30}" for i in range(31)]))
    assert "limit is 1,000 categories" in refusal(column([f"n{i % 1001}" for i in range(3003)]))
    monkeypatch.setattr(limits, "MAX_CELLS", 50)
    with pytest.raises(InputError, match="With a dummy for each category"):
        load_dataset(column("pqrstu" * 2), "y")


GAPS = "x,site,y\n1,a,p\nNA,c,r\n3,b,q\n4,,p\n5,a,q\n6,b,p\n"


def test_missing_cells_are_named_with_the_option_that_drops_them(save, refusal):
    message = refusal(save(GAPS))
    assert "2 missing cells: 'x' in line 3; 'site' in line 5" in message
    assert "--drop-missing" in message


def test_dropping_rows_drops_the_categories_and_classes_only_they_had(save):
    table = read_training(save(GAPS), "y", ReadOptions(drop_missing=True))
    data = table.dataset()
    assert (data.features, data.classes) == (("x", "site=b"), ("p", "q"))
    assert data.X.tolist() == [[1, 0], [3, 1], [5, 0], [6, 1]]
    assert data.y.tolist() == [0, 1, 1, 0]
    assert "Left out 2 of 6 rows" in table.notices[0]


def test_kept_missing_cells_are_nan_in_a_typed_frame(save):
    table = read_training(save(GAPS), "y", keep_missing=True)
    frame = table.schema.frame(table.values)
    np.testing.assert_array_equal(frame["x"], [1, nan, 3, 4, 5, 6])
    assert frame["site"].cat.codes.tolist() == [0, 2, 1, -1, 0, 1]
    assert np.isnan(table.dataset().X[3, 1:]).all()


def test_a_missing_class_is_never_kept(save):
    with pytest.raises(InputError, match="'y' in line 8"):
        read_training(save(GAPS + "NA,NA,NA\n"), "y", keep_missing=True)


def test_more_spellings_of_missing_can_be_given(column):
    for cells in (["1", "-999.0", "2"], ["1", "Refused", "2"]):
        np.testing.assert_array_equal(
            read(column(cells), missing=("-999", "refused"))[1], [1, nan, 2]
        )


def test_numeric_classes_are_numbers_in_order(save):
    data = load_dataset(save("x,y\n1,10\n2,2.0\n3,2\n4,-1\n"), "y")
    assert (data.classes, data.y.tolist()) == ((-1, 2, 10), [2, 1, 1, 0])


def test_a_class_of_one_row_is_pointed_out(save):
    table = read_training(save("x,y\n1,yes\n2,no\n3,no\n4,yes\n5,ye"), "y")
    assert table.notices == ("Only one row has the class 'ye': see line 6.",)


def test_a_target_that_is_not_classes_is_refused(save, refusal):
    assert "only one class" in refusal(save("x,y\n1,a\n2,A\n"))
    assert "like a measurement" in refusal(save("x,y\n" + "".join(f"1,{i}.5\n" for i in range(30))))
    assert "no column to predict" in refusal(save("y\na\nb\n"))
