import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lincls_jax as lc

FOLDER = Path(__file__).parents[1] / "data/hard_cases"
CASES = {case["name"]: case for case in json.loads((FOLDER / "cases.json").read_text())}
ESTIMATORS = {
    "logistic": lc.LogisticRegression,
    "softmax": lc.LogisticRegression,
    "gda": lc.GDA,
    "qda": lc.QDA,
    "fisher": lc.FisherLDA,
    "gaussian_nb": lc.GaussianNB,
    "multinomial_nb": lc.MultinomialNB,
    "categorical_nb": lc.CategoricalNB,
}
LEFT_OUT = {
    "logit_dummy_trap": "'g2' is a combination of 'g0' and 'g1'",
    "gda_constant_column": "'k' is constant",
}
DIAGNOSES = {
    "logit_separation_complete": r"columns '\w+' and '\w+' \(complete separation\)",
    "logit_separation_quasi": r"column 'flag' \(quasi-complete separation",
    "softmax_one_class_separated": "quasi-complete separation",
    "logit_one_class": "one class",
    "gda_constant_within_class": "classes 0 and 1 is singular.*'flag' is constant.*shrinkage",
    "qda_singular_class": r"class \d is singular.*is a combination of.*shrinkage",
    "gda_p_gt_n": "singular.*too few rows.*shrinkage",
    "mnb_alpha_zero_impossible": "row 0 .*impossible under every class.*alpha > 0",
}


def load(case):
    table = pd.read_csv(FOLDER / case["file"], engine="pyarrow")  # Its floats are exact.
    y, weight = table.pop("y"), table.pop("w") if "w" in table else None
    X, query = table.astype(case["dtype"]), case.get("query")
    query = pd.DataFrame(query["rows"], columns=query["columns"]) if query else X
    return ESTIMATORS[case["model"]](**case["params"]), (X, y, weight), query


def test_there_are_33():
    assert len(CASES) == 33
    assert set(DIAGNOSES) == {name for name, case in CASES.items() if "diagnosis" in case["expect"]}


@pytest.mark.parametrize("name", sorted(set(CASES) - set(DIAGNOSES)))
def test_the_answer_is_right_with_no_option_set(name):
    case, expected = CASES[name], dict(CASES[name]["expect"])
    estimator, data, query = load(case)
    if name in LEFT_OUT:
        with pytest.warns(lc.DegenerateDataWarning, match=LEFT_OUT[name]):
            estimator.fit(*data)
    else:
        estimator.fit(*data)
    assert (estimator.status_, estimator.classes_.tolist()) == ("converged", case["classes"])
    tolerances = {key: expected.pop(key) for key in ("rtol", "atol")}
    found = {
        "proba": lambda: estimator.predict_proba(query),
        "log_proba": lambda: estimator.predict_log_proba(query),
        "coef": lambda: estimator.coef_,
        "intercept": lambda: estimator.intercept_,
        "loglik": lambda: estimator.log_likelihood_,
        "scalings": lambda: (
            estimator.scalings_ * np.sign(estimator.scalings_ * expected["scalings"])[0]
        ),
        "explained_variance_ratio": lambda: estimator.explained_variance_ratio_,
    }
    for key, value in expected.items():
        assert_allclose(found[key](), value, **tolerances, err_msg=key)


@pytest.mark.parametrize("name", DIAGNOSES)
def test_the_cause_is_named(name):
    estimator, data, query = load(CASES[name])
    if CASES[name]["expect"]["diagnosis"] != "separation":
        with pytest.raises(ValueError, match=DIAGNOSES[name]):
            estimator.fit(*data).predict(query)
        return
    with pytest.warns(lc.SeparationWarning, match=DIAGNOSES[name]):
        estimator.fit(*data)
    assert estimator.status_ == "separated"
    finite = ["flag" not in name for name in ["intercept", *query]]
    assert (np.isfinite(estimator.stderr_) == np.multiply(finite, "quasi" in name)).all()
    assert np.isfinite(estimator.predict_log_proba(query)).all()
