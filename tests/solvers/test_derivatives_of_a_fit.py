"""Derivatives through `lc.solve`, against differences of Newton's method in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import lincls_jax as lc
from lincls_jax.backend import threads
from lincls_jax.backend.arrays import flat

pytestmark = pytest.mark.usefixtures("x64")
rng = np.random.default_rng(0)
X = rng.normal(size=(40, 2))
y = (X[:, 0] + rng.logistic(size=40) > 0).astype(int)
weight = np.r_[0, rng.uniform(0.5, 2, 39)]
logistic = lc.models.logistic.model
zero = logistic.init(2, 2)
DIRECTIONS = rng.normal(size=X.shape), rng.random(40)


def inputs(a):
    """X, the weights and l2, each moved by one entry of a."""
    return X + a[0] * DIRECTIONS[0], weight + a[1] * DIRECTIONS[1], 1 + a[2]


def exact(X, weight, l2):
    """The optimum, then the objective there."""
    A, theta, ridge = np.c_[np.ones(40), X], np.zeros(3), np.diag([0, l2, l2])
    for _ in range(12):
        h = expit(A @ theta)
        curvature = A.T * (weight * h * (1 - h)) @ A + ridge
        theta += np.linalg.solve(curvature, A.T @ (weight * (y - h)) - ridge @ theta)
    total = -weight @ np.logaddexp(0, (1 - 2 * y) * (A @ theta)) - theta @ ridge @ theta / 2
    return np.r_[theta, total / weight.sum()]


def differences(f, size=3, h=1e-5):
    """Good to about h² + ε/h = 1e-10."""
    return np.stack([(f(h * e) - f(-h * e)) / (2 * h) for e in np.eye(size)], -1)


def fit(a, solver, start=zero, **options):
    X, weight, l2 = inputs(a)
    return lc.solve(lc.objective(logistic, X, y, weight, l2), start, solver, **options)


def ending(*args, **options):
    return lambda a: flat(fit(a, *args, **options)[:2])


RIGHT = differences(lambda a: exact(*inputs(a)))


def test_a_converged_run_has_the_optimums_derivatives_from_any_start():
    def jacobian(theta):
        return jax.jacrev(ending("lbfgs", lc.Linear(theta[0], theta[1:])))(np.zeros(3))

    for found in jax.jit(jax.vmap(jacobian))(np.array([[0, 0, 0], exact(X, weight, 1)[:3]])):
        assert_allclose(found, RIGHT, atol=1e-8)


def test_second_derivatives_are_right_too():
    found = jax.hessian(lambda a: ending("newton")(a)[1::2])(np.zeros(3))
    right = differences(lambda a: differences(lambda b: exact(*inputs(a + b)), h=1e-4), h=1e-4)
    assert_allclose(found, right[1::2], atol=1e-6)  # ε/h² is 2e-8, times sums of 40 terms.


def test_steps_taken_long_after_convergence_keep_the_derivative():
    def results(a):
        found = fit(a, "lbfgs", steps=60, tol=0, keep_path=True)
        return jnp.r_[flat(found[:2]), found.path.coef[-2, 0], found.trace[-2], found.trace[0]]

    right = np.r_[RIGHT, RIGHT[1::2], np.zeros((1, 3))]  # At zero, the objective is always −log 2.
    assert_allclose(jax.jacrev(results)(np.zeros(3)), right, atol=1e-8)


def test_a_few_steps_are_differentiated_as_they_were_taken():
    """The columns are so large that the line search must shorten the steps."""

    def f(a):
        X, weight, l2 = inputs(a)
        objective = lc.objective(logistic, 30 * X, y, weight + 1, l2)
        return flat(lc.solve(objective, zero, "bfgs", steps=3, tol=0)[:2])

    assert_allclose(jax.jacfwd(f)(np.zeros(3)), differences(f), atol=1e-8)


def test_a_run_that_has_not_converged_has_nan_derivatives_that_can_be_masked():
    def coefficient(l2, rate):
        found = fit([0, 0, l2 - 1], "gradient_ascent", learning_rate=rate, steps=100)
        return found.params.coef[0], found.trace[1]

    def masked(l2, mask):
        both = jax.vmap(coefficient, (None, 0))(l2, np.array([3.0, 1e-3]))
        return jnp.where(mask, jnp.concatenate(both), 0).sum()

    found = jax.vmap(jax.grad(masked), (None, 0))(1.0, np.eye(4, dtype=bool))
    assert_allclose(found, [RIGHT[1, 2], np.nan, np.nan, np.nan], atol=1e-8)
    assert np.isnan(jax.hessian(lambda rate: coefficient(1.0, rate)[0])(1e-3))


def test_wild_rows_of_weight_zero_spoil_no_other_derivative():
    def coefficient(X, weight):
        objective = lc.objective(logistic, X, np.r_[y, 0, 1, 0], weight, 1.0)
        return lc.solve(objective, zero, "newton").params.coef[0]

    wild = np.r_[X, [[np.nan, 1], [np.inf, -np.inf], [1e300, 1e300]]]
    by_cell, by_weight = jax.grad(coefficient, (0, 1))(wild, np.r_[weight, 0, 0, 0])
    right = differences(lambda change: exact(X, weight + change, 1)[1], 40)
    assert abs(right[0]) > 1e-3  # The first row has a weight of 0, and is real.
    assert_allclose(by_weight[:40], right, atol=1e-8)
    assert_array_equal(by_cell[40:], 0)
    assert_allclose((by_cell[:40] * DIRECTIONS[0]).sum(), RIGHT[1, 0], atol=1e-8)


def test_a_function_of_very_many_parameters_needs_no_hessian():
    """Its Hessian would take 80 GB. One input is an argument, and the other is closed over."""
    scale = np.linspace(1, 3, 100_000)

    def mean(target, l2):
        def f(theta, target):
            return -(scale * (theta - target) ** 2 + l2 * theta**2).sum() / 2

        objective = lc.FunctionObjective(f, (target,))
        found = lc.solve(objective, 0 * scale, "gradient_ascent", learning_rate=0.3)
        return found.params.mean()

    right = np.mean(scale / (scale + 1)), np.mean(-2 * scale / (scale + 1) ** 2)
    assert_allclose(jax.grad(mean, (0, 1))(2.0, 1.0), right, rtol=1e-9)


@pytest.mark.parametrize("tol", [None, 0])
def test_a_line_search_passes_on_the_derivative_in_what_a_function_closes_over(tol):
    def best(a):
        objective = lc.FunctionObjective(lambda theta: (a * theta - jnp.exp(theta)).sum())
        return lc.solve(objective, np.zeros(1), steps=10, tol=tol).params[0]

    assert_allclose(jax.grad(best)(2.0), 1 / 2)  # The optimum is log a.


def test_a_forked_child_is_refused(monkeypatch):
    objective = lc.objective(logistic, X, y)
    monkeypatch.setattr(threads, "_forked_from_jax", True)
    for call in lambda: lc.solve(objective, zero), lambda: lc.objective(logistic, X, y):
        with pytest.raises(RuntimeError, match="spawn"):
            call()
