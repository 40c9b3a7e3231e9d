"""Time the checker and the notes' verification from cold: each run is a new process.

Prints the median of five runs, split into imports and the call, with the peak memory.
"""

import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

RUNS = 5


def logistic(rows: int, features: int, with_hessian: bool, factor: float) -> Callable[[], bool]:
    import jax
    import numpy as np

    from lincls_jax import check

    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, features)), rng.integers(2, size=rows)
    at = rng.normal(size=features) / np.sqrt(features)

    def f(w):
        return (y * (X @ w) - jax.nn.softplus(X @ w)).sum()

    def grad(w):
        return factor * X.T @ (y - 1 / (1 + np.exp(-X @ w)))

    def hessian(w):
        return -factor * (X.T / (2 + 2 * np.cosh(X @ w))) @ X

    return lambda: check(f, at, grad, hessian if with_hessian else None).ok == (factor == 1)


def notes() -> Callable[[], bool]:
    from lincls_jax.derivations import verify_notes

    return lambda: all(finding.ok for finding in verify_notes())


JOBS = {
    "50 parameters, 1,000 rows, gradient and Hessian": lambda: logistic(1000, 50, True, 1),
    "the same, both wrong by 1e-4": lambda: logistic(1000, 50, True, 1.0001),
    "100,000 parameters, 20 rows, gradient": lambda: logistic(20, 100_000, False, 1),
    "the same, wrong by 1e-4": lambda: logistic(20, 100_000, False, 1.0001),
    "the notes": notes,
}


def run_one(name: str) -> None:
    start = time.perf_counter()
    job = JOBS[name]()
    ready = time.perf_counter()
    if not job():
        sys.exit(f"Wrong verdict: {name}")
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([ready - start, time.perf_counter() - ready, megabytes]))


def run_all() -> None:
    print("| Job | Imports | Call | Peak memory |\n| --- | --- | --- | --- |")
    for name in JOBS:
        command = [sys.executable, __file__, name]
        runs = [json.loads(subprocess.check_output(command)) for _ in range(RUNS)]
        imports, call, memory = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | {imports:.2f} s | {call:.2f} s | {memory:.0f} MB |")


if __name__ == "__main__":
    run_one(sys.argv[1]) if sys.argv[1:] else run_all()
