"""Two real processes on loopback. Each runs this file as a script."""

import json
import os
import socket
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lincls_jax as lc

rng = np.random.default_rng(0)
X = np.c_[rng.normal(size=(6000, 2)) + np.array([0, 1e6]), rng.poisson(1, 6000)]
y = np.array(["a", "b", "c"])[(X[:, :1] * [0, 1, -1] + rng.gumbel(size=(6000, 3))).argmax(1)]
second = (np.arange(6000) % 4 == 0) & (y != "a")  # The smaller share lacks the first class.
table = pd.DataFrame(
    {"x": X[:, 0], "flag": np.where(second, X[:, 2], 0), "shade": np.where(second, "red", y)}
)
marked = np.c_[X[:, :2], second & (y == "c") & (X[:, 2] > 3)]
SHADES = rng.choice(["blue", "green"], 6000)


class Balanced(lc.GDA):
    class_weight = "balanced"


CASES = {
    "softmax": (lc.LogisticRegression(), X, y),
    "separated": (lc.LogisticRegression(), marked, y),
    "named": (lc.LogisticRegression(l2=1, solver="lbfgs"), X[:, ::2], y),
    "gda": (lc.GDA(), X, y),
    "words": (lc.MultinomialNB(), sparse.csr_array(abs(X[:, ::2]).round()), y),
    "mixed": (lc.NaiveBayes(), table, y),
    "dummies": (lc.GaussianNB(), table.assign(shade=np.where(second, "red", SHADES)), y),
    "balanced": (Balanced(), X, y),
}
# These are fitted again with all the rows in process 0.
LOPSIDED = ["softmax", "named", "gda", "words", "mixed", "dummies"]


def outcome(estimator, X, y, rows, weight=None):
    with warnings.catch_warnings(record=True, action="always") as caught:
        estimator.fit(X[rows], y[rows], weight)
    numbers = (
        estimator.predict_proba(X[:50]),
        estimator.log_likelihood_,
        getattr(estimator, "stderr_", 0),
    )
    words = [estimator.status_, *estimator.classes_.tolist(), *(str(w.message) for w in caught)]
    return words, np.nan_to_num(np.hstack([np.ravel(a) for a in numbers])).tolist()


def failure(estimator, X, y, **classes):
    try:
        (estimator.partial_fit if classes else estimator.fit)(X, y, **classes)
    except (lc.InputError, RuntimeError) as error:
        return str(error)


def attempt(*case):
    try:
        return outcome(*case)
    except Exception as error:  # So that one case does not take the others with it.
        return [repr(error)], []


def work(rank, port):
    import jax

    jax.distributed.initialize(
        f"127.0.0.1:{port}",
        2,
        rank,
        coordinator_bind_address=f"127.0.0.1:{port}",
        heartbeat_timeout_seconds=5,
    )
    own = second == rank
    found = {
        "bad cell": failure(lc.GDA(), np.where(rank, np.nan, X[own]), y[own]),
        "options": failure(lc.GDA(ddof=rank), X[own], y[own]),
        "priors": failure(lc.GDA(priors=np.roll([0.2, 0.3, 0.5], rank)), X[own], y[own]),
        "classes": failure(lc.GDA(), X[own], y[own], classes=np.unique(y[own])),
        "same rows": failure(lc.GDA(), X, y),
        "perceptron": failure(lc.Perceptron(), X[own], y[own]),
    }
    found |= {name: outcome(*case, own) for name, case in CASES.items()}
    found["no rows at all"] = failure(lc.GDA(), X[:0], y[:0])
    mine = np.full(6000, rank == 0)
    for name in LOPSIDED:
        found[f"{name}, no rows"] = attempt(*CASES[name], mine)
        found[f"{name}, no weight"] = attempt(*CASES[name], slice(None), 1.0 * mine)
    print(json.dumps(found), flush=True)
    if rank == 1:
        lc.GDA._publish = lambda *_: os._exit(9)
    print(failure(lc.GDA(), X[own], y[own]), flush=True)
    sys.exit(1)


@pytest.fixture(scope="module")
def printed():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    commands = [[sys.executable, __file__, str(rank), str(port)] for rank in (0, 1)]
    env = os.environ | {"JAX_PLATFORMS": "cpu"}
    workers = [
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env)
        for command in commands
    ]
    try:
        with ThreadPoolExecutor() as pool:  # A worker whose pipe is full would stall the other.
            lines = list(pool.map(lambda w: w.communicate(timeout=200)[0].splitlines(), workers))
    finally:
        for worker in workers:
            worker.kill()
    assert all(worker.returncode for worker in workers)
    return [[line for line in each if not line.startswith("[Gloo]")] for each in lines]


@pytest.mark.parametrize(
    "name", [*CASES, *(f"{name}, no {what}" for name in LOPSIDED for what in ("rows", "weight"))]
)
def test_every_process_gets_the_fit_of_all_the_rows(printed, name):
    first, other = (json.loads(lines[0])[name] for lines in printed)
    words, numbers = outcome(*CASES[name.split(",")[0]], slice(None))
    assert first[0] == words
    assert first == other
    assert_allclose(first[1], numbers, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("bad cell", "X contains NaN"),
        ("options", "process 0 has ddof = 0, and process 1 has 1"),
        ("priors", "process 0 has priors = [0.2, 0.3, 0.5]"),
        ("classes", "process 1 has ['b', 'c']"),
        ("same rows", "Every process passed the same rows"),
        ("no rows at all", "X is empty"),
        ("perceptron", "processes cannot share it"),
    ],
)
def test_every_process_hears_of_bad_input(printed, name, message):
    assert all(message in json.loads(lines[0])[name] for lines in printed)


def test_a_death_is_an_error_for_the_survivor(printed):
    assert "Another process has died" in printed[0][1]


if __name__ == "__main__":
    work(*map(int, sys.argv[1:]))
