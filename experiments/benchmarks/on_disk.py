"""Fit a 4 GB file that stays on disk, and compare with the fit of the same rows in memory.

Give a number of rows for another size than 10 million. This needs Linux, twice the table's size
free in the temporary folder, and three times its size in memory, to write it and for the comparison.

A process's own memory is its RssAnon, sampled every 5 ms. That leaves out the pages of mapped
files, which are the kernel's cache, and which it drops when it needs the room.
"""

from timing import machine, timed

# isort: split

import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from workloads import table

import lincls_jax as lc

COLUMNS = [f"x{j}" for j in range(50)]
MODELS = {"LogisticRegression": "logistic", "GDA": "gda", "GaussianNB": "gaussian_nb"}
SCRIPT = "import numpy as np, lincls_jax as lc; lc.{}().fit(*{}).save('model')"
INPUTS = {
    "`np.memmap`": "(np.load('X.npy', mmap_mode='r'), np.load('y.npy'))",
    "`open_parquet`": "lc.data.open_parquet('table.parquet', 'y')",
}
LINCLS = "-m", "lincls_jax"


def prepare(folder, n_rows):
    """Write the files. Return some of the rows, and each model's probabilities for them."""
    X, y = table(n_rows, len(COLUMNS))
    np.save(folder / "X.npy", X)
    np.save(folder / "y.npy", y)
    # One row group is the hard case: pyarrow's defaults would read it whole.
    pq.write_table(pa.table([*X.T, y], [*COLUMNS, "y"]), folder / "table.parquet", n_rows)
    some = X[:: max(n_rows // 100_000, 1)].copy()
    return some, {name: getattr(lc, name)().fit(X, y).predict_proba(some) for name in MODELS}


def run(folder, *arguments):
    """The peak of a fresh process's own memory, and how many passes it reported."""
    env = os.environ | {"JAX_COMPILATION_CACHE_DIR": ""}  # Each process compiles for itself.
    with TemporaryFile("w+") as log:
        command = sys.executable, *arguments
        child = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
        peak = 0
        while child.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())
            peak = max(peak, 1024 * int(found[1]) if found else 0)
            time.sleep(0.005)
        log.seek(0)
        output = log.read()
    if child.returncode:
        sys.exit(output)
    return peak, len(set(re.findall(r"rows in pass \d+|columns checked|rows predicted", output)))


def fitted_probabilities(folder, rows):
    model = lc.load(folder / "model")
    named = hasattr(model, "feature_names_in_")
    return model.predict_proba(pd.DataFrame(rows, columns=COLUMNS) if named else rows)


def written_probabilities(folder, _):
    written = pd.read_parquet(folder / "out.parquet", columns=["p(0)", "p(1)"]).to_numpy()
    return written[:: max(len(written) // 100_000, 1)]


def jobs(name):
    """The name of each route, its arguments, and how to find its answer."""
    for route, data in INPUTS.items():
        yield route, ("-c", SCRIPT.format(name, data)), fitted_probabilities
    fit = "fit", "table.parquet", "--target", "y", "--model", MODELS[name], "--out", "model"
    yield "`lincls fit`", (*LINCLS, *fit), fitted_probabilities
    if name == "LogisticRegression":
        predict = "predict", "model", "table.parquet", "--out", "out.parquet"
        yield "`lincls predict`", (*LINCLS, *predict), written_probabilities


def main(folder, n_rows):
    rows, expected = prepare(folder, n_rows)
    sizes = [f"{n} {(folder / n).stat().st_size / 1e9:.2f} GB" for n in ("X.npy", "table.parquet")]
    print(f"{n_rows:,} × {len(COLUMNS)}: {', '.join(sizes)}\n")
    print("| model | through | whole process | passes | own memory | largest difference in p |")
    print("|---|---|---|---|---|---|")
    for name in MODELS:
        for route, arguments, answer in jobs(name):
            seconds, (peak, passes) = timed(partial(run, folder, *arguments))
            difference = abs(answer(folder, rows) - expected[name]).max()
            cells = f"{seconds:.1f} s | {passes} | {peak / 1e6:.0f} MB | {difference:.0e}"
            print(f"| `{name}` | {route} | {cells} |", flush=True)
    print(f"\n{machine()}, pyarrow {pa.__version__}")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch), int(float(sys.argv[1])) if sys.argv[1:] else 10**7)
