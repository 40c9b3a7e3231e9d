import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import lincls_jax as lc

rng = np.random.default_rng(0)
y = np.arange(90) % 3
X = pd.DataFrame(rng.normal(size=(90, 3)) + 0.3 * y[:, None], columns=["u", "v", "w"])
EXTRA = {
    "constant": (0.1, "'extra' is constant"),
    "constant but for rounding": (np.where(y > 0, 0.3, 0.1 + 0.2), "'extra' is constant"),
    "a copy in other units": (X.v * 1e9 + 5e12, "'extra' is a combination of 'v'"),
    "a total": (X.u + X.w, "'extra' is a combination of 'u' and 'w'"),
    "a float32 total": ((X.u + X.w).astype("float32"), "'extra' is a combination of 'u' and 'w'"),
}


@pytest.mark.parametrize("kind", EXTRA)
@pytest.mark.parametrize(
    "estimator", [lc.LogisticRegression(), lc.GDA(), lc.QDA(), lc.FisherLDA()], ids=str
)
def test_a_redundant_column_is_left_out_and_named(estimator, kind):
    wider = X.assign(extra=EXTRA[kind][0])
    with pytest.warns(lc.DegenerateDataWarning, match=EXTRA[kind][1]):
        fitted = clone(estimator).fit(wider, y)
    plain = clone(estimator).fit(X, y)
    assert (fitted.status_, fitted.left_out_) == ("converged", ["extra"])
    assert_allclose(
        fitted.decision_function(wider), plain.decision_function(X), rtol=1e-8, atol=1e-10
    )
    assert_allclose(
        [fitted.log_likelihood_, fitted.summary().aic], [plain.log_likelihood_, plain.summary().aic]
    )
    if hasattr(plain, "stderr_"):
        assert_allclose(fitted.stderr_, np.c_[plain.stderr_, [np.nan] * 2], rtol=1e-8)


def test_a_penalty_shares_the_weight_between_copies():
    both = lc.LogisticRegression(l2=2.0).fit(X.assign(extra=X.u), y)
    one = lc.LogisticRegression(l2=2.0).fit(X.assign(u=X.u * 2**0.5), y)
    assert_allclose(both.coef_[:, [0, 3]], one.coef_[:, [0, 0]] / 2**0.5, rtol=1e-9)


@pytest.mark.parametrize("estimator", [lc.LogisticRegression(), lc.GDA(), lc.QDA()], ids=str)
def test_a_signal_in_the_difference_of_two_timestamps_is_kept(estimator):
    start, duration = 1.7e9 + (1e8 * X.u).round(), (30 * X.v).round() / 8
    times, plain = np.c_[start, start + duration, X.w], np.c_[start, duration, X.w]
    expected = clone(estimator).fit(plain, y).predict_proba(plain)
    assert_allclose(clone(estimator).fit(times, y).predict_proba(times), expected, rtol=1e-5)


def test_more_columns_than_rows():
    wide, labels = rng.normal(size=(12, 20)), np.arange(12) % 2
    with pytest.warns(lc.SeparationWarning):
        assert lc.LogisticRegression().fit(wide, labels).score(wide, labels) == 1
    assert lc.GDA(shrinkage="auto").fit(wide, labels).left_out_ == []


def test_a_class_of_one_row():
    labels = np.r_[y[:-1], 3]
    with pytest.raises(ValueError, match=r"class 3 is singular.*too few rows \(1\).*shrinkage"):
        lc.QDA().fit(X, labels)
    with pytest.warns(lc.DegenerateDataWarning, match="Zero variance .* within class 3"):
        fitted = lc.GaussianNB(ddof=1).fit(X, labels)
    assert_allclose(fitted.variances_[3], X.var(ddof=0) / 2)


def spoiled(value):
    return X.mask((X.index == 7)[:, None] & (X.columns == "v"), value)


BAD = {
    "NaN in column 'v', at row 7": (spoiled(np.nan), y, None),
    "infinity in column 'v', at row 7": (spoiled(np.inf), y, np.arange(90) > 3),
    "NaN in column 'x1'": (np.ma.masked_invalid(spoiled(np.nan).to_numpy()), y, None),
    "y contains NaN or None at row 0": (X, [None, *y[1:]], None),
    "negative values at row 0": (X, y, np.arange(90) - 1),
    "sample_weight contains NaN": (X, y, np.full(90, np.nan)),
    "X has 90 rows, and y has 89": (X, y[1:], None),
    r"sample_weight has shape \(2,\)": (X, y, [1, 2]),
    "only one class, 1": (X, y, y == 1),
    "more than one column named 'u'": (X[["u", "u"]], y, None),
}


@pytest.mark.parametrize("message", BAD)
@pytest.mark.parametrize(
    "estimator", [lc.LogisticRegression, lc.Perceptron, lc.QDA, lc.BernoulliNB, lc.CategoricalNB]
)
def test_bad_input_is_refused_by_name_and_fits_nothing(estimator, message):
    estimator = estimator()
    with pytest.raises(ValueError, match=message):
        estimator.fit(*BAD[message])
    assert vars(estimator).keys() == estimator.get_params().keys()
    with pytest.raises(NotFittedError):
        estimator.predict(X)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("estimator", [lc.LogisticRegression, lc.GaussianNB, lc.BernoulliNB])
def test_a_cell_that_is_not_finite_is_named_in_a_large_input_too(estimator, value):
    data = lc.data.logistic_truth(1, rows=100_000, features=4)
    fitted = estimator().fit(data.X, data.y)
    data.X[77_777, 2] = value
    for call in fitted.predict, fitted.predict_proba, lambda X: fitted.fit(X, data.y):
        with pytest.raises(ValueError, match=r"(NaN|infinity) in column 'x2', at row 77777"):
            call(data.X)


def test_a_failed_fit_leaves_the_earlier_one_whole():
    fitted = lc.GDA().fit(X, y)
    before = fitted.predict_proba(X)
    with pytest.raises(ValueError, match="singular"):
        fitted.fit(X.assign(label=y > 0), y > 0)
    with pytest.raises(ValueError, match="but the classes are"):
        fitted.partial_fit(X, y + 1)
    assert_allclose(fitted.predict_proba(X), before, rtol=0)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (lc.LogisticRegression(l2=-1), "l2 must be"),
        (lc.LogisticRegression(solver="liblinear"), "Unknown solver 'liblinear'"),
        (lc.LogisticRegression(learning_rate=0.1), "Name a solver"),
        (lc.LogisticRegression(firth=True, solver="bfgs"), "needs solver='auto'"),
        (lc.LikelihoodClassifier("probit"), "takes two classes"),
        (lc.LikelihoodClassifier("probitt"), "Did you mean 'probit'"),
        (lc.GDA(shrinkage=2), "shrinkage"),
        (lc.GDA(priors=[0.5, 0.5]), "3 probabilities"),
        (lc.FisherLDA(n_components=3), "at most 2"),
        (lc.MultinomialNB(), "Negative values in data in columns"),
        (lc.NaiveBayes({"uu": "gaussian"}), "Did you mean 'u'"),
    ],
    ids=str,
)
def test_bad_options_are_named(estimator, message):
    with pytest.raises(lc.InputError, match=message):
        estimator.fit(X, y)


@pytest.mark.parametrize("firth", [False, True])
def test_a_column_that_is_nearly_a_total_keeps_its_signal(firth):
    estimator = lc.LogisticRegression(firth=firth)
    nearly = clone(estimator).fit(X.assign(w=X.u + X.v + 1e-10 * X.w), y)
    assert nearly.status_ == "converged"
    # The third column keeps six digits of w.
    assert_allclose(nearly.log_likelihood_, estimator.fit(X, y).log_likelihood_, rtol=1e-6)


def test_a_penalty_shares_the_weight_in_any_units():
    seconds = 1.7e9 + (1e6 * X.u).round()
    both = lc.LogisticRegression(1.0).fit(np.c_[seconds, X.v, 1000 * seconds], y)
    with pytest.warns(lc.DegenerateDataWarning):
        one = lc.LogisticRegression(1.0).fit(X.assign(u=seconds, w=0), y)
    assert both.status_ == "converged"
    assert_allclose(
        both.coef_[:, [0, 2]], np.outer(one.coef_[:, 0], [1, 1000]) / (1 + 1000**2), rtol=1e-8
    )


@pytest.mark.parametrize(
    "estimator",
    [
        lc.GDA(1, 0.1),
        lc.QDA(1, 0.1),
        lc.GaussianNB(1),
        lc.GaussianNB(1, True),
        lc.NaiveBayes(ddof=1),
    ],
    ids=str,
)
def test_weights_that_sum_to_one_leave_no_room_for_ddof(estimator):
    with pytest.raises(ValueError, match="too little weight for ddof=1"):
        estimator.fit(X, y, np.full(90, 1 / 90))


def test_naive_bayes_leaves_out_a_constant_flag():
    with pytest.warns(lc.DegenerateDataWarning, match="'flag' as constant"):
        fitted = lc.NaiveBayes().fit(X.assign(flag=0), y > 0)
    assert_allclose(
        fitted.predict_proba(X.assign(flag=0)), lc.GaussianNB().fit(X, y > 0).predict_proba(X)
    )


def test_a_placeholder_too_large_to_square_is_named():
    with pytest.raises(ValueError, match="Column 'v' holds values over 1e60"):
        lc.LogisticRegression().fit(spoiled(1e200), y)


def test_bfloat16_is_read_as_the_numbers_that_it_holds():
    short = jnp.asarray(X, jnp.bfloat16)
    assert_allclose(
        lc.GaussianNB().fit(short, y).means_,
        lc.GaussianNB().fit(np.asarray(short, float), y).means_,
    )


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_a_row_of_tiny_weight_is_not_impossible_without_smoothing(kind):
    fitted = lc.BernoulliNB(alpha=0).fit(kind([[1], [0], [1], [0]]), [0, 0, 1, 1], [1, 1e-20, 1, 1])
    assert_allclose(fitted.log_likelihood_, 3 * np.log(1 / 3))
