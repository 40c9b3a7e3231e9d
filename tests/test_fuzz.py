"""Every table and every config gives a result or an `InputError`.

The suite tries a few seeds. Set LINCLS_FUZZ_SEEDS to try more.
"""

import io
import json
import os
import re
import warnings
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from random import Random
from zipfile import ZipFile, ZipInfo

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lincls_jax.data import tables
from lincls_jax.errors import InputError

SEEDS = range(int(os.environ.get("LINCLS_FUZZ_SEEDS", 40)))
WORDS = [
    *[
        "y",
        "x",
        "Total",
        "NA",
        "-",
        "+",
        "inf",
        "1e999",
        "-1e308",
        "1e-400",
        "1,234",
        "1.234,5",
        "(2)",
        "5 kg",
        "$3",
        "٣",
        "²",
        "1_0",
        "0x1F",
        "é",
        "\x00",
    ],
    *["", " ", '"', ",", ";", "\t", "\n", "\r", "\ufeff", "#", "sep=;", "=1+1", "9" * 400],
    *["2024-02-30", "1/2/3", "31 Dec 9999 99:99", "0001-01-01T00:00+23:00", "1 ſep 2020", "True"],
]
COLUMNS = [
    [0.5, -2.25, 1e308, float("nan"), float("inf")],
    [0.5, 1.5, 7.0],
    [0, 1, 2**63 - 1, -(2**63)],
    [0, 1],
    [True, False],
    ["a", "b", "A "],
    ["1,5", "2,25", "1.000"],
    ["01/02/2024", "13/02/2024", "2024-01-01"],
    [date(1, 1, 1), date(1850, 3, 1), date(9999, 12, 31)],
    [datetime(2020, 1, 1, 12), datetime(1899, 12, 31)],
    [time(1), time(2, 3)],
    [timedelta(1), timedelta(-2, 5)],
    [Decimal("0.35"), Decimal("1e20")],
    [b"a", b"\xff"],
    [[1], [2, 3]],
    [{"a": 1}, {"a": 2}],
    WORDS,
]
OPTIONS = {
    "encoding": ["utf-16", "cp1252", "utf-7", "hex", "idna", "unicode_escape", "\0", ""],
    "delimiter": ["tab", ";", " ", "\\"],
    "decimal": [".", ","],
    "date_order": ["dmy", "mdy"],
    "sheet": ["Sheet", ""],
    "header_row": [0, 1, 2, 10**30],
    "drop": [("x",), ("y",), ("",)],
    "categorical": [("x",), ("y",), ("z",)],
    "missing": [("0",), ("inf", "1/2/3"), ("a",)],
    "drop_missing": [True],
}


def draw_columns(rng):
    n = rng.choice([1, 2, 6, 6, 12, 30])
    columns = {}
    for name in "x", "z", rng.choice(["w", "w", "", "index", "prediction", "X", "1"]), "y":
        values = ["p", "q"] if name == "y" and rng.random() < 0.7 else rng.choice(COLUMNS)
        values = [*rng.sample(values, rng.randint(1, min(len(values), 4)))]
        columns[name] = rng.choices(values + [None] * (rng.random() < 0.1), k=n)
    return columns


def damaged(data, rng):
    """With a few bytes changed, cut out, repeated or inserted."""
    for _ in range(rng.choice([1, 1, 2, 5])):
        i = rng.randrange(len(data) + 1)
        j = i + rng.choice([0, 1, 1, 1, 4, 30, len(data)])
        new = [b"", data[i:j] * 2, rng.randbytes(1), rng.randbytes(1), rng.choice(WORDS).encode()]
        data = data[:i] + rng.choice(new) + data[j:]
    return data


def damaged_inside(data, rng):
    """An archive with right checksums, in which one part has a wrong number or wrong bytes."""
    with ZipFile(io.BytesIO(data)) as old, ZipFile(buffer := io.BytesIO(), "w") as new:
        names = old.namelist()
        chosen = rng.choice(names + [name for name in names if "sheets/" in name] * 9)
        for name in names:
            part = old.read(name)
            if name == chosen and rng.random() < 0.5:
                part = damaged(part, rng)
            elif name == chosen and (numbers := list(re.finditer(rb"\d+", part))):
                start, stop = rng.choice(numbers).span()
                number = rng.choice([0, -1, 99, 2**20, 2**31, 10**12, 10**30, 1e300])
                part = part[:start] + str(number).encode() + part[stop:]
            new.writestr(ZipInfo(name), part)
    return buffer.getvalue()


def draw_file(suffix, rng):
    columns, buffer = draw_columns(rng), io.BytesIO()
    if suffix == ".parquet":
        pq.write_table(pa.table(columns), buffer, compression="none")
    elif suffix == ".npz":
        for name, cells in columns.items():
            kind = rng.choice(
                [None] * 9 + ["f2", "g", ">i4", "c8", "S", "V4", "M8[Y]", "m8", "i,i"]
            )
            columns[name] = np.array(cells, object)
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                columns[name] = np.array(cells, kind)
        np.savez(buffer, **columns)
    elif suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in [columns, *zip(*columns.values(), strict=True)]:
            book.active.append(
                [repr(c) if type(c) in (list, dict, bytes) or c == "\0" else c for c in row]
            )
        if rng.random() < 0.2:
            book.active.merge_cells("A2:A4")
        book.save(saved := io.BytesIO())
        with ZipFile(saved) as old, ZipFile(buffer, "w") as new:  # Without the time of saving.
            for name in old.namelist():
                part = re.sub(rb"[\d-]{10}T[\d:]{8}Z", b"2020-01-01T00:00:00Z", old.read(name))
                new.writestr(ZipInfo(name), part)
    else:
        separator = "\t" if suffix == ".tsv" else rng.choice(",,;")
        buffer.write(
            pd.DataFrame(columns, dtype=object).to_csv(sep=separator, index=False).encode()
        )
    inside = damaged_inside if suffix in (".xlsx", ".npz") else damaged
    return rng.choice([lambda data, _: data, damaged, inside])(buffer.getvalue(), rng)


def try_table(suffix, seed, folder):
    """As `lincls fit` reads it, and then as `lincls predict` reads and writes it."""
    rng, path = Random(seed), folder / f"table{suffix}"
    path.write_bytes(draw_file(suffix, rng))
    given = {name: rng.choice(values) for name, values in OPTIONS.items() if rng.random() < 0.08}
    options = tables.ReadOptions(**given)
    column = tables.Column("x", rng.choice(["number", "date", "category"]), ("a", "b"))
    schema = tables.Schema("y", (0, 1), (column,))
    with suppress(InputError):
        training = tables.read_training(path, "y", options)
        assert np.isfinite(training.dataset().X).all()
        schema = training.schema
        json.dumps(schema.to_json())
    with suppress(InputError):
        table = tables.read_for_prediction(path, schema, options)
        result = table.result(pd.DataFrame({"prediction": schema.matrix(table.values)[:, 0]}))
        tables.write_table([result], folder / rng.choice(["out.csv", "out.xlsx", "out.parquet"]))


CONFIGS = [
    {"data": "exam_scores", "solvers": {"adam": {"learning_rate": {"log": [0.1, 1, 3]}}}},
    {"data": {"source": "gaussian_classes", "rows": 30}, "model": {"name": "gda"}, "folds": 2},
    {"data": {"source": "logistic_truth", "rows": [20], "test_rows": 5}, "seeds": {"range": 2}},
    {"data": {"source": "a.csv", "target": "y"}, "l2": [0, 1], "start": [[0, 1], {"normal": 1}]},
    {"data": ["exam_scores"], "holdout": 0.2, "train_size": [9], "trace": {"log": 5}, "steps": 9},
]
KEYS = [
    *["data", "model", "solvers", "steps", "tol", "l2", "seeds", "start", "folds", "holdout"],
    *["train_size", "trace", "source", "name", "rows", "degree", "standardize", "target", "log"],
    *["linear", "range", "every", "newton", "stochastic_ascent", "learning_rate", "batch_size"],
    *["alpha", "shrinkage", "X", "y", "encoding", "header_row", "drop"],
]
VALUES = [0, 1, 2, -1, 0.5, 1e308, 10**30, 10**400, None, True, [], {}, [[]], [1, 2, 3], [[1], 2]]
VALUES += [
    "exam_scores",
    "perceptron",
    "naive_bayes",
    "a.csv",
    "none.py:f",
    "\0.",
    "auto",
]
YAML_VALUES = [".nan", ".inf", "2024-01-01", "!!set {a}", "!!binary YQ==", "{[1]: 2}", "{1: 2}"]
YAML_VALUES += [
    "&a [*a]",
    "!!int ''",
    "!!bool x",
    "!!timestamp x",
    "!!omap [a: 1, a: 2]",
    "{<<: 1}",
]


def changed(node, rng):
    """With one value replaced, or one key added, at any depth."""
    if isinstance(node, dict) and rng.random() < 0.9:
        key = rng.choice(KEYS if not node or rng.random() < 0.3 else list(node))
        return node | {key: changed(node.get(key), rng)}
    if isinstance(node, list) and node and rng.random() < 0.7:
        i = rng.randrange(len(node))
        return [*node[:i], changed(node[i], rng), *node[i + 1 :]]
    return rng.choice([*VALUES, *["YAML"] * 5, {rng.choice(KEYS): rng.choice(VALUES)}])


def try_config(seed, folder):
    from lincls_jax.workflows.sweep import plan_sweep

    rng, path = Random(seed), folder / "sweep.yaml"
    (folder / "a.csv").write_text("x,y\n1,a\n3,b\n2,a\n2,b\n")
    text = json.dumps(changed(rng.choice(CONFIGS), rng)).replace('"YAML"', rng.choice(YAML_VALUES))
    path.write_bytes(damaged(text.encode(), rng) if rng.random() < 0.2 else text.encode())
    key = ".".join(rng.choices(KEYS[:12]) + rng.choices(KEYS, k=rng.randrange(3)))
    value = rng.choice([json.dumps(rng.choice(VALUES)), rng.choice(YAML_VALUES + WORDS)])
    with suppress(InputError):
        plan_sweep(path, [f"{key}={value}"] * (rng.random() < 0.3), lambda notice: None)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ".npz"])
def test_any_table_gives_a_result_or_an_input_error(suffix, tmp_path):
    for seed in SEEDS:
        try_table(suffix, seed, tmp_path)


def test_any_config_gives_a_plan_or_an_input_error(tmp_path):
    for seed in SEEDS:
        try_config(seed, tmp_path)


# What longer runs have found.


def edited(path, old, new):
    with ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in part for part in parts.values())
    with ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(old, new))
    return path


@pytest.mark.parametrize("shape", [b"(1000000000000,)", b"(" + b"9" * 30 + b",)", b"((2,"])
def test_an_array_with_a_damaged_shape_is_refused(tmp_path, shape):
    np.savez(tmp_path / "a.npz", x=[0.5, 1.5], y=[0, 1])
    old = b"(2,), }".ljust(60)
    with pytest.raises(InputError, match="damaged"):
        tables.read_training(edited(tmp_path / "a.npz", old, (shape + b", }").ljust(60)), "y")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"<v>45000<", b"<v>-1e300<"),
        (b"activeCell", b"activeCll"),
        (b'r="B3"', b'r="XFD1048576"'),
    ],
)
def test_a_damaged_workbook_is_refused(tmp_path, old, new):
    book = openpyxl.Workbook()
    for row in ["x", "y"], [date(2023, 3, 15), "p"], [date(1850, 1, 1), "q"]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=r"damaged|the limit is"):
        tables.read_training(edited(tmp_path / "a.xlsx", old, new), "y")


@pytest.mark.parametrize("stated", [b"\x02", b"\x08"])
def test_a_parquet_footer_with_the_wrong_number_of_rows_is_refused(tmp_path, stated):
    pq.write_table(pa.table({"x": [0.5, 1.5, 2.5], "y": [0, 1, 0]}), path := tmp_path / "a.parquet")
    path.write_bytes(
        path.read_bytes().replace(b"\x16\x06\x19\x1c", b"\x16" + stated + b"\x19\x1c", 1)
    )
    with pytest.raises(InputError, match="wrong number of rows"):
        tables.read_training(path, "y")


def test_a_time_past_the_last_date_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n2020-01-01,p\n2020-01-02,q\n31 Dec 9999 99:99,p\n")
    with pytest.raises(InputError, match=r"line 4.* is not a date"):
        tables.read_training(tmp_path / "a.csv", "y")


def test_a_name_too_long_for_the_system_is_refused():
    with pytest.raises(InputError):
        tables.read_training("a" * 5000, "y")


@pytest.mark.parametrize(
    ("cells", "written"),
    [
        ([date(2020, 1, 1), datetime(2020, 1, 1, 6)], ["2020-01-01", "2020-01-01 06:00:00"]),
        ([datetime(2020, 1, 1, 6), date(2020, 1, 1)], ["2020-01-01 06:00:00", "2020-01-01"]),
        ([1e30, 2e30], [1e30, 2e30]),
    ],
)
def test_a_workbooks_column_is_copied_to_parquet_whole(tmp_path, cells, written):
    pd.DataFrame({"x": 0.5, "z": pd.Series(cells, dtype=object)}).to_excel(tmp_path / "a.xlsx")
    schema = tables.Schema("y", (0, 1), (tables.Column("x", "number"),))
    table = tables.read_for_prediction(tmp_path / "a.xlsx", schema)
    tables.write_table([table.result(pd.DataFrame({"p": [0, 1]}))], tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["z"].to_pylist() == written


@pytest.mark.parametrize("value", ["!!bool x", "!!int ''", "!!omap [a: 1, a: 2]", "!!binary YQ=="])
def test_a_value_with_the_wrong_yaml_tag_is_refused(value):
    from lincls_jax.workflows.sweep import plan_sweep

    with pytest.raises(InputError, match=r"!!tag|valid number"):
        plan_sweep({"data": "exam_scores"}, [f"l2={value}"])
