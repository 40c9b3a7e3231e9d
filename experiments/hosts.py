"""One fit across processes, each of which makes its own rows. docs/scale.md gives the launch lines."""

import argparse

import jax
import numpy as np

import lincls_jax as lc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("address", nargs="?", help="HOST:PORT of process 0. Slurm needs no arguments.")
parser.add_argument("count", nargs="?", type=int)
parser.add_argument("index", nargs="?", type=int)
job = parser.parse_args()
jax.distributed.initialize(
    job.address, job.count, job.index, heartbeat_timeout_seconds=20, shutdown_timeout_seconds=20
)

rng = np.random.default_rng(jax.process_index())
X = rng.normal(size=(100_000, 3))
y = X @ [1, -2, 0] + rng.logistic(size=len(X)) > 0
fitted = lc.LogisticRegression().fit(X, y)
if jax.process_index() == 0:
    print(fitted.summary())
