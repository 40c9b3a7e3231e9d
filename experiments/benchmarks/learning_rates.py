"""Learning-rate sweeps through `lc.sweep`, against NumPy vectorised over the rates."""

from timing import machine, measure

# isort: split

import numpy as np

import lincls_jax as lc


def numpy_sweep(X, y, rates, steps):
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
    cold, ours, result = measure(lambda: lc.sweep(config))
    _, peer, traces = measure(lambda: numpy_sweep(X, y, rates, steps))
    np.testing.assert_allclose(result.traces, traces, rtol=1e-9)
    name = f"{n_rates} rates × {steps} steps, {len(X)} × {X.shape[1]}"
    print(
        f"| {name} | {peer:.3f} s | {ours:.3f} s | {peer / ours:.1f}× | {required} | {cold:.1f} s |"
    )


def synthetic(rows, features):
    data = lc.data.logistic_truth(rows=rows, features=features)
    return data.X, data.y


if __name__ == "__main__":
    exam = lc.data.exam_scores()
    print("| sweep | NumPy | ours | ratio | required | first call |\n|---|---|---|---|---|---|")
    compare(lc.data.FeatureMap.fit(exam.X, standardize=True)(exam.X), exam.y, 256, 2000, "2×")
    compare(*synthetic(10_000, 50), 64, 200, "2.5×")
    compare(*synthetic(1300, 11), 100, 500, "")
    compare(*synthetic(50_000, 200), 12, 50, "")
    print(machine())
