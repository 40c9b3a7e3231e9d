"""A schema reads new files as it read the training file, and results are written safely."""

import json

import openpyxl
import pandas as pd
import pytest

from lincls_jax.data.tables import (
    ReadOptions,
    Schema,
    read_for_prediction,
    read_training,
    write_table,
)
from lincls_jax.errors import InputError

TRAINING = """id,body_mass,site,day,y
a,1 kg,north,13/01/1970,no
b,2 kg,south,14/01/1970,yes
c,3 kg,west,15/01/1970,no
d,4 kg,north,16/01/1970,yes
"""
NEW = "id,body_mass,site,day\n007,1,west,1970-01-02\n008,,west,1970-01-02\n009,3,east,1970-01-02\n"


@pytest.fixture
def schema(save):
    return read_training(save(TRAINING), "y").schema


def test_a_schema_survives_json(schema):
    assert Schema.from_json(json.loads(json.dumps(schema.to_json()))) == schema


def test_the_training_file_reads_the_same_for_prediction(save, schema):
    path = save(TRAINING)
    assert read_for_prediction(path, schema).values.equals(read_training(path, "y").values)


def test_columns_are_matched_in_any_order_case_and_spacing(save, schema):
    table = read_for_prediction(save("Day;extra;SITE ;Body Mass\n1/2/1970;?;West;2,5\n"), schema)
    assert schema.features() == ("body_mass", "site=south", "site=west", "day")
    assert schema.matrix(table.values).tolist() == [[2.5, 0, 1, 31]]
    assert schema.matrix(table.values, "codes").tolist() == [[2.5, 2, 31]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("site,day\nwest,1970-01-02\n", "lacks 'body_mass'"),
        (NEW, "line 4, column 'site': 'east' was not seen in training"),
        (NEW.replace("east", "west"), "'body_mass' in line 3.*drop_missing=True"),
        (NEW.replace(",3,", ",3 lb,"), "'3 lb' is not a number in kg"),
        (NEW.replace("east", "west").replace("1970-01-02", "25570"), "'25570' .* serial number"),
    ],
    ids=["column", "category", "cell", "unit", "serial date"],
)
def test_what_cannot_be_predicted_is_named(save, schema, text, cause):
    with pytest.raises(InputError, match=cause):
        read_for_prediction(save(text), schema)


def test_a_row_without_a_prediction_keeps_its_place(save, schema, tmp_path):
    table = read_for_prediction(save(NEW), schema, ReadOptions(drop_missing=True))
    write_table([table.result(pd.DataFrame({"class": [1]}))], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "id,class\n007,1\n008,\n009,\n"


def test_a_model_that_skips_cells_gets_every_row(save, schema):
    table = read_for_prediction(save(NEW), schema, keep_missing=True)
    assert schema.frame(table.values).isna().sum().tolist() == [1, 1, 0]
    assert table.usable.all()
    assert "'east' was not seen" in table.notices[0]


def test_an_empty_line_in_a_single_column_is_a_row(save):
    schema = read_training(save("x,y\n1,a\n2,b\n"), "y").schema
    table = read_for_prediction(save("x\n1\n\n3\nNA\n"), schema, ReadOptions(drop_missing=True))
    assert table.usable.tolist() == [True, False, True, False]


RESULT = pd.DataFrame({"=name": ["=1+1", "@é", "-3", "#N/A"], "p": [0.1, -2.0, 1 / 3, 1e-300]})


def test_a_formula_is_written_to_csv_as_text(tmp_path):
    write_table([RESULT[:1], RESULT[1:]], tmp_path / "out.csv")
    saved = pd.read_csv(tmp_path / "out.csv", keep_default_na=False, dtype=str)
    assert saved["'=name"].tolist() == ["'=1+1", "'@é", "-3", "#N/A"]
    assert list(map(float, saved["p"])) == RESULT["p"].tolist()


def test_a_formula_is_written_to_a_workbook_as_text(tmp_path):
    write_table([RESULT[:1], RESULT[1:]], tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [cell.value for cell in cells] == ["=name", *RESULT["=name"]]
    assert {cell.data_type for cell in cells} == {"s"}


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_a_written_table_reads_back(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    write_table([pd.DataFrame({"x": [0.5, -1.25], "y": ["=1+1", 'é\a, "b"']})], path)
    data = read_training(path, "y").dataset()
    assert (data.X.tolist(), data.classes) == ([[0.5], [-1.25]], ("=1+1", 'é, "b"'))


def test_a_failed_write_leaves_the_old_file(save, tmp_path):
    path = save("old", "out.xlsx")
    with pytest.raises(InputError, match="1,048,576 rows"):
        write_table([pd.DataFrame({"p": range(2**20)})], path)
    with pytest.raises(InputError, match="must end in"):
        write_table([RESULT], tmp_path / "out.doc")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
