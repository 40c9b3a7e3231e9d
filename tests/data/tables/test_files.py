"""Files as people save them give the clean file's result, or one line that says why not."""

import subprocess
import sys
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest

from lincls_jax.data.tables import ReadOptions, limits, load_dataset, read_training
from lincls_jax.errors import InputError

HEADER = "mass,site,y\n"
BODY = "1.5,Île,no\n2.25,Bay,yes\n-3,Île,yes\n4,Bay,no\n"
CLEAN = HEADER + BODY
ROWS = [["mass", "site", "y"], [1.5, "Île", "no"], [2.25, "Bay", "yes"]]
ROWS += [[-3, "Île", "yes"], [4, "Bay", "no"]]
FRAME = pd.DataFrame(ROWS[1:], columns=ROWS[0])

SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank lines at the end": CLEAN + "\n\n",
    "blank rows between": CLEAN.replace("yes\n", "yes\n\n  \n,,\n"),
    "bare separators below": CLEAN + ",,\n,,\n",
    "empty columns around": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "separator after data only": HEADER + BODY.replace("\n", ",\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quotes after spaces": CLEAN.replace(",Bay", ', "Bay"'),
    "line break in a cell": CLEAN.replace("Bay", '"Bay\n"'),
    "title": "Birds, 2024\n\n" + CLEAN,
    "export details": "# Source: survey\nTarget,y\n" + CLEAN,
    "group names": "Measures,,Outcome\n" + CLEAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "totals": CLEAN.replace("mass,", "id,mass,").replace("\n", "\n,")[:-1] + "Total,4.75,,\n",
    "note below": CLEAN + "\nSource: survey\n",
    "files joined": CLEAN.replace("-3", HEADER + "-3"),
    "target in capitals": CLEAN.replace(",y\n", ",Y\n"),
    "label spellings": CLEAN.replace("Bay,yes", "Bay,YES.").replace("4,Bay,no", "4,Bay, no "),
    "separate accent": CLEAN.replace("Î", "I\u0302", 1),
    "invisible characters": CLEAN.replace("Bay", "\x1b[1mBay\x1b[0m\0", 1),
    "pandas index": FRAME.to_csv(),
    "pandas index saved twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
}


def assert_is_the_clean_table(path, **options):
    data = load_dataset(path, "y", ReadOptions(**options))
    assert (data.features, data.classes) == (("mass", "site=Île"), ("no", "yes"))
    assert data.X.tolist() == [[1.5, 1], [2.25, 0], [-3, 1], [4, 0]]
    assert data.y.tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("kind", SAVED_AS)
def test_a_text_file_gives_the_clean_result(save, kind):
    assert_is_the_clean_table(save(SAVED_AS[kind]))


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": ROWS},
        {"data": [["Birds"], [], *([None, *row] for row in ROWS), [], ["Source: survey"]]},
        {"data": [*ROWS[:2], [], *ROWS[2:]]},
        {"data": [[str(cell).replace(".", ",") for cell in row] for row in ROWS]},
        {"notes": [["About"], ["y", "the outcome"]], "data": ROWS, "blank": []},
    ],
    ids=["clean", "at B3", "empty row", "numbers as text", "notes first"],
)
def test_a_workbook_gives_the_clean_result(workbook, sheets):
    assert_is_the_clean_table(workbook(**sheets))


def test_parquet_and_npz_give_the_clean_result(tmp_path):
    FRAME.astype({"site": "category"}).set_axis([7, 3, 9, 1]).to_parquet(tmp_path / "a.PARQUET")
    np.savez(tmp_path / "a.npz", **{name: FRAME[name].tolist() for name in FRAME})
    assert_is_the_clean_table(tmp_path / "a.PARQUET")
    assert_is_the_clean_table(tmp_path / "a.npz")


def test_a_named_index_in_parquet_is_no_feature(tmp_path):
    FRAME.set_axis(pd.Index([7, 3, 9, 1], name="ring")).to_parquet(tmp_path / "a.parquet")
    assert_is_the_clean_table(tmp_path / "a.parquet")


def test_numbered_categories_in_parquet_stay_categories(tmp_path):
    FRAME.assign(site=pd.Categorical([10, 2, 10, 2])).to_parquet(tmp_path / "a.parquet")
    assert load_dataset(tmp_path / "a.parquet", "y").features == ("mass", "site=10")


def test_a_matrix_in_npz_is_numbered_or_named(tmp_path):
    X, path = np.arange(8.0).reshape(4, 2), tmp_path / "a.npz"
    np.savez(path, X=X, y=[0, 1, 0, 1], seed=3)
    table = read_training(path, "y")
    assert (table.schema.features(), table.dataset().X.tolist()) == (("X1", "X2"), X.tolist())
    assert "'seed'" in table.notices[0]
    np.savez(path, X=X, y=[0, 1, 0, 1], feature_names=["u", "v"])
    assert load_dataset(path, "y").features == ("u", "v")


def test_floats_are_read_exactly_across_blocks(save):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25_000, 10)) * 10.0 ** rng.integers(-30, 30, (25_000, 10))
    lines = (",".join(map(repr, row)) + f",{i % 2}\n" for i, row in enumerate(X.tolist()))
    data = load_dataset(save("a,b,c,d,e,f,g,h,i,j,y\n" + "".join(lines)), "y")
    np.testing.assert_array_equal(data.X, X, strict=True)
    assert data.X.flags.c_contiguous
    assert data.classes == (0, 1)


def test_a_row_of_units_is_skipped_with_a_notice(save):
    table = read_training(save("a,b,y\nmm,g,\n1,2,p\n3,4,q\n"), "y")
    assert table.dataset().X.tolist() == [[1, 2], [3, 4]]
    assert "line 2 as units" in table.notices[0]


def test_a_category_named_total_is_data(save):
    assert len(read_training(save("kind,y\ntotal,0\npartial,1\npartial,0\ntotal,1\n"), "y").y) == 4


def test_a_merged_cell_belongs_to_each_of_its_rows(workbook):
    rows = [["site", "y"], ["a", 0], [None, 1], ["b", 0], ["b", 1]]
    assert load_dataset(workbook(data=rows, merge="A2:A3"), "y").X.ravel().tolist() == [0, 0, 1, 1]


def test_a_workbook_keeps_dates_and_booleans_apart_from_numbers(workbook):
    rows = [["day", "ok", "y"]] + [[date(1970, 1, d), d > 2, d % 2] for d in range(1, 5)]
    data = load_dataset(workbook(data=rows), "y")
    assert data.features == ("day", "ok=True")
    assert data.X.T.tolist() == [[0, 1, 2, 3], [0, 0, 1, 1]]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_option(save, refusal, encoding):
    path = save(CLEAN.encode(encoding))
    assert "--encoding" in refusal(path)
    assert "Unknown encoding" in refusal(path, encoding="klingon")
    assert_is_the_clean_table(path, encoding=encoding)


def test_a_bad_byte_far_down_is_refused(save, refusal):
    assert "--encoding" in refusal(save(b"x,y\n" + b"1,a\n2,b\n" * 5000 + b"\xe9,a\n"))


def test_two_sheets_with_the_target_need_the_sheet_option(workbook, refusal):
    path = workbook(old=ROWS[:3], new=ROWS)
    assert "'old' and 'new'" in refusal(path)
    assert_is_the_clean_table(path, sheet="New")


def test_a_file_without_a_header_needs_header_row_zero(save, refusal):
    path = save("0.5,7,0\n1.5,8,1\n")
    assert "--header-row 0" in refusal(path)
    data = load_dataset(path, "column 3", ReadOptions(header_row=0))
    assert data.X.tolist() == [[0.5, 7], [1.5, 8]]


def test_the_header_row_and_delimiter_can_be_given(save):
    path = save(("x y z\n" + CLEAN).replace(",", "  "))
    assert_is_the_clean_table(path, header_row=2, delimiter=" ")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("\n ,\n", "is empty"),
        (HEADER, "no rows of data"),
        (CLEAN + "5,Ba", "line 6 has 2 cells where the header has 3"),
        (CLEAN + "5", "line 6 has 1 cell"),
        (CLEAN + '5,Bay,"ye', "line 6: a cell does not end"),
        (CLEAN.replace("Bay,yes", 'Bay,"yes'), "line 3: a cell does not end"),
        (CLEAN.replace("2.25", "2,25"), "line 3 has 4 cells"),
        (CLEAN.replace("site", "mass"), "more than one column is named 'mass'"),
        (CLEAN.replace(",y\n", ",label\n"), "Unknown column 'y'"),
        (bytes(range(256)), "is not utf-8 text"),
        (bytes(500), "is not utf-8 text"),
    ],
    ids=lambda value: value if isinstance(value, str) and "," not in value else "file",
)
def test_a_broken_text_file_is_refused_in_one_line(save, refusal, content, cause):
    assert cause in refusal(save(content))


def test_a_truncated_binary_format_is_refused_in_one_line(tmp_path, workbook, save, refusal):
    FRAME.to_parquet(tmp_path / "a.parquet")
    np.savez(tmp_path / "a.npz", y=[0, 1])
    for path in (workbook(data=ROWS), tmp_path / "a.parquet", tmp_path / "a.npz"):
        assert "cut short" in refusal(save(path.read_bytes()[:-40], path.name))


def test_an_npz_file_is_never_unpickled(tmp_path, refusal):
    np.savez(tmp_path / "a.npz", y=np.array(["a", "b"], object))
    assert "allow_pickle" in refusal(tmp_path / "a.npz")


def test_what_is_no_table_is_refused(tmp_path, save, refusal):
    assert "There is no file" in refusal(tmp_path / "absent.csv")
    assert "is not a file" in refusal(tmp_path)
    assert "save it as CSV" in refusal(save("{}", "a.json"))


def test_a_table_past_a_limit_is_refused(save, refusal, tmp_path, monkeypatch):
    assert "50,001 columns" in refusal(save("1," * 50_000 + "y\n"))
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = "y"
    book.save(tmp_path / "far.xlsx")
    assert "XFD1000000" in refusal(tmp_path / "far.xlsx")
    monkeypatch.setattr(limits, "MAX_BYTES", 10)
    assert "bytes, and the limit is 10" in refusal(save(CLEAN))


@pytest.mark.parametrize("bad", [{"delimiter": "ab"}, {"decimal": ";"}, {"header_row": -1}])
def test_an_impossible_option_is_refused(bad):
    with pytest.raises(InputError, match=next(iter(bad)).replace("_", " ")):
        ReadOptions(**bad)


def test_importing_the_data_package_loads_no_reader():
    code = "import sys, lincls_jax.data; sys.exit(bool({'pandas', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_an_open_quote_before_blank_lines_loses_no_row(save, refusal):
    assert "line 6: a cell does not end" in refusal(save(CLEAN + '5,Bay,"no\n6,Bay,no\n\n'))


def test_a_label_spelled_like_the_target_is_not_the_header(save):
    data = load_dataset(save("x,y,\n1,n,\n2,y,checked\n3,n,\n4,y,\n"), "y")
    assert data.X.ravel().tolist() == [1, 2, 3, 4]


def test_nothing_but_repeats_of_the_header_is_refused(save, refusal):
    assert "no rows of data" in refusal(save(HEADER * 3))


@pytest.mark.parametrize("unit", ["D", "ms"])
def test_a_parquet_date_beyond_year_9999_is_a_stray_cell(tmp_path, refusal, unit):
    days = np.array(["2024-01-01", "2024-01-02", "12024-01-03", "2024-01-04"], f"M8[{unit}]")
    path = tmp_path / "a.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"day": days, "y": [0, 1, 0, 1]}), path)
    assert "row 3, column 'day': '12024-01-03" in refusal(path)
