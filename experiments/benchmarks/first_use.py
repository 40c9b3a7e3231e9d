"""What changing the columns costs. Run it in a new process: `peers.py` has each workload's first call.

python experiments/benchmarks/first_use.py [rfe] [widths] [programs]
"""

from timing import machine, timed

# isort: split
import re
import sys
import warnings
from functools import partial
from pathlib import Path

import jax
import numpy as np
from sklearn import datasets, linear_model
from sklearn.base import clone
from sklearn.feature_selection import RFE
from workloads import table

import lincls_jax as lc


def rfe():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    selectors = RFE(lc.LogisticRegression()), RFE(linear_model.LogisticRegression())
    ours, theirs = (timed(partial(each.fit, X, y))[0] for each in selectors)
    print(f"RFE on the breast cancer set: {ours:.2f} s, and {theirs:.2f} s with scikit-learn")


def widths():
    """Each fit has a new number of columns. The peer's tolerance brings it within 1e-8 of ours."""
    peer = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-5)
    tables = [table(1500, width) for width in range(2, 61)]
    for name, estimator in {"ours": lc.LogisticRegression(), "newton-cholesky": peer}.items():
        times = [timed(partial(estimator.fit, X, y))[0] for X, y in tables][1:]
        print(f"1,500 rows of 3 to 60 columns, {name}: {1000 * np.mean(times):.2f} ms each")


def programs():
    """Fit and predict on 300 widths. Linux is needed for the memory."""
    lowered = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: lowered.append(event.endswith("jaxpr_to_mlir_module_duration"))
    )
    own = lc.Model(
        lambda w, x, y: jax.nn.log_sigmoid((2 * y - 1) * x @ w), lambda p, _: np.zeros(p)
    )
    closed = [lc.GDA, lc.QDA, lc.FisherLDA, lc.GaussianNB, lc.BernoulliNB, lc.MultinomialNB]
    estimators = [make() for make in (*closed, lc.CategoricalNB, lc.NaiveBayes)]
    estimators += [lc.LogisticRegression(), lc.Perceptron(2), lc.LikelihoodClassifier(own)]
    print("| estimator | time | programs | mappings so far | memory so far |\n" + "|---" * 5 + "|")
    for estimator in estimators:
        lowered.clear()
        seconds = timed(partial(on_every_width, clone(estimator)))[0]
        mappings = Path("/proc/self/maps").read_text().count("\n")
        memory = int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0])
        cells = type(estimator).__name__, f"{seconds:.1f} s", sum(lowered), mappings, memory >> 10
        print(f"| {' | '.join(map(str, cells))} MB |", flush=True)


def on_every_width(estimator):
    rng = np.random.default_rng(0)
    for width in range(1, 301):
        X, y = rng.poisson(2, (1000, width)) * 1.0, np.arange(1000) % 2
        estimator.fit(X, y).predict(X)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for job in sys.argv[1:] or ["rfe", "widths", "programs"]:
        globals()[job]()
    print(machine())
