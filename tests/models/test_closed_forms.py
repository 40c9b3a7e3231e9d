"""Each closed form against its own likelihood or ratio."""

import re
from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lincls_jax as lc
from lincls_jax import models
from lincls_jax.backend.arrays import flat
from lincls_jax.fitting.predict import class_scores
from lincls_jax.rows.sources import place
from lincls_jax.solvers.loop import run

pytestmark = pytest.mark.usefixtures("x64")
rng = np.random.default_rng(0)
y = rng.integers(3, size=120)
w = rng.uniform(0.5, 2, size=120)
real = rng.normal(size=(120, 3)) @ np.tri(3) + rng.normal(size=(3, 3))[y]
counts = rng.poisson(1 + y[:, None] * [0.0, 0.5, 0.2]) * 1.0
codes = np.c_[rng.integers(2, size=120), rng.integers(4, size=120), rng.integers(3, size=120)] * 1.0

LIKELIHOODS = {  # A new closed form joins here.
    "gda": (models.gda.model, real, {}),
    "qda": (models.qda.model, real, {}),
    "gaussian_nb": (models.gaussian_nb.model, real, {}),
    "bernoulli_nb": (models.bernoulli_nb.model, counts, {"alpha": 0}),
    "multinomial_nb": (models.multinomial_nb.model, counts, {"alpha": 0}),
    "categorical_nb": (models.categorical_nb.model((2, 4, 3)), codes, {"alpha": 0}),
}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_the_gradient_is_zero_at_the_closed_form_and_a_solver_reaches_it(name):
    model, X, options = LIKELIHOODS[name]
    rows = lc.Rows.of(X, y, w)
    closed = model.fit(rows, 3, **options)
    objective, start = lc.objective(model, X, y, w), model.init(3, 3)
    solution = jax.jit(lambda at: run(objective, lc.solvers.BFGS(), at, 500, 1e-11))(start)
    assert solution.status == lc.Status.CONVERGED
    assert_allclose(flat(model.constrained(solution.params)), flat(closed), atol=1e-8)

    def total(params):
        return w @ jax.vmap(model.log_likelihood, (None, 0, 0))(params, X, y)

    @jax.jit
    def at_closed_form():
        # The gradient within the constraints, along the directions that `constrain` can move in.
        value, gradient = jax.value_and_grad(total)(closed)
        along = jax.vjp(model.constrained, solution.params)[1](gradient)
        statistics = model.closed_form.statistics(rows, 3)
        return flat(along), value, model.closed_form.log_likelihood(closed, statistics)

    gradient, by_rows, by_statistics = at_closed_form()
    assert_allclose(gradient, 0, atol=1e-10)
    assert_allclose(by_statistics, by_rows, rtol=1e-12)


@pytest.mark.parametrize("components", [1, 2])
def test_fishers_ratio_is_stationary_at_the_closed_form_and_a_solver_reaches_it(components):
    rows = lc.Rows.of(real, y, w)
    closed = models.fisher.model.fit(rows, 3)
    scalings = closed.scalings[:, :components]
    ratio = lc.FunctionObjective(models.fisher.ratio, (models.fisher.statistics(rows, 3),))
    here = jax.jit(ratio.at)(scalings)
    assert_allclose(here.gradient, 0, atol=1e-12)
    assert_allclose(here.value, closed.ratios[:components].sum(), rtol=1e-12)

    found = run(ratio, lc.solvers.BFGS(), np.eye(3, components), 200, 1e-11).params
    # The ratio fixes only the subspace, so compare the projections onto it.
    assert_allclose(found @ np.linalg.pinv(found), scalings @ np.linalg.pinv(scalings), atol=1e-8)


def test_gdas_linear_discriminant_gives_the_posterior_of_its_likelihood():
    model = models.gda.model
    params = model.fit(lc.Rows.of(real, y, w), 3)
    plain = lc.Model(model.log_likelihood, model.init)
    assert_allclose(model.log_proba(params, real, 3), plain.log_proba(params, real, 3), rtol=1e-9)


@pytest.mark.parametrize("model", [models.gda.model, models.qda.model, models.fisher.model])
def test_matrices_are_factorised_one_at_a_time_since_a_batch_can_hang(model):
    def fit_and_score(X):
        rows = replace(lc.Rows.of(X, y), block=32)
        params, statistics = model.fit(rows, 3), model.closed_form.statistics(rows, 3)
        return model.class_scores(params, X, 3), model.closed_form.log_likelihood(
            params, statistics
        )

    calls = re.findall(
        r"@lapack.*: \(tensor<([\dx]+)xf64", jax.jit(fit_and_score).lower(real).as_text()
    )
    assert calls and [shape for shape in calls if re.match(r"3x\d+x", shape)] == []


holes = np.c_[np.where(rng.random((120, 3)) < 0.2, np.nan, real), counts[:, 0] > 0, codes - 1]
EVERY = LIKELIHOODS | {
    "fisher": (models.fisher.model, real, {"shrinkage": 0.2}),
    "mixed_nb": (models.mixed_nb.model((1, 3, 2)), holes, {"binary": np.arange(4) == 3}),
}


@pytest.mark.parametrize("name", EVERY)
def test_a_closed_form_gives_the_same_in_numpy_as_traced(name):
    model, X, options = EVERY[name]
    stages = model.closed_form
    halves = (stages.statistics(place(X[i::2], y[i::2], w[i::2]), 3) for i in (0, 1))
    statistics = stages.merge(*halves)
    params = stages.estimate(statistics, **options)
    assert all(type(leaf) is np.ndarray for leaf in jax.tree.leaves((statistics, params)))
    traced = model.fit(replace(lc.Rows.of(X, y, w), block=32), 3, **options)
    assert_allclose(flat(params), flat(traced), atol=1e-12)

    plain = replace(model, discriminant=None).class_scores(traced, X, 3)
    assert_allclose(stages.log_likelihood(params, statistics), w @ plain[np.arange(120), y])
    scores = class_scores(model, params, X, 3)
    assert_allclose(scores, model.class_scores(traced, X, 3), atol=1e-11)
    assert_allclose(np.diff(scores), np.diff(plain), atol=1e-11)
