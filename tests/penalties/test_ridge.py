import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from lincls_jax.penalties import Ridge


@pytest.mark.parametrize("shape", [(3,), (3, 2)])
@pytest.mark.parametrize("factors", [None, np.array([0, 1, 4.0])])
def test_the_proximal_step_ends_where_the_penalty_balances_the_distance(shape, factors, x64):
    ridge, coef = Ridge(0.7, factors), np.random.default_rng(0).normal(size=shape)
    found = ridge.prox(coef, 0.3)
    assert_allclose(0.3 * jax.grad(ridge.value)(found), coef - found, atol=1e-15)
