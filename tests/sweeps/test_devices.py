"""Sweeps on this process's devices, which may be GPUs, against three CPU devices in another."""

import os
import pickle
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pandas as pd
import pytest

import lincls_jax as lc
from lincls_jax.sweeps import grid, iterates, layout
from lincls_jax.sweeps.execute import execute
from lincls_jax.sweeps.folder import Folder
from lincls_jax.workflows.sweep import plan_sweep


def ascent(n_rates, **changes):
    solvers = {"gradient_ascent": {"learning_rate": {"log": [0.01, 5, n_rates]}}}
    data = {"source": "exam_scores", "standardize": True}
    return {"data": data, "steps": 50, "tol": 0, "solvers": solvers} | changes


CONFIGS = {
    "rates": ascent(7),
    "folds": {"data": "exam_scores", "solvers": "newton", "steps": 20, "folds": 5},
}
RESUMED = ascent(20)


@contextmanager
def watching():
    """For each compiled call of a solver, the device and the traces of each piece of its result."""
    calls, call = [], iterates.call_once_compiled

    def watched(*args):
        result = call(*args)
        if isinstance(result, dict):
            shards = result["trace"].addressable_shards
            calls.append([(s.device.platform, s.device.id, np.array(s.data)) for s in shards])
        return result

    with mock.patch.object(iterates, "call_once_compiled", watched):
        yield calls


def outcome(sweep, *args):
    with watching() as calls:
        result = sweep(*args)
    return {"runs": result.runs, "traces": result.traces, "params": [*result.params]}, calls


def resume(folder, on_progress=lambda done, total: None):
    """In seven chunks of three runs, unless the folder has its own layout."""
    # The stability limits would double the time spent compiling.
    limits = mock.patch("lincls_jax.sweeps.execute.stability_limits", lambda _: pd.DataFrame())
    with jax.enable_x64(), limits:
        plan = replace(plan_sweep(RESUMED), shapes=[layout.Shape(1, 3)])
        return Folder(folder).complete(plan, on_progress)


def interrupt(folder):
    def stop(done, total):
        if done:
            raise KeyboardInterrupt

    folder.mkdir()
    with suppress(KeyboardInterrupt):
        resume(folder, stop)


def assert_close(ours, theirs):
    pd.testing.assert_frame_equal(ours["runs"], theirs["runs"], rtol=1e-9, atol=0)
    arrays = ([each["traces"], each["params"]] for each in (ours, theirs))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-9), *arrays)


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    """What three CPU devices make of the configs, and the folder that holds their files."""
    folder = tmp_path_factory.mktemp("three")
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    subprocess.run([sys.executable, __file__, folder], env=environment, check=True, timeout=300)
    return pickle.loads((folder / "outcomes").read_bytes()) | {"folder": folder}


@pytest.mark.parametrize(("name", "shape"), [("rates", (1, 3)), ("folds", (2, 1))])
def test_each_device_computes_its_own_share_of_an_uneven_count(three, name, shape):
    result, (pieces,) = three[name]
    assert [(number, trace.shape[:2]) for _, number, trace in pieces] == [
        (number, shape) for number in range(3)
    ]
    traces = np.vstack([trace.reshape(np.prod(shape), -1) for *_, trace in pieces])
    np.testing.assert_array_equal(traces[: len(result["runs"])], result["traces"])


@pytest.mark.parametrize("name", CONFIGS)
def test_the_default_device_agrees_with_three_cpu_devices(three, name):
    result, calls = outcome(lc.sweep, CONFIGS[name])
    assert {piece[0] for pieces in calls for piece in pieces} == {jax.default_backend()}
    assert_close(result, three[name][0])


def test_a_sweep_resumes_on_another_number_of_devices(three, tmp_path):
    folder = shutil.copytree(three["folder"] / "interrupted", tmp_path / "copy")
    assert len(list(folder.glob("parts/*.npz"))) == 3
    result, calls = outcome(resume, folder)
    assert sum(map(len, calls)) == 4
    assert_close(result, three["resumed"][0])


def test_devices_compute_only_the_chunks_that_a_folder_lacks(three):
    assert [len(pieces) for pieces in three["resumed"][1]] == [1, 3, 1]


@pytest.fixture
def one_cpu():
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        yield


@pytest.fixture
def small_card(one_cpu, monkeypatch):
    """The sizes that one accelerator of 64 MiB would get."""
    monkeypatch.setattr(layout, "_accelerator_bytes", lambda: 2**26 // 16)
    monkeypatch.setattr(layout, "n_cores", lambda: 1)
    return 2**26


def test_chunks_fit_an_accelerator_and_share_one_copy_of_the_rows(small_card):
    config = ascent(600, data={"source": "logistic_truth", "rows": 3000}, steps=2)
    with (
        mock.patch.object(grid, "_padded", wraps=grid._padded) as padded,
        mock.patch.object(iterates, "call_once_compiled", wraps=iterates.call_once_compiled) as run,
    ):
        traces = lc.sweep(config).traces
    assert (run.call_count, padded.call_count) == (5, 1)
    jitted, *args = run.call_args.args
    with jax.enable_x64():
        assert jitted.lower(*args).compile().memory_analysis().temp_size_in_bytes < small_card / 8
    data = lc.data.logistic_truth(rows=3000)
    A, signs = np.c_[np.ones(3000), data.X], 2 * data.y - 1
    margins = np.outer(np.geomspace(0.01, 5, 600), signs * (A @ (signs @ A)) / 6000)
    np.testing.assert_allclose(traces[:, 1], -np.logaddexp(0, -margins).mean(1), rtol=1e-12)


def test_an_accelerators_batch_of_factorisations_is_taken_in_turn_on_a_cpu(one_cpu):
    data = {"source": "logistic_truth", "features": 40}
    plan = plan_sweep({"data": data, "solvers": "newton", "l2": [1, 9], "steps": 1, "tol": 0})
    with mock.patch.object(jax.lax, "map", wraps=jax.lax.map) as in_turn:
        traces = execute(replace(plan, shapes=[layout.Shape(1, 2)]), lambda *_: None).traces
    assert in_turn.called
    data = lc.data.logistic_truth(features=40)
    A, signs = np.c_[np.ones(200), data.X], 2 * data.y - 1
    for trace, l2 in zip(traces, [1, 9], strict=True):
        theta = np.linalg.solve(A.T @ A / 4 + np.diag([0] + [l2] * 40), signs @ A / 2)
        total = -np.logaddexp(0, -signs * (A @ theta)).sum() - l2 / 2 * theta[1:] @ theta[1:]
        assert trace[1] == pytest.approx(total / 200, rel=1e-10)


if __name__ == "__main__":
    here = Path(sys.argv[1])
    outcomes = {name: outcome(lc.sweep, config) for name, config in CONFIGS.items()}
    interrupt(here / "interrupted")
    shutil.copytree(here / "interrupted", here / "resumed")
    (here / "resumed/parts/000001.npz").unlink()
    outcomes["resumed"] = outcome(resume, here / "resumed")
    (here / "outcomes").write_bytes(pickle.dumps(outcomes))
