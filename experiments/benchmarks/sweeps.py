"""Large sweeps through the command line from cold, and a search over l2 against scikit-learn.

`python experiments/benchmarks/sweeps.py [scale] [search]`
"""

from timing import machine, measure, timed

# isort: split

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import log_expit
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold

import lincls_jax as lc

PENALTIES = np.geomspace(1e4, 1e-2, 50)  # Strongest first, which suits the peer's warm starts.
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)  # The ones that a sweep makes.
SOLVERS = ("lbfgs", "newton-cg", "newton-cholesky")
CONFIG = """\
data: {source: exam_scores, standardize: true}
steps: 1000
tol: 0
solvers:
  gradient_ascent: {learning_rate: {log: [1e-3, 1e2, %d]}}
"""


def cold_sweep(n_runs):
    """Seconds and peak bytes of the whole command, with no compiled code on disk."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rates.yaml").write_text(CONFIG % n_runs)
        command = [sys.executable, "-m", "lincls_jax", "sweep", "rates.yaml"]
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        child = subprocess.Popen(command, cwd=folder, env=environment, **quiet)
        seconds, (_, child.returncode, usage) = timed(lambda: os.wait4(child.pid, 0))
    assert child.returncode == 0
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def scale():
    print("| runs × 1,000 steps | time | peak memory | without the traces |\n|---|---|---|---|")
    for n_runs in 10_000, 100_000:
        seconds, peak = cold_sweep(n_runs)
        rest = peak - 8 * 1001 * n_runs
        print(f"| {n_runs:,} | {seconds:.1f} s | {peak / 1e6:,.0f} MB | {rest / 1e6:,.0f} MB |")


def peer(solver, tol):
    options = {"l1_ratios": [0], "scoring": "neg_log_loss", "use_legacy_attributes": False}
    return LogisticRegressionCV(
        Cs=1 / PENALTIES, cv=FOLDS, solver=solver, tol=tol, max_iter=9999, refit=False, **options
    )


def objectives(data, fits):
    """The mean penalised log-likelihood of every fold's fit for every penalty."""
    values = []
    for (rows, _), path in zip(FOLDS.split(data.X, data.y), fits.reshape(5, 50, -1), strict=True):
        coef, signs = path[:, :-1], 2 * data.y[rows, None] - 1
        total = log_expit(signs * (data.X[rows] @ coef.T + path[:, -1])).sum(0)
        values.append((total - PENALTIES / 2 * (coef**2).sum(1)) / len(rows))
    return np.array(values)


def peer_time(data, solver, best):
    """At the loosest tolerance that brings every fit within 1e-8 of the optimum."""
    for tol in 10.0 ** -np.arange(3, 9):
        fit = partial(peer(solver, tol).fit, data.X, data.y)
        seconds, fitted = timed(fit)
        if (best - objectives(data, fitted.coefs_paths_)).max() < 1e-8:
            return min(seconds, timed(fit)[0]), f"{solver}, tol {tol:g}"
    return np.inf, solver


def search():
    print("| columns | fastest peer | its time | ours | ratio | first call |\n" + "|---" * 6 + "|")
    for name, correlation in ("independent", 0), ("correlated 0.9", 0.9):
        data = lc.data.logistic_truth(rows=10_000, features=50, signal=2, correlation=correlation)
        config = {"data": {"X": data.X, "y": data.y}, "l2": PENALTIES, "folds": 5}
        cold, ours, result = measure(partial(lc.sweep, config))
        best = objectives(data, peer("newton-cholesky", 1e-12).fit(data.X, data.y).coefs_paths_)
        fits = np.c_[result.params.stack("coef"), result.params.stack("intercept")]
        assert (best - objectives(data, fits)).max() < 1e-10
        theirs, how = min(peer_time(data, solver, best) for solver in SOLVERS)
        print(
            f"| {name} | {how} | {theirs:.2f} s | {ours:.2f} s | {theirs / ours:.1f}× | {cold:.1f} s |"
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["scale", "search"]:
        {"scale": scale, "search": search}[name]()
    print(machine())
