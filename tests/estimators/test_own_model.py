import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from statsmodels.miscmodels.ordinal_model import OrderedModel

import lincls_jax as lc
from lincls_jax.backend.arrays import flat

exam = lc.data.exam_scores()
X, y = exam.X, exam.y
Z = lc.data.FeatureMap.fit(X, standardize=True)(X)


def probit(z, y):
    return jax.scipy.stats.norm.logcdf(jnp.where(y == 1, z, -z))


def cloglog(z, y):
    return jnp.where(y == 1, jnp.log(-jnp.expm1(-jnp.exp(z))), -jnp.exp(z))


def logit(z, y):
    return y * z - jnp.logaddexp(0, z)


def flipped(z, y, rate):
    return jnp.log(rate + (1 - 2 * rate) * jax.nn.sigmoid(jnp.where(y == 1, z, -z)))


def plain(log_prob, **keywords):
    def init(n_features, n_classes):
        return {"b": 0, "w": jnp.zeros(n_features)}

    return lc.Model(lambda p, x, y: log_prob(x @ p["w"] + p["b"], y), init, **keywords)


FLIP = lc.Model.linear(flipped, -2.0, lambda free: lc.constraints.unit_interval(free) / 2)
LOGIT = plain(logit, penalize=["w"])


@pytest.mark.parametrize("make", [lc.Model.linear, plain])
@pytest.mark.parametrize(("log_prob", "link"), [(probit, "Probit"), (cloglog, "CLogLog")])
def test_a_users_link_matches_statsmodels(log_prob, link, make):
    fitted = lc.LikelihoodClassifier(make(log_prob)).fit(X, y)
    glm = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(getattr(sm.families.links, link)()))
    theirs = glm.fit(tol=1e-14)
    assert_allclose(flat(fitted.params_), theirs.params, rtol=1e-6)
    observed = np.linalg.inv(-glm.hessian(theirs.params, observed=True))
    assert_allclose(flat(fitted.stderr_), np.sqrt(observed.diagonal()), rtol=1e-6)
    assert_allclose(fitted.predict_proba(X)[:, 1], theirs.fittedvalues, atol=1e-7)


def test_an_ordinal_model_has_one_score_for_three_classes():
    def log_prob(z, y, gap):
        above = jnp.array([1, jax.nn.sigmoid(z), jax.nn.sigmoid(z - gap), 0])
        return jnp.log(above[y] - above[y + 1])

    grades = np.digitize(Z.sum(1) + np.random.default_rng(0).logistic(size=100), [-1, 1])
    fitted = lc.LikelihoodClassifier(lc.Model.linear(log_prob, 0.0, lc.constraints.positive)).fit(
        X, grades
    )
    theirs = OrderedModel(grades, X, distr="logit").fit(method="newton", disp=0)
    assert_allclose(fitted.predict_proba(X), theirs.predict(X), atol=1e-6)
    # statsmodels fits the gap's logarithm too, and its Hessian is by finite differences.
    assert_allclose(fitted.stderr_.extra, np.exp(theirs.params[3]) * theirs.bse[3], rtol=1e-4)
    assert_allclose(fitted.summary().table.iloc[-1, 4:6], np.exp(theirs.conf_int()[3]), rtol=1e-4)


@pytest.mark.parametrize("solver", ["auto", "bfgs"])
def test_weights_penalties_and_solvers_work_as_for_a_built_in_model(solver):
    weight = np.arange(100) % 3
    own = lc.LikelihoodClassifier(LOGIT, 2.0, solver).fit(Z, y, weight)
    built_in = lc.LogisticRegression(2.0).fit(Z, y, weight)
    assert_allclose(own.predict_proba(Z), built_in.predict_proba(Z), rtol=1e-7)
    assert_allclose(flat(own.stderr_), built_in.stderr_[0], rtol=1e-7)
    assert_allclose(own.summary().aic, built_in.summary().aic)


def test_cross_validation_traces_the_model_no_more_than_one_fit_does():
    calls = []
    model = lc.Model.linear(lambda z, y: calls.append(1) or logit(z, y))
    lc.LikelihoodClassifier(model, l2=1.0).fit(X, y).predict(X)
    calls.clear()
    assert cross_val_score(lc.LikelihoodClassifier(model, l2=3.0), X, y, cv=7).mean() > 0.85
    assert not calls


def test_a_generative_model_with_constraints_has_the_textbooks_errors():
    def log_likelihood(p, x, y):
        density = jax.scipy.stats.multivariate_normal.logpdf(x, p["means"][y], p["cov"])
        return jnp.log(p["priors"][y]) + density

    def init(n_features, n_classes):
        return {
            "means": np.zeros((n_classes, n_features)),
            "cov": np.zeros(3),
            "priors": np.zeros(1),
        }

    def constrain(free):
        return free | {
            "cov": lc.constraints.covariance(free["cov"]),
            "priors": lc.constraints.simplex(free["priors"]),
        }

    fitted = lc.LikelihoodClassifier(lc.Model(log_likelihood, init, constrain)).fit(X, y)
    gda = lc.GDA().fit(X, y)
    S = gda.covariance_
    assert_allclose(fitted.predict_proba(X), gda.predict_proba(X), rtol=1e-8)
    assert_allclose(fitted.stderr_["priors"] ** 2, 0.6 * 0.4 / 100)
    assert_allclose(fitted.stderr_["means"] ** 2, S.diagonal() / [[40], [60]])
    assert_allclose(fitted.stderr_["cov"] ** 2, (S**2 + np.outer(S.diagonal(), S.diagonal())) / 100)


def test_the_flip_rates_intervals_cover_about_95_percent_of_the_time():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        X = rng.normal(size=(2000, 2))
        y = (rng.logistic(size=2000) < X @ [4, -3]) ^ (rng.random(2000) < 0.1)
        table = lc.LikelihoodClassifier(FLIP).fit(X, y).summary().table
        covered.append((table["2.5%"] < [0, 4, -3, 0.1]) & (table["97.5%"] > [0, 4, -3, 0.1]))
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=3 * np.sqrt(0.95 * 0.05 / 400))


def product(start):
    def log_likelihood(p, x, y):
        return logit(p["a"] * p["b"] * x[0] + p["c"] * x[1], y)

    return lc.Model(log_likelihood, lambda n_features, n_classes: {"a": start, "b": start, "c": 0})


@pytest.mark.parametrize(
    ("model", "status", "names"),
    [
        (product(1), "singular", ["a", "b"]),
        (product(0), "saddle", ["a", "b"]),
        (
            lc.Model.linear(lambda z, y, e: logit(z + e["shift"], y), {"shift": 0.0}),
            "singular",
            ["intercept", "shift"],
        ),
        (lc.Model.linear(lambda z, y, e: logit(z, y), {"unused": 1.0}), "singular", ["unused"]),
    ],
)
def test_a_fit_that_is_no_maximum_says_why_and_names_the_parameters(model, status, names):
    with pytest.warns(ConvergenceWarning, match=f"{status}.*{names[-1]}"):
        fitted = lc.LikelihoodClassifier(model).fit(Z, y)
    assert (fitted.status_, fitted.unidentified_) == (status, names)
    assert np.isnan(flat(fitted.stderr_)).all()
    assert "no standard errors" in str(fitted.summary())


def test_a_parameter_at_the_edge_of_its_range_is_named():
    with pytest.warns(ConvergenceWarning, match="'extra' is not identified, or at the edge"):
        fitted = lc.LikelihoodClassifier(FLIP).fit(X, y)
    assert_allclose(fitted.params_.coef, lc.LogisticRegression().fit(X, y).coef_[0], rtol=1e-6)


@pytest.mark.parametrize("model", [LOGIT, lc.Model.linear(logit)])
def test_separation_is_named_for_a_users_model_too(model):
    frame = pd.DataFrame({"flag": y * (Z[:, 0] > 1), "z": Z[:, 1]})
    with pytest.warns(lc.SeparationWarning, match="'flag'"):
        assert lc.LikelihoodClassifier(model).fit(frame, y).status_ == "separated"


@pytest.mark.parametrize(
    ("estimator", "labels", "message"),
    [
        (
            plain(lambda z, y: jnp.ones(2) * z),
            y,
            r"must return a scalar, but returned shape \(2,\)",
        ),
        (plain(lambda z, y: jnp.log(z - 1)), y, "log-likelihood is NaN at the starting parameters"),
        (lc.Model.linear(lambda z, y: jnp.log(z)), y, "log-likelihood is infinite at the starting"),
        (plain(lambda z, y: -jnp.sqrt(z**2)), y, "gradient of the log-likelihood is NaN"),
        (plain(lambda z, y: z if y == 1 else -z), y, "cannot trace.*jnp.where"),
        (plain(lambda z, y: np.log1p(z)), y, "cannot trace.*jax.numpy"),
        (lc.Model(lambda p, x, y: p["w"], lambda p, k: {"v": 1}), y, "failed: KeyError: 'w'"),
        (plain(logit, penalize="W"), y, "Unknown parameter to penalize 'W'"),
        (LOGIT, np.arange(100) % 3, "Only binary.*3 classes"),
    ],
)
def test_a_mistake_in_the_model_is_explained(estimator, labels, message):
    with pytest.raises(lc.InputError, match=message):
        lc.LikelihoodClassifier(estimator).fit(Z, labels)


def test_a_penalty_needs_something_to_penalize():
    with pytest.raises(lc.InputError, match="penalize"):
        lc.LikelihoodClassifier(plain(logit), l2=1).fit(Z, y)


def test_loading_needs_the_same_model_again(tmp_path):
    fitted = lc.LikelihoodClassifier(LOGIT).fit(Z, y)
    fitted.save(path := tmp_path / "model")
    loaded = lc.load(path, model=LOGIT)
    assert_array_equal(loaded.predict_proba(Z), fitted.predict_proba(Z))
    assert_array_equal(loaded.stderr_["w"], fitted.stderr_["w"])
    for other, message in [
        (None, "Supply the model"),
        (FLIP, "its parameters are"),
        (plain(probit), "other log-lik"),
    ]:
        with pytest.raises(lc.InputError, match=message):
            lc.load(path, model=other)


def test_a_model_that_was_also_jitted_in_float32_still_fits():
    scale = np.array([1.0, 2.0])
    model = lc.Model(lambda p, x, y: logit((x * scale) @ p, y), lambda p, k: np.zeros(p))
    jitted = jax.jit(model.log_likelihood)
    jitted(np.zeros(2), Z[0], 1)
    fitted = lc.LikelihoodClassifier(model).fit(Z, y)
    expected = lc.LogisticRegression(fit_intercept=False).fit(Z * scale, y)
    assert_allclose(fitted.params_, expected.coef_[0], rtol=1e-9)
    assert_allclose(fitted.summary().table["std err"], expected.stderr_[0, 1:], rtol=1e-9)


def test_auto_leaves_a_saddle_at_the_start_for_a_maximum():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = (rng.logistic(size=2000) < X @ [4, -3]) ^ (rng.random(2000) < 0.1)
    from_half = lc.LikelihoodClassifier(lc.Model.linear(flipped, 0.0, jax.nn.sigmoid)).fit(X, y)
    assert_allclose(
        flat(from_half.params_),
        flat(lc.LikelihoodClassifier(FLIP).fit(X, y).params_),
        rtol=1e-7,
    )


def test_a_loss_in_place_of_a_likelihood_is_suspected():
    with pytest.warns(ConvergenceWarning, match="is it a loss"):
        lc.LikelihoodClassifier(lc.Model.linear(lambda z, y: -logit(z, y))).fit(X, y)


def test_a_model_that_is_refused_leaves_its_arrays_usable_in_float32():
    units = np.ones(2)
    model = lc.Model(lambda w, x, y: max((w * units) @ x, 0), lambda p, _: np.zeros(p))
    with pytest.raises(lc.InputError, match="cannot trace") as kept:  # As a notebook keeps it.
        lc.LikelihoodClassifier(model).fit([[0, 1], [1, 0]], [0, 1])
    assert kept.value.__cause__
    assert jax.jit(lambda a: a * units)(jnp.ones(2)).dtype == np.float32
