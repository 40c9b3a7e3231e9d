"""A user's functions, which close over NumPy arrays, in both precisions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import lincls_jax as lc
from lincls_jax.backend import precision


@pytest.fixture(autouse=True)
def no_clearing(monkeypatch):
    monkeypatch.setattr(jax, "clear_caches", lambda: pytest.fail("JAX's caches were cleared."))


def test_an_array_has_all_its_digits_inside_float64_and_is_float32_outside():
    thirds = np.full(3, 1 / 3)
    total = jax.jit(lambda w: (thirds * w).sum())
    assert total(1.0).dtype == np.float32
    with precision.float64(total):
        assert float(total(1.0)) == 1.0 and float(total(0.5)) == thirds.sum() / 2
        assert float(jax.jit(lambda: jnp.asarray(thirds)[0] * 1)()) == 1 / 3
    assert jax.grad(total)(1.0).dtype == jax.eval_shape(lambda: thirds).dtype == np.float32


def test_fitting_predicting_and_checking_keep_the_users_compiled_code():
    data, signs, traces = lc.data.exam_scores(), np.array([-1.0, 1.0]), []

    def log_prob(z, y):
        return jax.nn.log_sigmoid(jnp.where(y == 1, signs * z, -signs * z)[1])

    own = jax.jit(lambda z: traces.append(z) or log_prob(z, 1))
    before = own(0.5)
    fitted = lc.LikelihoodClassifier(lc.Model.linear(log_prob)).fit(data.X, data.y)
    # The score equation of the intercept: the probabilities add up to the count.
    assert fitted.predict_proba(data.X)[:, 1].sum() == pytest.approx(data.y.sum(), abs=1e-6)
    assert lc.check(lambda z: log_prob(z, 1), 0.5, lambda z: 1 / (1 + np.exp(z))).ok
    assert own(0.5) == before and len(traces) == 1


def test_entering_float64_again_does_not_search_the_closures(monkeypatch):
    monkeypatch.setattr(precision, "reachable", lambda *_: pytest.fail("It searched."))
    with precision.float64(lambda: None):
        assert jnp.ones(1).dtype == np.float64
