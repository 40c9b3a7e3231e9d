"""`lincls predict`, with models from `lincls fit` and from Python."""

import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner

import lincls_jax as lc
from lincls_jax.cli import main

FIT = "fit", "birds.csv", "--target", "nests", "--out", "model"
SCRIPT = """
import jax, lincls_jax as lc
print("noise")
mine = lc.Model.linear(lambda z, y: jax.nn.log_sigmoid((2 * y - 1) * z))
"""


@pytest.fixture
def predict(lincls):
    def run(table, *flags, **to_csv):
        table.to_csv("new.csv", index=False, **to_csv)
        return pd.read_csv(io.StringIO(lincls("predict", "model", "new.csv", *flags).stdout))

    return run


def dummies(birds):
    return pd.get_dummies(birds[["mass", "site"]], drop_first=True)


def test_columns_match_by_name_and_the_others_are_kept(birds, lincls, predict):
    lincls(*FIT)
    found = predict(birds[["site", "ring", "mass"]].rename(columns=str.upper))
    expected = lc.LogisticRegression().fit(dummies(birds), birds.nests)
    assert list(found) == ["RING", "prediction", "p(no)", "p(Yes)"]
    assert found.RING.tolist() == birds.ring.tolist()
    assert found.prediction.tolist() == expected.predict(dummies(birds)).tolist()
    np.testing.assert_allclose(found[["p(Yes)", "p(no)"]], expected.predict_proba(dummies(birds)))


def test_a_model_from_the_command_line_predicts_labels_in_python(birds, lincls, predict):
    lincls(*FIT)
    X = dummies(birds).set_axis(["mass", "site=cape"], axis=1)
    assert lc.load("model").predict(X).tolist() == predict(birds).prediction.tolist()


def test_a_missing_column_or_an_unseen_category_is_named(birds, lincls, refusal, predict):
    lincls(*FIT)
    birds.drop(columns="mass").to_csv("new.csv", index=False)
    assert "lacks 'mass'" in refusal("predict", "model", "new.csv")
    birds.loc[1, "site"] = "reef"
    found = predict(birds, "--drop-missing")
    assert found.prediction.isna().tolist() == [i == 1 for i in range(60)]
    assert "line 3, column 'site': 'reef' was not seen" in refusal("predict", "model", "new.csv")


def test_categorical_naive_bayes_names_a_number_that_it_did_not_see(birds, lincls):
    lincls(*FIT, "--model", "categorical_nb")
    birds.assign(mass=404).to_csv("new.csv", index=False)
    assert "'mass': training did not see 404" in lincls("predict", "model", "new.csv").stderr


def test_a_label_like_a_formula_stays_text(birds, lincls):
    birds.replace({"Yes": "=1+1", "no": "<b>"}).to_csv("birds.csv", index=False)
    lincls(*FIT)
    assert ",'=1+1," in lincls("predict", "model", "birds.csv").stdout
    lincls("predict", "model", "birds.csv", "--out", "out.xlsx")
    cells = openpyxl.load_workbook("out.xlsx").active["C"][1:]
    assert {(cell.value, cell.data_type) for cell in cells} == {("=1+1", "s"), ("<b>", "s")}


@pytest.mark.parametrize("out", ["birds.csv", "model"])
def test_no_input_is_overwritten(birds, lincls, refusal, out):
    lincls(*FIT)
    before = Path(out).read_bytes()
    assert f"would overwrite {out}" in refusal("predict", "model", "birds.csv", "--out", out)
    assert Path(out).read_bytes() == before


def test_stdout_is_utf8_whatever_the_code_page(birds, lincls):
    lincls(*FIT)
    birds.assign(ring="肩锻").to_csv("new.csv", index=False)
    env = {"JAX_COMPILATION_CACHE_DIR": "", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    result = CliRunner("cp1252", env).invoke(main, ["predict", "model", "new.csv"])
    assert result.stdout_bytes.decode().count("肩锻") == 60


def test_a_file_that_is_no_model_is_refused(birds, refusal):
    assert "not a saved lincls_jax model" in refusal("predict", "birds.csv", "birds.csv")


def test_a_users_model_is_given_again_and_its_printing_stays_out(birds, lincls, refusal, predict):
    lincls(*FIT)
    built_in = predict(birds)
    Path("mine.py").write_text(SCRIPT)
    assert "built-in" in refusal("predict", "model", "birds.csv", "--model", "mine.py:mine")
    assert "noise" not in lincls(*FIT, "--model", "mine.py:mine").stdout
    assert "again with --model my_model.py:name" in refusal("predict", "model", "birds.csv")
    pd.testing.assert_frame_equal(predict(birds, "--model", "mine.py:mine"), built_in)


def test_a_python_model_reads_its_dummies_as_pandas_saves_them(birds, predict):
    X = dummies(birds)
    model = lc.LogisticRegression().fit(X, birds.nests)
    model.save("model")
    np.testing.assert_allclose(predict(X.iloc[:, ::-1]).iloc[:, 1:], model.predict_proba(X))


def test_a_python_naive_bayes_keeps_its_categories_and_takes_missing_cells(birds, predict):
    X = birds[["mass"]].assign(site=birds.site == "bay").astype({"site": "category"})
    model = lc.NaiveBayes().fit(X, birds.nests)
    model.save("model")
    X.iloc[0, 0] = X.iloc[1, 1] = np.nan
    np.testing.assert_allclose(predict(X).iloc[:, 1:], model.predict_proba(X))


def test_a_python_model_without_names_takes_columns_in_order(birds, predict, refusal):
    X = dummies(birds).astype(float)
    model = lc.LogisticRegression().fit(X.to_numpy(), birds.nests)
    model.save("model")
    expected = model.predict(X.to_numpy()).tolist()
    assert predict(X.assign(ring=birds.ring), "--drop", "ring").prediction.tolist() == expected
    assert "fitted on 2 columns without names" in refusal("predict", "model", "new.csv")
    assert predict(X[:1], "--header-row", 0, header=False).prediction.tolist() == expected[:1]
    X.to_csv("new.csv", index=False, header=False)
    assert "--header-row 0" in refusal("predict", "model", "new.csv")
