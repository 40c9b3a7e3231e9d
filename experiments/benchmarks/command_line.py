"""Time `lincls` as whole processes: its help, the notes, and a fit against scripts of the peers.

Give any of `help`, `notes` and `fit` to run only those, and a folder to keep the CSV file in.
"""

from timing import machine, timed

# isort: split

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv
from workloads import table

ROWS, COLUMNS, RUNS = 1_000_000, 50, 3
LINCLS = [sys.executable, "-m", "lincls_jax"]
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


def time_notes(scratch, _):
    for state in "cold", "warm":
        seconds, _ = run(*LINCLS, "notes", "--out", scratch / "notes", cache=scratch / "notes-code")
        print(f"lincls notes, {state}: {seconds:.1f} s")


def write_raw_table(path):
    """As float32, each number is written in about eight digits."""
    X, y = table(ROWS, COLUMNS)
    names = [f"x{j}" for j in range(COLUMNS)]
    pa.csv.write_csv(pa.table([*X.T.astype(np.float32), y], names=[*names, "y"]), path)


def time_fit(scratch, folder):
    path = folder / "raw.csv"
    if not path.exists():
        write_raw_table(path)
    command = *LINCLS, "fit", path, "--target", "y", "--json"
    cold, _ = run(*command, cache=scratch / "fit-code")
    ours, output = best_of(*command, cache=scratch / "fit-code")
    best = json.loads(output)["log_likelihood"]
    print(f"lincls fit, {path.stat().st_size / 1e6:.0f} MB: {ours:.2f} s ({cold:.2f} s cold)")
    for name, fit in FITS.items():
        for tol in 10.0 ** -np.arange(1, 9):
            script = sys.executable, "-c", PEER.format(fit=fit.format(tol=tol)), path
            if (gap := (best - float(run(*script, "pyarrow")[1])) / ROWS) < 1e-8:
                break
        for engine in "c", "pyarrow":
            seconds, _ = best_of(*script, engine, runs=2)
            print(
                f"pandas ({engine}) + {name}, tol {tol:g}, gap {gap:.0e}: {seconds:.2f} s, "
                f"{seconds / ours:.2f}× ours"
            )


JOBS = {"help": time_help, "notes": time_notes, "fit": time_fit}

if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        folder = next((word for word in sys.argv[1:] if word not in JOBS), scratch)
        for job in [word for word in sys.argv[1:] if word in JOBS] or JOBS:
            JOBS[job](Path(scratch), Path(folder))
    print(machine())
