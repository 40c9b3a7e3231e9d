import datetime

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, discriminant_analysis, linear_model, naive_bayes
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import lincls_jax as lc

exam = lc.data.exam_scores()
quiet = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::lincls_jax.DegenerateDataWarning"
)


@quiet
@pytest.mark.parametrize(
    "estimator",
    [
        lc.LogisticRegression(),
        lc.LikelihoodClassifier("probit"),
        lc.Perceptron(),
        lc.GDA(shrinkage=0.1),
        lc.QDA(shrinkage=0.1),
        lc.FisherLDA(shrinkage=0.1),
        lc.GaussianNB(),
        lc.BernoulliNB(),
        lc.MultinomialNB(),
        lc.CategoricalNB(),
        lc.NaiveBayes(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learns_checks_pass(estimator):
    excused = {
        f"check_sample_weight_equivalence_on_{kind}_data": "It depends on the order of the rows."
        for kind in ("dense", "sparse")
    }
    results = check_estimator(
        estimator,
        expected_failed_checks=excused if isinstance(estimator, lc.Perceptron) else None,
        on_skip=None,
        on_fail=None,
    )
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(r["status"] == "passed" for r in results) > 50


def test_pipelines_searches_and_cross_validation():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), lc.FisherLDA(), lc.LogisticRegression()),
        {"logisticregression__l2": [0.1, 1e4]},
        scoring="neg_log_loss",
    )
    assert search.fit(exam.X, exam.y).best_params_ == {"logisticregression__l2": 0.1}
    ours = cross_val_score(lc.GDA(), exam.X, exam.y, scoring="roc_auc")
    peer = discriminant_analysis.LinearDiscriminantAnalysis()
    assert_allclose(ours, cross_val_score(peer, exam.X, exam.y, scoring="roc_auc"))


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"]),
        np.array([False, True]),
        np.array([-1, 1]),
        np.array([0.5, 1.5]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
        np.fromiter([("a", 1), ("b", 0)], object),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
    ],
    ids=str,
)
def test_labels_of_any_type_come_back_as_they_went_in(labels, tmp_path):
    lc.GDA().fit(exam.X, labels[exam.y]).save(tmp_path / "model")
    loaded = lc.load(tmp_path / "model")
    assert_array_equal(
        loaded.predict(exam.X), labels[lc.GDA().fit(exam.X, exam.y).predict(exam.X)], strict=True
    )
    assert loaded.score(exam.X, labels[exam.y]) == 0.9


def test_jax_arrays_and_typed_frames_give_numpys_answer():
    X = exam.X.round()
    expected = lc.LogisticRegression().fit(X, exam.y).predict_proba(X)
    dates = pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(X[:, 1], unit="D")
    for table, y in [
        (jnp.asarray(X), jnp.asarray(exam.y)),
        (X.astype(int).tolist(), exam.y.tolist()),
        (pd.DataFrame({"a": pd.array(X[:, 0], "Int64"), "b": dates}), pd.Categorical(exam.y)),
    ]:
        assert_allclose(
            lc.LogisticRegression().fit(table, y).predict_proba(table), expected, rtol=1e-9
        )


DATASETS = {
    name: getattr(datasets, f"load_{name}")(return_X_y=True)
    for name in ("iris", "wine", "breast_cancer", "digits")
}


@quiet
@pytest.mark.parametrize("name", DATASETS)
def test_agreement_with_scikit_learn_where_both_solve_the_same_problem(name):
    X, y = DATASETS[name]
    lda = discriminant_analysis.LinearDiscriminantAnalysis
    pairs = [
        (
            lc.LogisticRegression(l2=2.0),
            linear_model.LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12),
        ),
        (lc.GDA(), lda(solver="lsqr")),
        (lc.BernoulliNB(), naive_bayes.BernoulliNB()),
        (lc.MultinomialNB(), naive_bayes.MultinomialNB()),
    ]
    if name != "digits":  # There, some pixels are constant within a class.
        pairs.append((lc.GaussianNB(), naive_bayes.GaussianNB(var_smoothing=0)))
        pairs.append((lc.QDA(), discriminant_analysis.QuadraticDiscriminantAnalysis(tol=0)))
    for ours, peer in pairs:
        assert_allclose(
            ours.fit(X, y).predict_proba(X),
            peer.fit(X, y).predict_proba(X),
            atol=1e-6,
            err_msg=str(ours),
        )
    if name != "digits":
        ours, peer = lc.FisherLDA().fit(X, y), lda(solver="eigen").fit(X, y)
        assert_allclose(abs(ours.scalings_), abs(peer.scalings_[:, : y.max()]), rtol=1e-5)
        assert_allclose(ours.explained_variance_ratio_, peer.explained_variance_ratio_)
        assert_allclose(
            abs(ours.transform(X)), abs(peer.transform(X) - peer.transform(X).mean(0)), atol=1e-5
        )
    codes = np.array([np.unique(column.round(), return_inverse=True)[1] for column in X[:, :4].T]).T
    ours, peer = lc.CategoricalNB().fit(codes, y), naive_bayes.CategoricalNB().fit(codes, y)
    assert_allclose(ours.predict_proba(codes), peer.predict_proba(codes), atol=1e-12)


@quiet
@pytest.mark.parametrize("name", DATASETS)
@pytest.mark.parametrize(
    "estimator",
    [
        lc.LogisticRegression,
        lc.Perceptron,
        lc.GDA,
        lc.QDA,
        lc.FisherLDA,
        lc.GaussianNB,
        lc.NaiveBayes,
    ],
)
def test_default_settings_are_useful_on_held_out_rows(estimator, name):
    (X, y), estimator = DATASETS[name], estimator()
    test = np.arange(len(y)) % 5 == 0
    if name == "digits" and isinstance(estimator, lc.QDA):
        with pytest.raises(ValueError, match=r"class 0 is singular.*shrinkage"):
            estimator.fit(X, y)
        estimator.set_params(shrinkage="auto")
    assert estimator.fit(X[~test], y[~test]).score(X[test], y[test]) > 0.85
