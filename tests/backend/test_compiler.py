"""What is compiled, how often, and how much of it is kept."""

import gc
from functools import lru_cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lincls_jax as lc
from lincls_jax.backend import compiler
from lincls_jax.backend.compiler import Kernel


def draw(width, rows=400, n_classes=2):
    rng = np.random.default_rng(width)
    return rng.normal(size=(rows, width)), rng.permutation(rows) % n_classes


def flipped(z, y, rate):
    return jnp.log(rate + (1 - 2 * rate) * jax.nn.sigmoid(jnp.where(y == 1, z, -z)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (lc.LogisticRegression(), 2),
        (lc.LogisticRegression(l2=1, errors="sandwich"), 3),
        (lc.LogisticRegression(firth=True), 2),
        (lc.LikelihoodClassifier(lc.Model.linear(flipped, -2.0, jax.nn.sigmoid), l2=1), 2),
    ],
    ids=["logistic", "softmax", "firth", "a user's"],
)
def test_a_linear_score_compiles_nothing_for_a_new_shape(estimator, n_classes, compilations):
    def use(*shape):
        X, y = draw(*shape, n_classes)
        estimator.fit(X, y).summary(), estimator.predict_proba(X), estimator.predict(X[:1])

    use(2, 400), use(4, 9000), use(40, 450)
    compilations.clear()
    for shape in (3, 100), (7, 9000), (30, 40), (41, 500):
        use(*shape)
    assert compilations == []


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="counts Linux's memory mappings")
def test_a_model_that_compiles_for_each_width_keeps_only_the_latest_programs(monkeypatch):
    monkeypatch.setattr(compiler, "_slot", lru_cache(4)(compiler._slot.__wrapped__))
    model = lc.Model(
        lambda w, x, y: jax.nn.log_sigmoid((2 * y - 1) * x @ w), lambda p, _: np.zeros(p)
    )

    def mappings(widths):
        for X, y in map(draw, widths):
            lc.LikelihoodClassifier(model).fit(X, y).predict(X)
        gc.collect()
        return Path("/proc/self/maps").read_bytes().count(b"\n")

    before = mappings([2, 3])
    assert mappings(range(4, 10)) < before + 60  # Keeping them all would add over 300.


def test_an_option_that_xla_has_dropped_is_only_left_out(x64):
    assert Kernel(jnp.square, {"xla_no_such_option": True}, inline=True)(np.float64(3)) == 9


def test_without_a_cpu_client_of_our_own_a_kernel_still_runs(monkeypatch, x64):
    monkeypatch.delattr(compiler, "_synchronous_cpu")
    assert Kernel(jnp.square, inline=True)(np.float64(3)) == 9


def test_a_model_may_close_over_a_jax_array():
    gain, (X, y) = jnp.array([2.0]), draw(2)
    model = lc.Model.linear(lambda z, y: jax.nn.log_sigmoid((2 * y - 1) * gain[0] * z))
    assert_allclose(
        2 * lc.LikelihoodClassifier(model).fit(X, y).coef_, lc.LogisticRegression().fit(X, y).coef_
    )
