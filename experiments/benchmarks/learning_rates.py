"""Learning-rate sweeps through `lc.sweep`, against NumPy vectorised over the rates."""

from timing import machine, measure

# isort: split

from functools import partial

import numpy as np
from scipy.special import expit

import lincls_jax as lc


def plain_numpy(X, y, rates, steps):
    """The formulas as one would write them, with a column of parameters for each rate."""
    A, y = np.c_[np.ones(len(X)), X], y[:, None]
    theta, trace = np.zeros((A.shape[1], len(rates))), np.empty((steps + 1, len(rates)))
    for t in range(steps + 1):
        z = A @ theta
        trace[t] = (y * z - np.logaddexp(0, z)).mean(0)
        theta += rates / len(X) * (A.T @ (y - expit(z)))
    return trace.T


def tuned_numpy(X, y, rates, steps):
    """Written for speed: the labels' signs are folded into the rows, and one exp serves twice."""
    signed = np.c_[np.ones(len(X)), X] * (2.0 * y - 1)[:, None]
    theta, trace = np.zeros((signed.shape[1], len(rates))), np.empty((steps + 1, len(rates)))
    for t in range(steps + 1):
        margin = signed @ theta
        e = np.exp(-abs(margin))
        trace[t] = (np.minimum(margin, 0) - np.log1p(e)).mean(0)
        theta += rates / len(X) * (signed.T @ (np.where(margin > 0, e, 1) / (1 + e)))
    return trace.T


def compare(X, y, n_rates, steps, required):
    rates = np.geomspace(1e-3, 4, n_rates)
    solvers = {"gradient_ascent": {"learning_rate": rates}}
    config = {"data": {"X": X, "y": y}, "steps": steps, "tol": 0, "solvers": solvers}
    cold, ours, result = measure(lambda: lc.sweep(config), 2)
    cells = [f"{n_rates} rates × {steps} steps, {len(X)} × {X.shape[1]}", f"{ours:.3f} s"]
    for peer, least in (plain_numpy, 1), (tuned_numpy, 3):
        _, seconds, traces = measure(partial(peer, X, y, rates, steps), least=least)
        np.testing.assert_allclose(result.traces, traces, rtol=1e-9)
        cells.append(f"{seconds:.2f} s, {seconds / ours:.1f}×")
    print(f"| {' | '.join(cells)} | {required} | {cold:.1f} s |")


def synthetic(rows, features):
    data = lc.data.logistic_truth(rows=rows, features=features)
    return data.X, data.y


if __name__ == "__main__":
    exam = lc.data.exam_scores()
    print(
        "| sweep | ours | plain NumPy | tuned NumPy | required | first call |\n|---|---|---|---|---|---|"
    )
    compare(lc.data.FeatureMap.fit(exam.X, standardize=True)(exam.X), exam.y, 256, 2000, "2.5×")
    compare(*synthetic(10_000, 50), 64, 200, "2.5×")
    compare(*synthetic(1300, 11), 100, 500, "")
    compare(*synthetic(50_000, 200), 12, 50, "")
    print(machine())
