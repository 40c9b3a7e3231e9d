"""Run the device tests on a GPU, then time a large fit and a large sweep against PyTorch and cuML.

It prints a Markdown table. All work is in float64 on one card, and ends with the answer on the host.
"""

from timing import measure

# isort: split

import argparse
import os
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.special import log_expit

ROOT = Path(__file__).resolve().parents[2]
TESTS = ["tests/rows/test_devices.py", "tests/sweeps/test_devices.py"]
# The fit's rows and columns; the sweep's rows, columns, rates and steps.
SIZES = {
    "cuda": [(2_000_000, 100), (100_000, 100, 512, 100)],
    "cpu": [(60_000, 20), (2000, 10, 32, 50)],
}
TOLERANCES = 10.0 ** -np.arange(1, 11)


def prepare(device):
    """Stop unless JAX and PyTorch both see the device. Return the lines that describe the run."""
    # JAX otherwise takes three quarters of the card at once, and leaves the peers too little.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if device == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
    import jax

    if device == "cuda" and jax.default_backend() != "gpu":
        sys.exit(
            'JAX finds no GPU. Install its CUDA build with `pip install ".[cuda13]"` or ".[cuda12]", '
            "or rehearse on the CPU with --cpu."
        )
    if missing := [name for name in ("pytest", "xdist", "torch") if not find_spec(name)]:
        sys.exit(f'Cannot import {", ".join(missing)}. Run `pip install ".[test]" torch`.')
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        sys.exit(
            f"PyTorch {torch.__version__} finds no GPU. Install a build for this CUDA version."
        )
    first = jax.local_devices()[0]
    jax.config.update("jax_default_device", first)  # We would otherwise use every card.
    what = "CPU rehearsal at small sizes, which says nothing of a GPU"
    what = what if device == "cpu" else first.device_kind
    return f"**{what}.** JAX {jax.__version__}, PyTorch {torch.__version__}, float64."


def run_tests():
    command = [sys.executable, "-m", "pytest", "-q", *TESTS]
    environment = os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "0"}  # The code that is timed.
    if subprocess.run(command, cwd=ROOT, env=environment, stdout=sys.stderr).returncode:
        sys.exit("The device tests failed, so nothing was timed.")


def fit_rows(device, n, p):
    """Raw columns. We must come within 1e-10 of the best mean log-likelihood, and a peer 1e-8."""
    import jax
    import torch
    import torch_peers
    from workloads import table

    import lincls_jax as lc

    X, y = table(n, p)

    def value(theta):
        return log_expit((2 * y - 1) * (X @ theta[1:] + theta[0])).mean()

    def ours(X, y):
        fitted = lc.LogisticRegression().fit(X, y)
        return np.r_[fitted.intercept_, fitted.coef_[0]]

    def loosest(fit):
        tol = next((tol for tol in TOLERANCES if best - value(fit(tol)) < 1e-8), None)
        if tol is None:
            raise ArithmeticError("it never came within 1e-8 of the optimum")
        return measure(partial(fit, tol))[1]

    def with_torch(method, data, wrap):
        return loosest(partial(method, *data, device=device, wrap=wrap))

    best = value(torch_peers.newton(X, y, 1e-9, device, torch_peers.eager))
    for resident in False, True:
        torch.cuda.empty_cache()
        with jax.enable_x64():
            data = jax.block_until_ready(jax.device_put((X, y))) if resident else (X, y)
        cold, seconds, theta = measure(partial(ours, *data))
        if not abs(gap := best - value(theta)) < 1e-10:
            sys.exit(f"Our mean log-likelihood is {gap:.1e} from PyTorch's.")
        data = [torch.as_tensor(a, device=device) for a in (X, y)] if resident else (X, y)
        methods = {"seeded BFGS": torch_peers.seeded_bfgs, "Newton": torch_peers.newton}
        peers = {
            f"PyTorch, {name}": fastest_mode(partial(with_torch, method, data))
            for name, method in methods.items()
        }
        del data
        if device == "cuda" and find_spec("cuml"):
            torch.cuda.empty_cache()
            peers["cuML"] = attempt("cuML", partial(with_cuml, loosest, X, y, resident)), ""
        where = "on the device" if resident else "from NumPy"
        yield from lines(f"fit, {n:,} × {p}, {where}", cold, seconds, peers)


def with_cuml(loosest, X, y, resident):
    """Its L-BFGS needs standardised columns, so it gets them, and pays for them on the card."""
    import cupy
    from cuml.linear_model import LogisticRegression

    def fit(X, y, tol):
        X, y = cupy.asarray(X), cupy.asarray(y)
        center, scale = X.mean(0), X.std(0)
        model = LogisticRegression(penalty=None, tol=tol, max_iter=10_000, output_type="cupy")
        model.fit((X - center) / scale, y)
        coef = model.coef_.ravel() / scale
        return cupy.asnumpy(cupy.concatenate([model.intercept_.ravel() - center @ coef, coef]))

    try:
        return loosest(partial(fit, *map(cupy.asarray if resident else np.asarray, (X, y))))
    finally:
        cupy.get_default_memory_pool().free_all_blocks()


def sweep_rows(device, n, p, n_rates, steps):
    """Gradient ascent with every step recorded. The traces must agree to 1e-9."""
    import torch_peers

    import lincls_jax as lc

    data, rates = lc.data.logistic_truth(rows=n, features=p), np.geomspace(1e-3, 4, n_rates)
    solvers = {"gradient_ascent": {"learning_rate": rates}}
    config = {"data": {"X": data.X, "y": data.y}, "steps": steps, "tol": 0, "solvers": solvers}
    cold, seconds, result = measure(partial(lc.sweep, config))

    def with_torch(wrap):
        call = partial(torch_peers.ascents, data.X, data.y, rates, steps, device, wrap)
        _, seconds, traces = measure(call)
        if not np.allclose(result.traces, traces, rtol=1e-9, atol=0):
            sys.exit(
                f"Our traces differ from PyTorch's by {abs(result.traces - traces).max():.1e}."
            )
        return seconds

    peers = {"PyTorch, all rates at once": fastest_mode(with_torch)}
    yield from lines(f"sweep, {n_rates} rates × {steps} steps, {n:,} × {p}", cold, seconds, peers)


def fastest_mode(time_with):
    """The better of PyTorch's two modes, and its name."""
    from torch_peers import compiled, eager

    plain, fused = time_with(eager), attempt("torch.compile", partial(time_with, compiled))
    if fused is None:
        return plain, " (eager; torch.compile failed)"
    return min((plain, " (eager)"), (fused, " (compiled)"))


def attempt(name, time):
    """An optional peer's failure goes in the table, and costs no other row."""
    try:
        return time()
    except Exception as error:
        print(f"{name} failed: {type(error).__name__}: {error}", file=sys.stderr)
        return None


def lines(workload, cold, ours, peers):
    for name, (seconds, mode) in peers.items():
        theirs = "failed | " if seconds is None else f"{seconds:.3f} s | {seconds / ours:.2f}×"
        yield f"| {workload} | {ours:.3f} s | {name}{mode} | {theirs} | {cold:.1f} s |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="rehearse on the CPU, at small sizes")
    device = "cpu" if parser.parse_args().cpu else "cuda"
    heading = prepare(device)
    run_tests()
    cuml = "" if device == "cuda" and find_spec("cuml") else " cuML was not run."
    print(f"{heading}{cuml}\n\n| workload | ours | peer | its time | ratio | our first call |")
    print("|---" * 6 + "|")
    for rows, sizes in zip((fit_rows, sweep_rows), SIZES[device], strict=True):
        for line in rows(device, *sizes):
            print(line, flush=True)


if __name__ == "__main__":
    main()
