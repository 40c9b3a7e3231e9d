"""Fits on this machine's accelerators, or on three CPU devices, against fits on one CPU device."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import lincls_jax as lc
from lincls_jax.rows.sources import place

plain = jax.default_backend() == "cpu" and jax.device_count() == 1
on_devices = pytest.mark.skipif(
    plain, reason="the first test runs it in a process with more devices"
)

rng = np.random.default_rng(0)
X = rng.normal(size=(20_003, 4)) * [1, 10, 1e3, 1e-3] + [0, 100, 1e6, 0]
y = (X[:, 0] + X[:, 1] / 10 - 10 + rng.logistic(size=len(X)) > 0) * 1
weight = rng.integers(3, size=len(X))


@pytest.mark.skipif(not plain, reason="this process has the devices itself")
def test_with_three_cpu_devices():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "3"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout
    assert " 1 skipped" in done.stdout


def on_one_cpu(estimator, *data):
    with jax.default_device(jax.devices("cpu")[0]):
        fitted = clone(estimator).fit(*data)
        return fitted, fitted.predict_proba(data[0])


def counted(block):
    return block.weight.sum() * (np.arange(jax.device_count()) == jax.lax.axis_index("rows"))


@on_devices
def test_each_device_sums_its_own_share_of_the_rows():
    shares = place(X, y).reduce(counted)
    assert shares.sum() == len(X)
    assert np.ptp(shares) <= 1
    cells = place(X, y).shards().rows.X
    assert all(len(shard.data) <= 1.25 * shares.max() for shard in cells.addressable_shards)


@on_devices
@pytest.mark.parametrize(
    "estimator",
    [
        lc.LogisticRegression(),
        lc.LogisticRegression(solver="newton"),
        lc.LogisticRegression(firth=True),
        lc.QDA(),
    ],
    ids=str,
)
def test_the_devices_give_the_answer_of_one_cpu(estimator):
    expected, probabilities = on_one_cpu(estimator, X, y, weight)
    with jax.set_mesh(jax.make_mesh((jax.device_count(),), ("the caller's",))):
        estimator.fit(X, y, weight)
    assert estimator.status_ == "converged"
    assert_allclose(estimator.predict_proba(X), probabilities, atol=1e-9)
    assert_allclose(getattr(estimator, "stderr_", 0), getattr(expected, "stderr_", 0), rtol=1e-7)


@on_devices
def test_the_devices_find_the_same_separation_and_ridge():
    flagged = np.c_[X, y * (X[:, 0] > 3)]
    with pytest.warns(lc.SeparationWarning, match="column 'x4' "):
        expected, probabilities = on_one_cpu(lc.LogisticRegression(), flagged, y)
        fitted = lc.LogisticRegression().fit(flagged, y)
    assert_allclose(fitted.predict_proba(flagged), probabilities, atol=1e-9)
    assert_allclose(fitted.stderr_, expected.stderr_, rtol=1e-7)


@on_devices
def test_a_large_array_on_the_devices_is_neither_copied_nor_fetched(monkeypatch):
    n = 2**18 // jax.device_count() * jax.device_count()
    wide = rng.normal(size=(n, 17)).astype("float32")
    labels = wide[:, 0] + rng.logistic(size=n) > 0
    there = jax.device_put(
        wide, jax.NamedSharding(jax.make_mesh((jax.device_count(),), ("i",)), jax.P("i"))
    )

    def addresses(array):
        return [shard.data.unsafe_buffer_pointer() for shard in array.addressable_shards]

    assert addresses(place(there, labels).shards().rows.X) == addresses(there)
    fetched, fetch = [], type(there)._value
    spy = property(lambda array: fetched.append(array.size) or fetch.__get__(array))
    monkeypatch.setattr(type(there), "_value", spy)
    found = lc.LogisticRegression().fit(there, labels).predict_proba(there)
    assert 0 < max(fetched) < wide.size / 4
    assert_allclose(found, on_one_cpu(lc.LogisticRegression(), wide, labels)[1], atol=1e-9)
