"""The notes' update rules against the library's solver steps, and what they say of convergence."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lincls_jax.derivations.checker import check
from lincls_jax.derivations.notes import truth
from lincls_jax.derivations.notes.claims import (
    ROUNDING,
    Claim,
    Outcome,
    differentiates,
    every,
    gap,
    numbers,
    same,
)
from lincls_jax.derivations.notes.logistic import curvature, g, score
from lincls_jax.derivations.notes.samples import Sample
from lincls_jax.models import Model, least_squares, perceptron
from lincls_jax.rows import FunctionObjective
from lincls_jax.solvers import GradientAscent, Newton, StochasticAscent

ZERO = np.zeros(3)
Activation = Callable[[np.ndarray], np.ndarray]


def ascent_step(s: Sample, rate: float) -> np.ndarray:
    return s.theta + rate * score(s.X, s.y, g(s.z))


def newton_step(s: Sample, sign: int = 1) -> np.ndarray:
    h = g(s.z)
    return s.theta - np.linalg.inv(sign * curvature(s.X, h)) @ (sign * score(s.X, s.y, h))


def one_row_at_a_time(s: Sample, activation: Activation, rate: float, passes: int) -> np.ndarray:
    theta = s.theta.copy()
    for _ in range(passes):
        for x, y in zip(s.X, s.y, strict=True):
            theta += rate * (y - activation(theta @ x)) * x
    return theta


def step(z: np.ndarray) -> np.ndarray:
    return 1.0 * (z >= 0)


def takes_a_step(s: Sample, claimed: np.ndarray, rate: float) -> Outcome:
    """The library's rate multiplies the mean gradient, where the notes' multiplies the sum."""
    return same(claimed - s.theta, truth.after(s, GradientAscent(rate * len(s.y))) - s.theta)


def stability_limit(s: Sample) -> float:
    """2/L for the mean over rows, where L is the largest curvature at the sample's θ."""
    cost = truth.summed(s, -1 / len(s.y))
    return 2 / float(np.linalg.eigvalsh(truth.hessian(cost, s.theta))[-1])


def ascent_converges(multiple: float, s: Sample) -> Outcome:
    """From zero on standardised features, at a multiple of the limit at the optimum."""
    s = s.standardized
    best = truth.optimum(s)
    rate = multiple * stability_limit(s.at(best))
    end = truth.after(s.at(ZERO), GradientAscent(rate), 5000)
    distance = np.abs(end - best).max()
    return every(
        same(end, best).saying(f"At {multiple:g} × 2/L, θ ends {distance:.2g} from θ̂."),
        takes_a_step(s.at(ZERO), ascent_step(s.at(ZERO), rate / len(s.y)), rate / len(s.y)),
    )


def sign_depends_on_h(s: Sample) -> Outcome:
    """If it did, descent on −ℓ would part from ascent on ℓ only through a different h."""
    s = s.standardized.at(ZERO)
    rate = 1 / len(s.y)
    up, down = (truth.cost(s.at(ascent_step(s, sign * rate))) for sign in (1, -1))
    remark = f"With one and the same h, a step gives J = {up:.3f} with + and {down:.3f} with −."
    return takes_a_step(s, ascent_step(s, -rate), rate).saying(remark)


def sign_depends_on_the_goal(s: Sample) -> Outcome:
    descent = s.theta - 1e-3 * truth.gradient(truth.summed(s, -1.0), s.theta)
    return takes_a_step(s, descent, 1e-3)


def is_a_pass(activation: Activation, model: Model, rate: float, passes: int, s: Sample) -> Outcome:
    claimed = one_row_at_a_time(s, activation, rate, passes)
    end = truth.after(s, StochasticAscent(rate), passes, model)
    return same(claimed, end).or_else(f"θ = {numbers(claimed)}, not {numbers(end)}.")


def is_lms(activation: Activation, s: Sample) -> Outcome:
    f = truth.summed(s, model=least_squares.model)
    return differentiates(f, s.theta, lambda theta: score(s.X, s.y, activation(s.X @ theta)))


def stationary_is_best(sign: float, s: Sample) -> Outcome:
    """Whether the zero of the gradient of sign · ℓ is a maximum. The gap is its top curvature."""
    f, best = truth.summed(s, sign), truth.optimum(s)
    curvatures = np.linalg.eigvalsh(truth.hessian(f, s.theta))
    error = max(curvatures[-1], 0) / np.abs(curvatures).max()
    name = "ℓ" if sign > 0 else "−ℓ"
    remark = f"The largest eigenvalue of the Hessian of {name} is {curvatures[-1]:.3g}."
    return Outcome(check(f, best, estimate=best).ok, error, remark)


def cubic(theta: float) -> float:
    return theta**3 / 3 - 2 * theta


def finds_root_two(s: Sample) -> Outcome:
    """l = θ³/3 − 2θ, so that f = l′ = θ² − 2."""
    iterates = [1.0]
    for _ in range(6):
        iterates.append(iterates[-1] - (iterates[-1] ** 2 - 2) / (2 * iterates[-1]))
    objective = FunctionObjective(cubic)
    steps = [truth.iterate(objective, Newton(), np.float64(1), t) for t in range(len(iterates))]
    return every(same(iterates, np.array(steps)), same(iterates[-1], np.sqrt(2)))


def is_newton_step(sign: int, s: Sample) -> Outcome:
    return same(newton_step(s, sign) - s.theta, truth.after(s, Newton()) - s.theta)


def newton_is_faster(start: Callable[[np.ndarray], np.ndarray], s: Sample) -> Outcome:
    """After 8 steps, against gradient ascent at the safe rate 1/L."""
    best = truth.optimum(s)
    ascent = GradientAscent(stability_limit(s.at(ZERO)) / 2)
    s = s.at(start(best))
    newton, slow = (gap(truth.after(s, solver, 8), best) for solver in (Newton(), ascent))
    remark = (
        f"From {numbers(s.theta)}, 8 steps leave an error of {newton:.2g} ({slow:.2g} by ascent)."
    )
    return Outcome(newton < slow, newton, remark)


def newton_ignores_units(s: Sample) -> Outcome:
    raw, scaled = (t.X @ truth.after(t.at(ZERO), Newton(), 3) for t in (s, s.standardized))
    return same(scaled, raw)


def first_newton_step(s: Sample) -> Outcome:
    return same(4 * np.linalg.lstsq(s.X, s.y - 0.5)[0], truth.after(s.at(ZERO), Newton()))


def derivative_vanishes(order: int, s: Sample) -> Outcome:
    """At the optimum of the intercept alone, relative to the curvature there."""
    best = np.log(s.y.mean() / (1 - s.y.mean()))
    derivatives = truth.of_scores(np.full(len(s.y), best), s.y).sum(axis=1)
    error = float(abs(derivatives[order] / derivatives[2]))
    remark = f"At θ̂ = {best:.4f}, ℓ″ = {derivatives[2]:.3g} and ℓ‴ = {derivatives[3]:.3g}."
    return Outcome(error <= ROUNDING, error, remark if order == 3 else "")


ASCENT = [
    Claim(
        "A-gd",
        "w ← w − η ∂L/∂w",
        partial(ascent_converges, 1.02),
        partial(ascent_converges, 0.98),
        condition="if η is below 2/L, where L is the largest curvature",
        random=False,
    ),
    Claim(
        "C-ascent",
        "θ ← θ + α ∇ℓ",
        partial(ascent_converges, 1.02),
        partial(ascent_converges, 0.98),
        condition="if α is below 2/L",
        random=False,
    ),
    Claim(
        "C-batch",
        "θⱼ ← θⱼ + α Σ (y − h) xⱼ, at a rate that suits the averaged gradient",
        lambda s: ascent_converges(0.98 * len(s.y), s),
        partial(ascent_converges, 0.98),
        condition="if α is N times smaller, since this is a sum",
        random=False,
    ),
    Claim(
        "C-sign-reason",
        "the sign is + and not − because h is a different function",
        sign_depends_on_h,
        sign_depends_on_the_goal,
        correction="it is + because ℓ is maximised; descent on −ℓ takes the same step",
    ),
    Claim(
        "B-sga",
        "θⱼ ← θⱼ + α (y − h) xⱼ, one row at a time",
        lambda s: is_a_pass(g, truth.LOGISTIC, 0.1, 2, s.standardized.at(ZERO)),
    ),
    Claim(
        "B-lms",
        "the rule is the same as that of least mean squares",
        partial(is_lms, g),
        partial(is_lms, lambda z: z),
        condition="in form only: least mean squares has h = θᵀx",
    ),
    Claim(
        "C-step",
        "g(z) = 1 if z ≥ 0, and 0 if z ≤ 0",
        lambda s: is_a_pass(lambda z: 1.0 * (z > 0), perceptron.model, 1.0, 200, s.at(ZERO)),
        lambda s: is_a_pass(step, perceptron.model, 1.0, 200, s.at(ZERO)),
        correction="g(z) = 0 only if z < 0",
        random=False,
    ),
    Claim(
        "C-perceptron",
        "θⱼ ← θⱼ + α (y − g(z)) xⱼ",
        partial(is_a_pass, step, perceptron.model, 0.5, 2),
    ),
]

NEWTON = [
    Claim(
        "B-stationary",
        "the maximum lies where the derivative is zero",
        partial(stationary_is_best, -1.0),
        partial(stationary_is_best, 1.0),
        condition="for ℓ, which is concave; for l = −ℓ that point is the minimum",
    ),
    Claim("C-stationary", "ℓ′ = 0 at a maximum or a minimum", partial(derivative_vanishes, 1)),
    Claim(
        "C-inflection",
        "an extremum lies at an inflection point of the derivative",
        partial(derivative_vanishes, 3),
        partial(derivative_vanishes, 1),
        correction="it lies where the derivative crosses zero",
    ),
    Claim("B-newton1d", "θ ← θ − f/f′, so θ ← θ − l′/l″", finds_root_two, random=False),
    Claim("C-newton1d", "θ ← θ − f/f′, so θ ← θ − ℓ′/ℓ″", finds_root_two, random=False),
    Claim("B-newton", "θ ← θ − H⁻¹∇l", partial(is_newton_step, -1)),
    Claim("C-newton", "θ ← θ − H⁻¹∇ℓ", partial(is_newton_step, 1)),
    Claim(
        "B-faster",
        "Newton's method converges faster",
        partial(newton_is_faster, lambda best: 2 * best),
        partial(newton_is_faster, lambda best: ZERO),
        condition="from a good start; from a poor one it diverges",
        random=False,
    ),
    Claim(
        "X-newton-units", "standardising leaves Newton's iterates as they are", newton_ignores_units
    ),
    Claim(
        "X-newton-first", "from zero, θ₁ = 4 × the least-squares fit to y − ½", first_newton_step
    ),
]
