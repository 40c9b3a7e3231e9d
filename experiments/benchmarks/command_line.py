"""Time `lincls` as whole processes: its help, two fits against the peers, `compare` and `notes`.

Give any of `help`, `small`, `fit`, `compare` and `notes` to run only those, and a folder to keep
the CSV files in.
"""

from timing import machine, timed

# isort: split

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import pyarrow as pa
import pyarrow.csv
from workloads import table

ROWS, COLUMNS, RUNS = 1_000_000, 50, 3
SMALL = 10_000, 3
LINCLS = [sys.executable, "-m", "lincls_jax"]
STATSMODELS = """
import sys, pandas as pd, statsmodels.api as sm
X = pd.read_csv(sys.argv[1])
y = X.pop("y")
print(sm.Logit(y, sm.add_constant(X)).fit().summary())
"""
PEER = """
import sys, numpy as np, pandas as pd
X = pd.read_csv(sys.argv[1], engine=sys.argv[2])
y = X.pop("y").to_numpy()
{fit}
z = X.to_numpy() @ np.ravel(model.coef_) + model.intercept_
print(-np.logaddexp(0, np.where(y, -z, z)).sum())
"""
# Each at the loosest power of ten that gets within 1e-8 of the best mean log-likelihood.
FITS = {
    "newton-cholesky": "from sklearn.linear_model import LogisticRegression as M\n"
    "model = M(C=np.inf, solver='newton-cholesky', tol={tol}).fit(X, y)",
    "glum": "from glum import GeneralizedLinearRegressor as M\n"
    "model = M(family='binomial', alpha=0, gradient_tol={tol}).fit(X, y)",
}


def run(*command, cache=None):
    env = os.environ | ({"JAX_COMPILATION_CACHE_DIR": str(cache)} if cache else {})
    return timed(lambda: subprocess.run(command, env=env, check=True, capture_output=True).stdout)


def best_of(*command, runs=RUNS, cache=None):
    return min(run(*command, cache=cache) for _ in range(runs))


def time_help(scratch, _):
    for words in ["--help"], ["fit", "--help"]:
        print(f"lincls {' '.join(words)}: {best_of(*LINCLS, *words, runs=10)[0]:.3f} s")


def cold_and_warm(name, scratch, *words):
    """Print the best of each, and return both times and the output. A cold run has an empty cache."""
    caches = [mkdtemp(dir=scratch) for _ in range(RUNS)]
    cold, _ = min(run(*LINCLS, *words, cache=cache) for cache in caches)
    warm, output = best_of(*LINCLS, *words, cache=caches[0])
    print(f"lincls {name}: {cold:.2f} s cold, {warm:.2f} s warm")
    return cold, warm, output


def raw_table(folder, rows, columns):
    """As float32, each number is written in about eight digits."""
    path = folder / f"raw-{rows}x{columns}.csv"
    if not path.exists():
        X, y = table(rows, columns)
        names = [f"x{j}" for j in range(columns)]
        pa.csv.write_csv(pa.table([*X.T.astype(np.float32), y], names=[*names, "y"]), path)
    return path


def against(name, seconds, cold, warm):
    print(f"  {name}: {seconds:.2f} s, {seconds / cold:.2f}× ours cold, {seconds / warm:.2f}× warm")


def time_notes(scratch, _):
    # Each run has its own folder, since a finished sweep would only be loaded.
    for state in "cold", "warm":
        seconds, _ = run(*LINCLS, "notes", "--out", scratch / state, cache=scratch / "notes-code")
        print(f"lincls notes, {state}: {seconds:.1f} s")


def time_compare(scratch, folder):
    path = raw_table(folder, *SMALL)
    cold_and_warm("compare, 10,000 × 3", scratch, "compare", path, "--target", "y")


def time_small(scratch, folder):
    path = raw_table(folder, *SMALL)
    cold, warm, _ = cold_and_warm("fit, 10,000 × 3", scratch, "fit", path, "--target", "y")
    against("statsmodels", best_of(sys.executable, "-c", STATSMODELS, path)[0], cold, warm)


def time_fit(scratch, folder):
    path = raw_table(folder, ROWS, COLUMNS)
    name = f"fit, 1M × 50 ({path.stat().st_size / 1e6:.0f} MB)"
    cold, warm, output = cold_and_warm(name, scratch, "fit", path, "--target", "y", "--json")
    best = json.loads(output)["log_likelihood"]
    for name, fit in FITS.items():
        for tol in 10.0 ** -np.arange(1, 9):
            script = sys.executable, "-c", PEER.format(fit=fit.format(tol=tol)), path
            if (gap := (best - float(run(*script, "pyarrow")[1])) / ROWS) < 1e-8:
                break
        for engine in "c", "pyarrow":
            seconds, _ = best_of(*script, engine, runs=2)
            against(f"pandas ({engine}) + {name}, tol {tol:g}, gap {gap:.0e}", seconds, cold, warm)


JOBS = {
    "help": time_help,
    "small": time_small,
    "fit": time_fit,
    "compare": time_compare,
    "notes": time_notes,
}

if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        folder = next((word for word in sys.argv[1:] if word not in JOBS), scratch)
        for job in [word for word in sys.argv[1:] if word in JOBS] or JOBS:
            JOBS[job](Path(scratch), Path(folder))
    print(machine())
