"""Time and memory of logistic regression where no peer gives our answer, and at ten times the size."""

from timing import extra_memory, machine, timed

# isort: split
import warnings
from functools import partial

import numpy as np
from workloads import documents, table

import lincls_jax as lc


def changed(column):
    """200k × 30 raw columns, with the last replaced."""
    X, y = table(200_000, 30)
    X[:, -1] = column(X, y)
    return X, y


clean = partial(partial, table, raw=False)
CASES = {
    "1M × 50, clean": (clean(10**6, 50), {}),
    "10M × 50, clean": (clean(10**7, 50), {}),
    "100k × 500, clean": (clean(10**5, 500), {}),
    "100k × 5,000, clean": (clean(10**5, 5000), {}),
    "100k × 5,000, clean, `l2=1`": (clean(10**5, 5000), {"l2": 1}),
    "200k × 30": (partial(table, 200_000, 30), {}),
    "200k × 30, `firth=True`": (partial(table, 200_000, 30), {"firth": True}),
    "200k × 30, a redundant column": (partial(changed, lambda X, y: X[:, 0] + X[:, 1]), {}),
    "200k × 30, separated by 5 rows": (partial(changed, lambda X, y: y * (y.cumsum() <= 5)), {}),
    "200k × 30, completely separated": (partial(changed, lambda X, y: y + np.sin(X[:, 0]) / 3), {}),
    "sparse 100k × 100k, separated": (partial(documents, 10**5, 10**5), {}),
}


def row(name, data, options):
    fit = partial(lc.LogisticRegression(**options).fit, *(X_and_y := data()))
    X, status = X_and_y[0], fit().status_
    memory = extra_memory(fit) / (X.nbytes if isinstance(X, np.ndarray) else 12 * X.nnz)
    return f"| {name} | {status} | {timed(fit)[0]:.2f} s | {memory:.0%} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| data | status | time | extra memory |\n|---|---|---|---|")
    for name, case in CASES.items():
        print(row(name, *case), flush=True)
    print(machine())
