"""`lincls fit`, and what all the commands share."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import lincls_jax as lc
from lincls_jax.data.tables import read_training
from lincls_jax.fitting.names import MODEL_NAMES
from lincls_jax.workflows.table.family import ESTIMATORS
from lincls_jax.workflows.table.fit import fit_table

FIT = "fit", "birds.csv", "--target", "nests"
PEER = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)


def matrix(birds):
    return np.c_[birds.mass, birds.site == "cape"], (birds.nests == "Yes").to_numpy(int)


def test_help_imports_no_heavy_library():
    code = "import sys, lincls_jax.cli; print({'jax', 'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_built_in_model_has_a_name_on_the_command_line():
    assert set(ESTIMATORS) == {*MODEL_NAMES, "naive_bayes"}


def test_the_fit_is_the_peers_with_no_before_yes_whatever_their_case(birds, fit_json):
    X, y = matrix(birds)
    peer, found = PEER.fit(X, y), fit_json()
    assert (found["status"], found["n_rows"]) == ("converged", 60)
    assert (found["classes"], found["features"]) == (["no", "Yes"], ["mass", "site=cape"])
    assert found["log_likelihood"] == pytest.approx(peer.predict_log_proba(X)[range(60), y].sum())
    coef = [row[0] for row in found["summary"]["data"]]
    np.testing.assert_allclose(coef, [*peer.intercept_, *peer.coef_[0]], rtol=1e-7)


def test_results_go_to_stdout_and_notices_to_stderr(birds, lincls):
    result = lincls(*FIT)
    for text in "60 rows", "category: 'bay' and 'cape'", "'Yes' against 'no'", "std err":
        assert text in result.stdout
    assert result.stderr == "Left out column 'ring': its values are all different.\n"


def test_cross_validated_scores_are_the_peers_on_the_same_folds(birds, fit_json):
    X, y = matrix(birds)
    folds = StratifiedKFold(3, shuffle=True, random_state=7)
    held_out = cross_val_predict(PEER, X, y, cv=folds, method="predict_log_proba")
    found = fit_json("--folds", 3, "--seed", 7)["cross_validation"]
    assert found["accuracy"] == (held_out.argmax(1) == y).mean()
    assert found["log_likelihood"] == pytest.approx(held_out[range(60), y].mean())


@pytest.mark.parametrize(
    ("flags", "estimator"),
    [
        (["--l2", 3], lc.LogisticRegression(l2=3)),
        (["--model", "gda", "--shrinkage", 0.5, "--ddof", 1], lc.GDA(ddof=1, shrinkage=0.5)),
        (["--model", "multinomial_nb", "--alpha", 4], lc.MultinomialNB(alpha=4)),
    ],
)
def test_flags_reach_the_estimator(birds, fit_json, flags, estimator):
    expected = estimator.fit(*matrix(birds)).log_likelihood_
    assert fit_json(*flags)["log_likelihood"] == pytest.approx(expected, rel=1e-12)


def test_a_perceptron_that_never_settles_has_not_failed_and_has_no_likelihood(birds, fit_json):
    found = fit_json("--model", "perceptron")
    assert (found["status"], found["log_likelihood"]) == ("max_steps", None)
    assert "--average gives" in found["notices"][-1]


def test_separation_is_answered_with_advice_in_flags(birds, fit_json):
    birds.assign(nests=birds.mass > 40).to_csv("birds.csv", index=False)
    found = fit_json()
    assert found["status"] == "separated"
    assert found["notices"][-1].endswith("For estimates, set --l2 above 0 or --firth.")


def test_a_diverged_fit_exits_with_1_and_keeps_the_earlier_model(birds, fit_json):
    Path("m").write_text("earlier")
    found = fit_json("--solver", "gradient_ascent", "--learning-rate", 99, "--out", "m", code=1)
    assert found["status"] == "diverged"
    assert Path("m").read_text() == "earlier"


def test_missing_cells_are_named_dropped_on_request_or_used(birds, fit_json, refusal):
    birds.assign(mass=birds.mass.mask(birds.index == 3)).to_csv("birds.csv", index=False)
    assert refusal(*FIT).endswith(
        "'mass' in line 5. Fill them in, or leave out those 1 of 60 rows with --drop-missing."
    )
    assert fit_json("--drop-missing")["n_rows"] == 59
    assert fit_json("--model", "naive_bayes")["n_rows"] == 60


def test_a_table_too_small_for_folds_is_scored_on_its_training_rows_and_says_so(birds):
    birds.assign(nests=birds.index == 5).to_csv("birds.csv", index=False)
    notices = []
    fitted = fit_table(read_training("birds.csv", "nests"), "gda", {}, notices.append)
    assert fitted.fairest_predictions(0, notices.append).describe().startswith("On the training")
    assert "the class 'True' has only one row" in notices[-1]


def test_the_readers_flags_settle_a_file(birds, fit_json):
    expected = fit_json()["log_likelihood"]
    text = birds.assign(extra=range(60), site=birds.site + "é").to_csv(sep=":", index=False)
    Path("birds.csv").write_text(text, encoding="cp1252")
    flags = "--encoding", "cp1252", "--delimiter", ":", "--drop", "extra"
    assert fit_json(*flags)["log_likelihood"] == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "logistc"], "Did you mean 'logistic'?"),
        (
            ["--model", "gda", "--l2", 1],
            "The option --l2 does not apply to gda. It is for logistic",
        ),
        (["--l2", -1], "--l2 must be a finite number from 0 up"),
        (["--learning-rate", 1], "--learning-rate needs a --solver"),
        (["--model", "mine.py:flip"], "There is no file mine.py"),
        (["--out", "./birds.csv"], "would overwrite birds.csv"),
        (["--out", "link"], "would overwrite birds.csv"),
        (["--out", "a.html", "--report", "a.html"], "would overwrite a.html"),
        (["--report", "birds.csv"], "ending in .html"),
        (["--out", "nowhere/m"], "there is no folder nowhere"),
    ],
)
def test_a_bad_flag_gets_one_line_and_harms_no_file(birds, refusal, flags, message):
    Path("link").symlink_to("birds.csv")
    assert message in refusal(*FIT, *flags)
    pd.testing.assert_frame_equal(pd.read_csv("birds.csv"), birds)


@pytest.mark.parametrize("content", [b"", b"\x89PNG\r\n\x1a\n\0\0", b'x,nests\n1,no\n2,"ye'])
def test_an_empty_binary_or_truncated_file_gets_one_line(lincls, content):
    Path("birds.csv").write_bytes(content)
    assert len(lincls(*FIT, code=2).output.splitlines()) == 1


def test_a_singular_covariance_names_the_class_and_the_flags(birds, refusal):
    birds.assign(site=birds.site.where(birds.nests == "no", "bay")).to_csv("birds.csv", index=False)
    message = refusal(*FIT, "--model", "qda")
    assert "of class 'Yes' is singular" in message
    assert message.endswith("with --drop, or give --shrinkage auto.")
