"""What the notes say of the shape of the objective, and of the decision boundary."""

from dataclasses import replace
from functools import partial

import numpy as np

from lincls_jax.data import FeatureMap
from lincls_jax.derivations.checker import check
from lincls_jax.derivations.notes import truth
from lincls_jax.derivations.notes.claims import Claim, Outcome, gap, numbers, same
from lincls_jax.derivations.notes.logistic import g, score
from lincls_jax.derivations.notes.samples import Sample
from lincls_jax.derivations.notes.updates import one_row_at_a_time, step
from lincls_jax.models import sigmoid_squares
from lincls_jax.solvers import GradientAscent

SQUARES = sigmoid_squares.model
# Four rows that want a positive weight, and a far one that wants a negative weight.
OUTLIER_X, OUTLIER_Y = np.array([1.0, 1, 1, 1, 10]), np.array([1, 1, 1, 0, 0])


def quadratic_margins(s: Sample) -> np.ndarray:
    """The scores, on quadratic features, after 100 passes of the perceptron."""
    features = FeatureMap.fit(s.x, standardize=True, degree=2)(s.x)
    s = replace(s, x=features, theta=np.zeros(1 + features.shape[1]))
    return s.X @ one_row_at_a_time(s, step, rate=1.0, passes=100)


def misclassified(s: Sample) -> float:
    return float(np.mean(truth.probability(quadratic_margins(s), s.y) <= 0.5))


def quadratic_has_a_maximum(s: Sample) -> Outcome:
    """If some θ puts every row on its own side, scaling it up always raises ℓ."""
    z = quadratic_margins(s)
    once, twice = (truth.of_scores(c * z, s.y)[0].sum() for c in (1, 2))
    remark = f"On quadratic features, doubling θ takes ℓ from {once:.3g} to {twice:.3g}."
    return Outcome(misclassified(s) > 0, gap(twice, once), remark)


def has_a_maximum(s: Sample) -> Outcome:
    best = truth.optimum(s)
    slope = score(s.X, s.y, g(s.X @ best))
    error = np.abs(slope).max() / np.abs(score(s.X, s.y, g(0 * s.z))).max()
    return Outcome(check(truth.summed(s), best, estimate=best).ok, float(error))


def squares_are_not_convex(s: Sample) -> Outcome:
    s = s.standardized.at([0, -1, -1])
    second = -truth.of_scores(s.z, s.y, SQUARES)[2] / len(s.y)
    least = np.linalg.eigvalsh(s.X.T @ (second[:, None] * s.X))[0]
    return Outcome(least < 0, max(least, 0), f"The least eigenvalue of the Hessian is {least:.2g}.")


def has_a_worse_minimum(rows: int, s: Sample) -> Outcome:
    """In the first rows of the example, with no intercept. The gap is the minima lacking of two."""
    weights = np.linspace(-3, 3, 6001)
    per_row = truth.of_scores(np.outer(weights, OUTLIER_X), OUTLIER_Y, SQUARES)[0]
    loss = -per_row[:, :rows].mean(axis=1)
    minima = 1 + np.flatnonzero((loss[1:-1] < loss[:-2]) & (loss[1:-1] < loss[2:]))
    remark = (
        f"For x = {numbers(OUTLIER_X[:rows])}, the minima are at w = {numbers(weights[minima])}."
    )
    return Outcome(len(minima) > 1, float(max(2 - len(minima), 0)), remark)


def descents(s: Sample) -> np.ndarray:
    """The mean squared error after descent from zero, then from 15 random starts, near and far."""
    s = s.standardized
    sizes = np.append(0, np.geomspace(1, 100, 15))
    starts = sizes[:, None] * np.random.default_rng(0).normal(size=(len(sizes), 3))
    ends = [truth.after(s.at(start), GradientAscent(30.0), 1500, SQUARES) for start in starts]
    return np.array([-truth.of_scores(s.X @ end, s.y, SQUARES)[0].mean() for end in ends])


def descent_never_succeeds(s: Sample) -> Outcome:
    """The gap is the share of the starts that reach the least error found."""
    losses = descents(s)
    best = losses <= losses.min() * (1 + 1e-6)
    remark = f"From zero it reaches {losses[0]:.5f}; the best of all starts is {losses.min():.5f}."
    return Outcome(not best[0], float(best.mean()), remark)


def descent_can_fail(s: Sample) -> Outcome:
    losses = descents(s)
    stalled = int(np.sum(losses > 1.01 * losses.min()))
    return Outcome(stalled > 0, float(not stalled), f"{stalled} of {len(losses)} starts stall.")


def is_boundary(theta: np.ndarray, features: np.ndarray) -> Outcome:
    """Whether the model is undecided at these points."""
    return same(truth.probability(theta[0] + features @ theta[1:]), np.full(len(features), 0.5))


def is_line(s: Sample) -> Outcome:
    x1 = s.x[:, 0]
    return is_boundary(s.theta, np.column_stack([x1, -(s.theta[0] + s.theta[1] * x1) / s.theta[2]]))


def is_circle(s: Sample) -> Outcome:
    angles = np.linspace(0, 2 * np.pi, len(s.y))
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return is_boundary(np.array([-1.0, 0, 0, 1, 0, 1]), FeatureMap.fit(circle, degree=2)(circle))


OBJECTIVES = [
    Claim(
        "A-argmax",
        "ŵ = argmax ℓ",
        quadratic_has_a_maximum,
        has_a_maximum,
        condition="if the classes cannot be separated",
        random=False,
    ),
    Claim("A-mse-convex", "squared error through a sigmoid is not convex", squares_are_not_convex),
    Claim(
        "A-mse-minima",
        "squared error through a sigmoid has local minima",
        partial(has_a_worse_minimum, 4),
        partial(has_a_worse_minimum, 5),
        condition="on some data",
        random=False,
    ),
    Claim(
        "A-mse-gd",
        "so gradient descent cannot find the global minimum",
        descent_never_succeeds,
        descent_can_fail,
        correction="it is not sure to",
        random=False,
    ),
]

BOUNDARIES = [
    Claim("B-line", "θ₀ + θ₁x₁ + θ₂x₂ = 0 is the boundary, a line", is_line),
    Claim("B-circle", "quadratic features can give a circle", is_circle, random=False),
    Claim(
        "X-quadratic",
        "quadratic features separate the exam scores",
        lambda s: same(misclassified(s), 0.0),
        random=False,
    ),
]
