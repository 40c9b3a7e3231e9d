"""A Parquet table that stays on disk gives what the same table gives in memory."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lincls_jax as lc
from lincls_jax.data import arrow
from lincls_jax.data.tables import ReadOptions, limits, read_training, roles

FIT = "fit", "birds.parquet", "--target", "nests", "--json", "--out", "model"
PREDICT = "predict", "model", "birds.parquet"


@pytest.fixture
def to_disk(monkeypatch):
    """From this call on, every table is too large to hold, and is read a few rows at a time."""

    def switch(block_cells=60):
        monkeypatch.setattr(limits, "MAX_HELD_CELLS", 0)
        monkeypatch.setattr(limits, "MAX_CELLS", block_cells)
        monkeypatch.setattr(arrow, "BLOCK_CELLS", block_cells)

    return switch


@pytest.fixture
def gappy(birds):
    """Sorted, so that the first block has one class and one site. The first rows lack a mass."""
    table = birds.sort_values(["nests", "site"], ignore_index=True)
    table.loc[:11, "mass"] = np.nan
    table.to_parquet("birds.parquet", row_group_size=25)
    return table


@pytest.mark.parametrize("model", ["logistic", "bernoulli_nb", "naive_bayes", "categorical_nb"])
def test_the_fit_and_its_notices_are_the_same(gappy, lincls, to_disk, model):
    def fit():
        result = lincls(*FIT, "--model", model, "--drop-missing")
        return json.loads(result.stdout), vars(lc.load("model")), result.stderr

    expected, saved, _ = fit()
    to_disk()
    found, state, log = fit()
    assert "4 of 4 columns checked" in log
    assert (state["schema_"], state.keys()) == (saved["schema_"], saved.keys())
    tables = [pd.DataFrame(**facts.pop("summary")) for facts in (found, expected)]
    pd.testing.assert_frame_equal(*tables, rtol=1e-7)
    for name in "log_likelihood", "aic", "bic":
        assert found.pop(name) == pytest.approx(expected.pop(name), rel=1e-12)
    assert found == expected


def test_every_kind_of_column_gives_the_same_matrix(tmp_path, to_disk):
    n, path = 24, tmp_path / "a.parquet"
    frame = pd.DataFrame(
        {
            "price": [Decimal(i * i) / 100 for i in range(n)],
            "seen": pd.date_range("2024-01-01", periods=n, freq="7h", tz="Asia/Tokyo"),
            "written": ["01/02/2024"] * (n - 1) + ["01/13/2024"],
            "flag": [True, False, False] * (n // 3),
            "level": pd.Categorical([10, 2] * (n // 2)),
            "site": ["reef", *["bay"] * 11, "Bay", "NA", *["cape"] * 10],
            "size": [-999, *range(n - 1)],
            "empty": None,
            "y": ["lost", *["a", "b"] * 11, None],
        },
        np.arange(n)[::-1] ** 2,
    )
    frame.to_parquet(path)
    options = ReadOptions(missing=("-999",), drop_missing=True)
    held = read_training(path, "y", options, in_blocks=True)
    to_disk(36)
    stored = read_training(path, "y", options, in_blocks=True)
    blocks = [stored.schema.matrix(block.values()) for block in stored.values.blocks()]
    assert (stored.schema, stored.notices) == (held.schema, held.notices)
    assert stored.schema.classes == ("a", "b")
    assert [len(block) for block in blocks] == [4, 4, 4, 4, 4, 1]
    assert blocks[0][0].tolist() == [0.01, 19722 + 22 / 24, 19724, 0, 0, 0, 0]
    np.testing.assert_array_equal(stored.y, held.y)
    to_disk(1000)
    np.testing.assert_array_equal(np.concatenate(blocks), held.dataset().X)


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_predictions_are_the_same_though_a_block_has_no_usable_row(gappy, lincls, to_disk, out):
    read = pd.read_csv if out == "out.csv" else pd.read_parquet
    lincls(*FIT, "--drop-missing")
    lincls(*PREDICT, "--drop-missing", "--out", out)
    expected = read(out)
    to_disk()
    assert "60 of 60 rows predicted" in lincls(*PREDICT, "--drop-missing", "--out", out).stderr
    pd.testing.assert_frame_equal(read(out), expected, rtol=1e-12)
    assert expected.prediction.isna().sum() == 12


def test_text_saved_as_views_is_copied_to_the_predictions(birds, lincls):
    rings = pa.array(birds.ring.tolist(), pa.string_view())
    try:
        pq.write_table(pa.table(birds).set_column(0, "ring", rings), "birds.parquet")
    except pa.ArrowNotImplementedError:
        pytest.skip("this pyarrow cannot write views")
    lincls(*FIT)
    assert "\nR59," in lincls(*PREDICT).stdout


def test_a_late_fault_is_named_before_anything_is_written(birds, lincls, refusal, to_disk):
    birds.to_parquet("birds.parquet")
    lincls(*FIT)
    birds.assign(site=[*birds.site[1:], "reef"]).to_parquet("birds.parquet")
    to_disk()
    assert "row 60, column 'site': 'reef' was not seen" in refusal(*PREDICT)


def test_a_block_does_not_guess_the_decimal_mark(birds, refusal, to_disk):
    birds.assign(mass=["1,5", *["1,250", "2,500"] * 29, "3"]).to_parquet("birds.parquet")
    to_disk()
    assert "could be 2500 or 2.5. Give --decimal" in refusal(*FIT)


def test_ids_are_judged_by_the_first_rows(birds, lincls, refusal, to_disk, monkeypatch):
    monkeypatch.setattr(roles, "_HEAD", 30)
    monkeypatch.setattr(roles, "_SAMPLE", 10)
    monkeypatch.setattr(limits, "MAX_CATEGORIES", 5)
    to_disk()
    birds.to_parquet("birds.parquet")
    assert "'ring': its first 30 values are all different" in lincls(*FIT).stderr
    birds.assign(ring=birds.ring.str[:2] + birds.site).to_parquet("birds.parquet")
    assert "'ring' has too many different values" in refusal(*FIT)


@pytest.mark.parametrize("flag", ["--cv", "--report", "--solver=newton", "--model=perceptron"])
def test_what_needs_the_table_in_memory_says_so(gappy, refusal, to_disk, flag):
    to_disk()
    assert "without --folds, --report, --solver or the perceptron" in refusal(*FIT, flag)


def test_a_folder_is_one_table_and_is_not_written_into(birds, lincls, refusal):
    birds.to_parquet("parts", partition_cols=["nests"])
    facts = json.loads(lincls("fit", "parts", *FIT[2:]).stdout)
    assert (facts["n_rows"], facts["classes"]) == (60, ["no", "Yes"])
    assert "would add to the table" in refusal("predict", "model", "parts", "--out", "parts/p.csv")
    assert not Path("parts/p.csv").exists()
