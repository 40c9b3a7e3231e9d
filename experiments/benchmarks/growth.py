"""Time and memory of logistic regression as the rows, or the columns, grow tenfold."""

from timing import extra_memory, machine, timed

# isort: split
from workloads import table

import lincls_jax as lc

if __name__ == "__main__":
    print("| clean data | time | extra memory | status |\n|---|---|---|---|")
    for rows, columns, l2 in (
        (10**6, 50, 0),
        (10**7, 50, 0),
        (10**5, 500, 0),
        (10**5, 5000, 0),
        (10**5, 5000, 1),
    ):
        X, y = table(rows, columns, raw=False)
        estimator = lc.LogisticRegression(l2).fit(X, y)
        seconds, memory = timed(lambda: extra_memory(lambda: estimator.fit(X, y)))  # noqa: B023
        name = f"{rows:,} × {columns:,}, l2 = {l2}"
        print(
            f"| {name} | {seconds:.2f} s | {memory / X.nbytes:.0%} | {estimator.status_} |",
            flush=True,
        )
        del X, y, estimator
    print(machine())
