"""A data frame means the same from pandas, polars and Arrow."""

import datetime
import io

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.utils import compute_sample_weight

import lincls_jax as lc
from lincls_jax.cli import main
from lincls_jax.data import frames
from lincls_jax.data.arrays import as_dataset
from lincls_jax.estimators.validation import numeric_table, precision

rng = np.random.default_rng(0)
N = 150
x, days, site, shop = rng.gamma(4, size=N), *rng.integers([[400], [3], [3]], size=(3, N))
y = (x - 4 + days / 200 - site + rng.logistic(size=N) > 0) * 1
three = y + (rng.random(N) < 0.4)
FRAME = pd.DataFrame(
    {
        "x": x,
        "when": pd.to_datetime(days + 18_000, unit="D"),
        "site": np.array(["bay 2", "Bay 10", "cape"])[site],
        "shop": pd.Categorical.from_codes(shop, ["a", "b", "c"]),
    }
)
FEATURES = ("x", "when", "site=Bay 10", "site=cape", "shop=b", "shop=c")
MATRIX = np.c_[x, (days + 18_000) * 86_400, site == 1, site == 2, shop == 1, shop == 2]
LIBRARIES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "arrow batch": pa.RecordBatch.from_pandas,
    "pandas on arrow": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
}
libraries = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


def scores(fitted, X):
    return getattr(fitted, "predict_log_proba", getattr(fitted, "decision_function", None))(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        lc.LogisticRegression(),
        lc.LikelihoodClassifier("probit"),
        lc.Perceptron(max_iter=3),
        lc.GDA(),
        lc.QDA(),
        lc.FisherLDA(),
        lc.GaussianNB(),
        lc.BernoulliNB(),
        lc.MultinomialNB(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_every_library_gives_the_fit_of_seconds_and_dummies(estimator):
    plain = clone(estimator).fit(MATRIX, y)
    for convert in LIBRARIES.values():
        fitted, other = clone(estimator).fit(convert(FRAME), y), convert(FRAME.iloc[:, ::-1])
        assert (fitted._features, list(fitted.feature_names_in_)) == (FEATURES, list(FRAME))
        assert_allclose(scores(fitted, other), scores(plain, MATRIX), rtol=1e-9, atol=1e-9)
        assert fitted.score(other, pl.Series(y)) == plain.score(MATRIX, y)
        if hasattr(plain, "transform"):
            assert_allclose(fitted.transform(other), plain.transform(MATRIX), atol=1e-9)


@pytest.mark.parametrize("estimator", [lc.GDA(), lc.GaussianNB()], ids=str)
def test_a_summary_and_a_sample_count_the_dummies(estimator):
    fitted, plain = clone(estimator).fit(FRAME, y), clone(estimator).fit(MATRIX, y)
    assert "mean site=cape" in fitted.summary().table.index
    assert_allclose(fitted.summary().aic, plain.summary().aic)
    drawn = fitted.sample(20)[0]
    assert_array_equal(fitted.predict(drawn), plain.predict(drawn.to_numpy()))


@libraries
@pytest.mark.parametrize("estimator", [lc.NaiveBayes(), lc.CategoricalNB()], ids=str)
def test_naive_bayes_keeps_its_categories_and_skips_an_unseen_one(estimator, convert):
    X = FRAME.assign(x=x > 4, when=pd.to_datetime(days // 100, unit="D").date)
    fitted, unseen = clone(estimator).fit(X, y), convert(X.assign(site="reef"))
    expected = clone(estimator).fit(X.drop(columns="site"), y).predict_proba(X.drop(columns="site"))
    assert_allclose(fitted.predict_proba(unseen), expected)
    assert_allclose(clone(estimator).fit(convert(X), y).predict_proba(X), fitted.predict_proba(X))


MOMENT = datetime.datetime(2001, 9, 9, 1, 46, 40)
TIMES = [
    *((MOMENT, pa.timestamp(unit), 1e9) for unit in ("s", "ms", "us", "ns")),
    (MOMENT.replace(tzinfo=datetime.UTC), pa.timestamp("us", "Asia/Tokyo"), 1e9),
    *((datetime.date(1970, 1, 3), kind, 172_800) for kind in (pa.date32(), pa.date64())),
    *((datetime.timedelta(minutes=2), pa.duration(unit), 120) for unit in ("s", "ms", "ns")),
    (datetime.time(1, 0, 30), pa.time64("us"), 3630),
]


@pytest.mark.parametrize(("value", "kind", "seconds"), TIMES, ids=[str(case[1]) for case in TIMES])
def test_a_time_is_seconds_in_any_unit_or_zone(value, kind, seconds):
    table = pa.table({"t": pa.array([value, None], kind)})
    for X in (
        table,
        pl.from_arrow(table),
        table.to_pandas(),
        table.to_pandas(types_mapper=pd.ArrowDtype),
        pd.DataFrame({"t": [value, None]}, dtype=object),
    ):
        assert_array_equal(numeric_table(frames.as_pandas(X)), [[seconds], [np.nan]])


def test_a_period_is_its_start_and_a_huge_integer_is_a_float():
    assert numeric_table(pd.DataFrame({"t": [pd.Period("1970-02")]})) == 31 * 86_400
    assert (
        numeric_table(frames.as_pandas(pl.DataFrame({"n": [2**80]}, {"n": pl.Int128}))) == 2.0**80
    )


@libraries
def test_a_float32_total_is_redundant_in_any_library(convert):
    X = FRAME[["site", "x"]].assign(z=days / 7, total=np.float32(x + days / 7))
    with pytest.warns(lc.DegenerateDataWarning):
        assert lc.GDA().fit(convert(X), y).left_out_ == ["total"]


def test_nullable_and_sparse_columns_keep_their_precision():
    X = pd.DataFrame(np.ones((1, 2))).astype({0: "Float32", 1: "Sparse[float32]"})
    assert_array_equal(precision(X, None), [2.0**-23] * 2)


def test_a_frame_of_numbers_is_not_copied():
    cells = np.asfortranarray(MATRIX)
    for X in pd.DataFrame(cells, copy=False), pl.from_numpy(cells):
        fitted = lc.GaussianNB().fit(X, y)
        assert np.shares_memory(fitted._read(X)[1], X.to_numpy())


@pytest.mark.parametrize(
    "names",
    [[2019, 2020], [0, 1], [1, 0], ["a", 7], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)])],
    ids=str,
)
def test_columns_are_matched_by_names_of_any_type(names, tmp_path):
    X = pd.DataFrame(MATRIX[:, :2], columns=names)
    lc.GDA().fit(X, y).save(tmp_path / "model")
    fitted, expected = (
        lc.load(tmp_path / "model"),
        lc.GDA().fit(X.values, y).predict_proba(X.values),
    )
    for other in X.iloc[:, ::-1], pl.DataFrame({str(k): X[k] for k in X.columns[::-1]}), X.values:
        assert_allclose(fitted.predict_proba(other), expected)
    with pytest.raises(lc.InputError, match=r"lacks .* also has '8' and '9'"):
        fitted.predict(X.set_axis([8, 9], axis=1))


@pytest.mark.parametrize(
    ("column", "dummies"),
    [
        (pd.Categorical.from_codes(site, [30, 10, 20]), ["10", "20"]),
        (pd.Categorical.from_codes(site + 1, ["unused", "z", "y", "x"]), ["y", "x"]),
        (pd.cut(site, [-1, 0, 1, 2]), ["(0, 1]", "(1, 2]"]),
        (pl.Series(np.array(["z", "y", "x"])[site], dtype=pl.Enum(["z", "y", "x"])), ["y", "x"]),
        (pl.Series(np.array(["p", "q", "r"])[site], dtype=pl.Categorical), ["q", "r"]),
    ],
    ids=["numbers", "unused", "intervals", "enum", "polars categorical"],
)
def test_the_first_category_is_the_reference_and_is_saved(column, dummies, tmp_path):
    X = (pl if isinstance(column, pl.Series) else pd).DataFrame({"c": column})
    lc.LogisticRegression().fit(X, y).save(tmp_path / "model")
    fitted, share = lc.load(tmp_path / "model"), np.bincount(site, y) / np.bincount(site)
    log_odds = np.log(share / (1 - share))
    assert list(fitted.summary().table.index[1:]) == [f"c={label}" for label in dummies]
    assert_allclose(fitted.coef_[0], log_odds[1:] - log_odds[0], rtol=1e-7)
    assert_allclose(fitted.predict_proba(X[3:4])[0, 1], share[site[3]], rtol=1e-7)


def test_a_row_of_weight_zero_adds_no_category():
    fitted, kept = lc.GDA().fit(FRAME, y, site > 0), site > 0
    assert_allclose(fitted.coef_, lc.GDA().fit(FRAME[kept], y[kept]).coef_)


@pytest.mark.filterwarnings("ignore::lincls_jax.DegenerateDataWarning")
def test_partial_fit_takes_a_declared_category_that_comes_late():
    fitted = lc.GDA()
    for rows, convert in (shop < 2, LIBRARIES["pandas"]), (shop == 2, pl.from_pandas):
        fitted.partial_fit(convert(FRAME[rows]), y[rows], [0, 1])
    assert_allclose(fitted.coef_, lc.GDA().fit(MATRIX, y).coef_, rtol=1e-8)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (FRAME.assign(site="reef"), "'site' holds 'reef', not seen in training"),
        (pl.from_pandas(FRAME.assign(shop="d")), "'shop' holds 'd', not seen in training"),
        (FRAME.assign(site=FRAME.site.mask(FRAME.index == 3)), "NaN in columns 'site=.* at row 3"),
        (FRAME.assign(x="tall"), "'x' is not numeric"),
        (FRAME.drop(columns="shop"), "lacks 'shop'"),
        (pl.from_pandas(FRAME).lazy(), "collect"),
        (pa.table([x, x], names=["x", "x"]), "more than one column named 'x'"),
        (FRAME[:0], "X is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_new_rows_that_do_not_fit_the_encoding_are_named(X, message):
    fitted = lc.GDA().fit(FRAME, y)
    for call in fitted.predict, lambda X: fitted.partial_fit(X, y[: getattr(X, "shape", [N])[0]]):
        with pytest.raises(lc.InputError, match=message):
            call(X)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (FRAME.assign(ring=x.astype(str)), "'ring' has 150 different values .* like an ID"),
        (FRAME.assign(size=[1, "large"] * 75), "'size' is not numeric"),
        (FRAME[[]].assign(site="bay"), "only one value in 'site'"),
        (FRAME[["x", "site"]].to_numpy(), "only from a data frame"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_that_is_no_category_is_refused(X, message):
    with pytest.raises(lc.InputError, match=message):
        lc.GDA().fit(X, y)


@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_an_index_in_another_order_is_refused_with_both_ways_out(name):
    X, fitted = FRAME.sort_values("x"), lc.GDA().fit(FRAME, y)
    given = {"y": y[X.index], name: pd.Series(y + (name != "y"))}
    for call in lc.GDA().fit, fitted.partial_fit, fitted.score:
        with pytest.raises(lc.InputError, match=rf"{name}\.loc\[X\.index\].*{name}\.to_numpy\(\)"):
            call(X, **given)
    unrelated = pd.Series(y[X.index], np.arange(N) + 1)
    assert_allclose(lc.GDA().fit(X, unrelated).coef_, fitted.coef_)
    assert_allclose(lc.GDA().fit(pl.from_pandas(X), pd.Series(y).loc[X.index]).coef_, fitted.coef_)


@libraries
def test_a_sweep_reads_a_frame_as_the_estimators_do(convert):
    data = as_dataset(convert(FRAME), pl.Series(y))
    assert data.features == FEATURES
    assert_array_equal(data.X, MATRIX)
    assert_array_equal(as_dataset(convert(FRAME), y, "codes").X[:, 2:], np.c_[site, shop])
    with pytest.raises(lc.InputError, match="index of X in another order"):
        as_dataset(FRAME[::-1], pd.Series(y))


class InOrder(lc.LikelihoodClassifier):
    _sees_order = True


def ranked(params, x, y):
    """Adjacent-category logits, which depend on the order of the classes."""
    return jax.nn.log_softmax(np.arange(3) * (params[0] + params[1] * x[0]))[y]


@pytest.mark.parametrize(
    ("model", "codes", "levels"),
    [
        (lc.Model(ranked, lambda p, k: np.zeros(2)), three, ["low", "mid", "high"]),
        (lc.Model.linear(lambda z, y: y * z - jax.nn.softplus(z)), y, ["well", "ill"]),
    ],
    ids=["three", "two"],
)
def test_a_model_sees_an_ordered_y_in_order_and_predicts_in_sorted_order(
    model, codes, levels, tmp_path
):
    X, names = x[:, None], np.array(levels)
    plain = lc.LikelihoodClassifier(model).fit(X, codes)
    for labels in (
        pd.Categorical(names[codes], ["unused", *levels], ordered=True),
        pl.Series(names[codes], dtype=pl.Enum(levels)),
    ):
        fitted = InOrder(model).fit(X, labels)
        assert fitted.classes_.tolist() == sorted(levels)
        assert fitted.classes_[fitted._order_].tolist() == levels
        assert_allclose(fitted.predict_proba(X), plain.predict_proba(X)[:, names.argsort()])
        assert_array_equal(fitted.predict(X), names[plain.predict(X)])
    if len(levels) == 2:
        assert_allclose(fitted.decision_function(X), -plain.decision_function(X))


def test_a_categorical_y_records_its_levels_and_changes_no_prediction():
    labels = pd.Categorical.from_codes(three, ["b", "c", "a"])
    plain = lc.GDA().fit(MATRIX, np.asarray(labels))
    assert plain._levels_ is None
    for given in labels, pd.Series(labels), pa.array(labels), pa.chunked_array([pa.array(labels)]):
        fitted = lc.GDA().fit(MATRIX, given)
        assert (fitted._levels_.tolist(), fitted._order_) == ([1, 2, 0], None)
        assert_array_equal(fitted.predict_proba(MATRIX), plain.predict_proba(MATRIX))


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 2: 0.5}], ids=str)
def test_class_weight_is_scikit_learns(class_weight):
    X, weight = x[:, None], np.arange(N) % 3
    ours = lc.LogisticRegression(l2=1.0)
    ours.class_weight = class_weight
    peer = linear_model.LogisticRegression(
        class_weight=class_weight, solver="newton-cholesky", tol=1e-12
    )
    assert_allclose(*(e.fit(X, three, weight).predict_proba(X) for e in (ours, peer)), atol=1e-8)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_perceptron_takes_class_weight():
    weighted = lc.Perceptron(max_iter=3).fit(MATRIX, y, compute_sample_weight("balanced", y))
    balanced = lc.Perceptron(max_iter=3, class_weight="balanced")
    assert_allclose(balanced.fit(MATRIX, y).coef_, weighted.coef_)
    with pytest.raises(lc.InputError, match="needs all the rows"):
        balanced.partial_fit(MATRIX, y)
    for given, message in [
        ("even", "'balanced' or a dict"),
        ({2: 1}, "names 2"),
        ({0: -1}, "from 0"),
    ]:
        with pytest.raises(lc.InputError, match=message):
            lc.Perceptron(class_weight=given).fit(MATRIX, y)


@pytest.fixture
def lincls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = {"JAX_COMPILATION_CACHE_DIR": "", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    return lambda *args: CliRunner(env=env).invoke(main, args, catch_exceptions=False)


def probabilities(result):
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout))[["p(0)", "p(1)"]]


@pytest.mark.parametrize("estimator", [lc.GDA(), lc.NaiveBayes()], ids=str)
def test_the_command_line_reads_a_file_by_a_python_models_encoding(estimator, lincls):
    X = FRAME.assign(
        shop=pd.Categorical.from_codes(shop, [30, 10, 20]), site=FRAME.site.replace("cape", "NA")
    )
    fitted = clone(estimator).fit(X, y)
    fitted.save("model")
    for table in X.iloc[:, ::-1], X.assign(when=MATRIX[:, 1]):
        table.to_csv("new.csv", index=False)
        assert_allclose(
            probabilities(lincls("predict", "model", "new.csv")), fitted.predict_proba(X)
        )
    table.assign(site="reef").to_csv("new.csv", index=False)
    assert "'reef' (like 149 more) was not seen" in lincls("predict", "model", "new.csv").stderr


@pytest.mark.parametrize("model", ["gda", "naive_bayes"])
def test_a_model_from_the_command_line_reads_a_frame_as_it_read_the_file(model, lincls):
    FRAME.assign(y=y).to_csv("a.csv", index=False)
    lincls("fit", "a.csv", "--target", "y", "--model", model, "--out", "model")
    expected = probabilities(lincls("predict", "model", "a.csv"))
    assert_allclose(lc.load("model").predict_proba(pl.from_pandas(FRAME)), expected)
