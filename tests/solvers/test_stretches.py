"""A run that is cut into stretches, so that Ctrl-C can stop it, is the same run."""

import itertools
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import lincls_jax as lc
from lincls_jax.backend import compiler
from lincls_jax.fitting import named
from lincls_jax.solvers import stretches
from lincls_jax.solvers.loop import Loop, run

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
rng = np.random.default_rng(0)
X = rng.normal(size=(64, 2))
y = (X[:, 0] + rng.logistic(size=64) > 0).astype(int)


def slow_clock(monkeypatch, seconds):
    """Each stretch then seems to take this long."""
    monkeypatch.setattr(stretches, "perf_counter", itertools.count(0, seconds).__next__)


def test_the_trace_is_the_textbooks_wherever_the_stretches_fall(monkeypatch):
    A, theta, expected = np.c_[np.ones(64), X], np.zeros(3), []
    steps = named._SLOTS + 100
    for _ in range(steps + 1):
        expected.append(-np.logaddexp(0, (1 - 2 * y) * (A @ theta)).mean())
        theta += 1e-3 * A.T @ (y - expit(A @ theta)) / 64
    estimator = lc.LogisticRegression(solver="gradient_ascent", learning_rate=1e-3, max_iter=steps)
    traces = []
    for seconds in 1e-9, 0.2:
        slow_clock(monkeypatch, seconds)
        traces.append(estimator.fit(X, y).trace_)
    assert_array_equal(*traces)
    assert_allclose(traces[0], expected, rtol=1e-12)


@pytest.mark.parametrize(
    "solver", ["gradient_ascent", "noisy_sgd"]
)  # The latter's state has a key.
def test_another_max_iter_compiles_nothing(solver, monkeypatch):
    lc.LogisticRegression(1.0, solver=solver, max_iter=1).fit(X, y)
    monkeypatch.delattr(compiler, "_jit")
    assert lc.LogisticRegression(1.0, solver=solver, max_iter=7).fit(X, y).n_iter_ == 7


def test_an_interruption_comes_between_stretches(monkeypatch):
    def clock(calls=itertools.count()):  # noqa: B008
        if (call := next(calls)) == 6:
            raise KeyboardInterrupt
        return call

    monkeypatch.setattr(stretches, "perf_counter", clock)
    with pytest.raises(KeyboardInterrupt):
        lc.LogisticRegression(solver="gradient_ascent", max_iter=10**12, tol=0).fit(X, y)


def on_two_devices():
    jax.config.update("jax_enable_x64", True)
    stretches.perf_counter = itertools.count(0, 0.2).__next__
    objective = lc.objective(lc.models.logistic.model, X, y)
    start, record = lc.models.logistic.model.init(2, 2), np.array([0, 1, 5, 50, 150, 200])
    rates, split = np.array([4.0, 3.0, 0.01, 1e308]), jax.sharding.PartitionSpec("runs")
    mesh = jax.sharding.Mesh(jax.devices(), ("runs",))

    @stretches.Stretches
    def ascend(run, span, rates, record):
        def one(run, rate):
            loop = Loop(objective, lc.solvers.GradientAscent(rate), 1e-6, 6, record, True)
            return loop.stretch(start, run, span)

        specs = {"in_specs": split, "out_specs": split, "check_vma": False}
        return jax.shard_map(jax.vmap(one), mesh=mesh, **specs)(run, rates)

    found = ascend(rates, record, steps=200)
    assert found.steps[:2].max() < 50 and found.steps[2] == 200  # One device is done early.
    whole = jax.vmap(
        lambda rate: run(objective, lc.solvers.GradientAscent(rate), start, 200, 1e-6, None, True)
    )(rates[:3])
    assert_array_equal(found.status, [*whole.status, lc.Status.DIVERGED])
    assert_allclose(found.trace[:3], whole.trace[:, record], rtol=1e-12)
    assert_allclose(found.path.coef[:3], whole.path.coef[:, record], rtol=1e-12)


def test_batches_of_runs_on_two_devices_are_cut_like_single_ones():
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, __file__], env=env, check=True)


if __name__ == "__main__":
    on_two_devices()
