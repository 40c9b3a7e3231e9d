"""A corpus for derivative checkers: planted slips, and right derivations that are numerically hard.

`compare_checkers.py` runs it through three checkers, and the tests through ours.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln, log_ndtr
from scipy import special
from scipy.special import expit


@dataclass
class Case:
    """`leaves`, `index` and `slip` say what a report on a planted slip must name."""

    name: str
    f: Callable
    at: Any
    grad: Callable | None = None
    hessian: Callable | None = None
    leaves: tuple = ("",)
    index: tuple | None = None
    slip: str | None = None
    options: dict = field(default_factory=dict)


rng = np.random.default_rng(0)
N = 200
X = rng.normal(size=(N, 4))
W = np.array([0.8, -1.2, 0.5, 0.3])
y = (rng.random(N) < expit(X @ W)).astype(float)
counts = rng.poisson(np.exp(X @ W / 2))
labels = np.eye(3)[rng.integers(3, size=N)]
X32 = X.astype(np.float32)
ZERO = np.zeros(4)
UNITS = np.array([1e-6, 1.0, 1e3, 1e8])
S = np.cov(X[:, :3].T @ np.diag(1 + y)) + 0.4
SIGMA = np.array([[2.0, 0.3, -0.4], [0.3, 1.0, 0.2], [-0.4, 0.2, 1.5]])
TIMES = 1.7e9 + 3 * X[:, 0]


def logistic(X, scale=1.0, shift=0.0):
    return lambda w: shift + scale * jnp.sum(y * (X @ w) - jax.nn.softplus(X @ w))


def score(X, scale=1.0):
    return lambda w: scale * X.T @ (y - expit(X @ w))


def curvature(X, scale=1.0):
    return lambda w: -scale * (X.T * expit(X @ w) * expit(-X @ w)[None]) @ X


f, grad, hessian = logistic(X), score(X), curvature(X)


def optimum():
    w = ZERO
    for _ in range(20):
        w = w - np.linalg.solve(hessian(w), grad(w))
    return w


def ridge(X, l2):
    return lambda w: logistic(X)(w) - l2 / 2 * w @ w


def with_bias(p):
    z = X @ p["w"] + p["b"]
    return jnp.sum(y * z - jax.nn.softplus(z))


def with_bias_grad(p):
    residual = y - expit(X @ p["w"] + p["b"])
    return {"w": X.T @ residual, "b": residual.sum()}


def with_bias_hessian(p, cross=1.0):
    h = expit(X @ p["w"] + p["b"])
    d = -h * (1 - h)
    mixed = cross * X.T @ d
    return {"w": {"w": (X.T * d) @ X, "b": mixed}, "b": {"w": mixed, "b": d.sum()}}


def softmax(B):
    return jnp.sum(labels * jax.nn.log_softmax(X[:, : len(B)] @ B))


def softmax_grad(B):
    return X[:, : len(B)].T @ (labels - special.softmax(X[:, : len(B)] @ B, axis=1))


class Normal(NamedTuple):
    mean: float
    sd: float


def normal(data):
    return lambda p: jnp.sum(-jnp.log(p.sd) - (data - p.mean) ** 2 / (2 * p.sd**2))


def normal_grad(data, power=1):
    def grad(p):
        r = data - p.mean
        return Normal(r.sum() / p.sd**2, -N / p.sd**power + r @ r / p.sd**3)

    return grad


def wishart(A):
    return -jnp.linalg.slogdet(A)[1] - jnp.trace(jnp.linalg.solve(A, S))


def wishart_by_cholesky(A):
    root = jnp.linalg.cholesky(A)
    return -2 * jnp.log(jnp.diag(root)).sum() - jnp.trace(
        jax.scipy.linalg.cho_solve((root, True), S)
    )


def wishart_grad(A):
    inverse = np.linalg.inv(A)
    return inverse @ S @ inverse - inverse


def two_scales(p):
    return 1e12 * f(p["big"]) + 1e-12 * f(p["small"])


def two_scales_grad(error):
    return lambda p: {"big": 1e12 * grad(p["big"]), "small": 1e-12 * error * grad(p["small"])}


def coin(p):
    return 30 * jnp.log(p) + 2 * jnp.log1p(-p)


def huber(w):
    r = jnp.abs(counts - X @ w)
    return jnp.where(r < 1, r**2 / 2, r - 0.5).sum()


def masked_root(x):
    return jnp.where(x > 0, jnp.sqrt(x), 0.0).sum()


def masked_root_grad(c):
    return lambda x: np.where(x > 0, c / np.sqrt(np.abs(x)), 0)


def probit_ratio(w):
    z = (2 * y - 1) * (X @ w)
    return z, np.exp(-(z**2) / 2 - special.log_ndtr(z)) / np.sqrt(2 * np.pi)


def probit_hessian(w):
    z, ratio = probit_ratio(w)
    return -(X.T * ratio * (z + ratio)) @ X


def in_place(w):
    w *= -1
    return X.T @ (y - 1 / (1 + np.exp(X @ w)))


def only(k, size=4):
    return np.arange(size) == k


I4, PAIR, SYMMETRIC = np.eye(4), ("", ""), {"symmetric": True}
BIASED, BLOCKS = {"w": W, "b": 0.2}, {"big": W, "small": W}
SIGNED = np.array([2.0, -1.0, 0.5])
SQUARE, TALL = rng.normal(size=(3, 3)), rng.normal(size=(4, 3))

# fmt: off
SLIPS = [
    Case("flipped sign", f, W, lambda w: -grad(w), slip="sign"),
    Case("flipped sign, f of size 1e-9", logistic(X, 1e-9), W, score(X, -1e-9), slip="sign"),
    Case("flipped sign, at the optimum", f, optimum(), lambda w: -grad(w), slip="sign"),
    Case("flipped sign, f + 1e15", logistic(X, shift=1e15), W, score(X, -1), slip="sign"),
    Case("flipped sign in one entry", f, W, lambda w: grad(w) * (1 - 2 * only(2)),
         index=((2,),), slip="sign"),
    Case("mean for a sum", f, W, score(X, 1 / N), slip="factor"),
    Case("lost half", lambda w: jnp.sum((X @ w - y) ** 2) / 2, W,
         lambda w: 2 * X.T @ (X @ w - y), slip="factor"),
    Case("one part in 1e4", f, W, score(X, 1.0001), slip="factor"),
    Case("one part in 1e4, float32 data", logistic(X32), W, score(X32, 1.0001), slip="factor"),
    Case("one part in 1e4, float32 result", f, W, lambda w: np.float32(1.0001 * grad(w)),
         slip="factor"),
    Case("one part in 1e4, in the block 1e24 times smaller", two_scales, BLOCKS,
         two_scales_grad(1.0001), leaves=("small",), slip="factor"),
    Case("one part in 1e4, in the column of smallest units", logistic(X * UNITS), W / UNITS,
         lambda w: score(X * UNITS)(w) * (1 + 1e-4 * only(0)), index=((0,),), slip="factor"),
    Case("omitted L2 penalty, at zero", ridge(X, 0.1), ZERO, grad, slip="penalty"),
    Case("omitted L2 penalty, features in the hundreds", ridge(300 * X, 0.01), ZERO,
         score(300 * X), slip="penalty"),
    Case("omitted L1 penalty, at its kink", lambda w: f(w) - 2 * jnp.abs(w).sum(), ZERO, grad,
         slip="penalty"),
    Case("σ(−z) for σ(z), at zero", f, ZERO, lambda w: grad(-w)),
    Case("σ(−z) for σ(z), at zero, tiny features", logistic(1e-9 * X), ZERO,
         lambda w: score(1e-9 * X)(-w)),
    Case("last row dropped", f, W, lambda w: X[:-1].T @ (y - expit(X @ w))[:-1]),
    Case("forgotten bias", with_bias, BIASED, lambda p: with_bias_grad(p) | {"b": 0.0},
         leaves=("b",), slip="missing"),
    Case("transposed weights", softmax, SQUARE, lambda B: softmax_grad(B).T, slip="transpose"),
    Case("transposed shape", softmax, TALL, lambda B: softmax_grad(B).T, slip="shape"),
    Case("column for a vector", f, W, lambda w: grad(w)[:, None], slip="shape"),
    Case("overflow to NaN", f, 400 * W,
         lambda w: X.T @ (y - np.exp(X @ w) / (1 + np.exp(X @ w))), slip="nan"),
    Case("σ² for σ, at σ = 1", normal(X[:, 0]), Normal(0.0, 1.0), normal_grad(X[:, 0], 2),
         leaves=("sd",)),
    Case("σ² for σ, at σ = 1, timestamps", normal(TIMES), Normal(1.7e9, 1.0),
         normal_grad(TIMES, 2), leaves=("sd",)),
    Case("lost inner sign, beside p = 1", coin, 1 - 1e-9, lambda p: 30 / p + 2 / (1 - p)),
    Case("wrong count in the small term, beside p = 1", coin, 1 - 1e-9,
         lambda p: 31 / p - 2 / (1 - p)),
    Case("∂det without its transpose, at a symmetric matrix", jnp.linalg.det, SIGMA,
         lambda A: np.linalg.det(A) * np.linalg.inv(A), slip="transpose"),
    Case("SΣ⁻² for Σ⁻¹SΣ⁻¹, at Σ = I", wishart, np.eye(3),
         lambda A: S @ np.linalg.inv(A @ A) - np.linalg.inv(A), options=SYMMETRIC),
    Case("off-diagonal of ∂/∂Σ halved", wishart, SIGMA,
         lambda A: wishart_grad(A) * (1 + np.eye(3)) / 2, slip="off-diagonal", options=SYMMETRIC),
    Case("Huber without its clip", huber, W, lambda w: X.T @ (X @ w - counts)),
    Case("lost half, where autodiff is NaN", masked_root, SIGNED, masked_root_grad(1),
         slip="factor"),
    Case("Hessian: flipped sign", f, W, grad, curvature(X, -1), PAIR, slip="sign"),
    Case("Hessian: h² for h(1 − h), at zero", f, ZERO, grad,
         lambda w: -(X.T * expit(X @ w) ** 2) @ X, PAIR),
    Case("Hessian: omitted penalty", ridge(X, 0.5), W, lambda w: grad(w) - 0.5 * w, hessian, PAIR,
         slip="penalty"),
    Case("Hessian: diagonal doubled", f, W, grad, lambda w: hessian(w) * (1 + I4), PAIR,
         slip="diagonal"),
    Case("Hessian: off-diagonal dropped", f, W, grad, lambda w: hessian(w) * I4, PAIR,
         slip="off-diagonal"),
    Case("Hessian: one entry off by 1e-4", f, W, grad,
         lambda w: hessian(w) * (1 + 1e-4 * np.outer(only(1), only(3))), PAIR, ((1,), (3,)),
         "factor"),
    Case("Hessian: sign of the cross block", with_bias, BIASED, with_bias_grad,
         lambda p: with_bias_hessian(p, -1), ("b", "w"), slip="sign"),
]

RIGHT = [
    Case("f of size 1e-30", logistic(X, 1e-30), W, score(X, 1e-30), curvature(X, 1e-30)),
    Case("f of size 1e30", logistic(X, 1e30), W, score(X, 1e30), curvature(X, 1e30)),
    Case("f + 1e15", logistic(X, shift=1e15), W, grad, hessian),
    Case("at the optimum", f, optimum(), grad, hessian),
    Case("at an integer zero", f, [0, 0, 0, 0], grad, hessian),
    Case("blocks 1e24 apart", two_scales, BLOCKS, two_scales_grad(1)),
    Case("columns 1e14 apart", logistic(X * UNITS), ZERO, score(X * UNITS), curvature(X * UNITS)),
    Case("scores in the hundreds", f, 300 * W, grad, hessian),
    Case("h(1 − h) at z = 40", lambda z: -jnp.exp(-jax.nn.softplus(z)), 40.0,
         lambda z: expit(z) * (1 - expit(z))),
    Case("probit far in its tails", lambda w: log_ndtr((2 * y - 1) * (X @ w)).sum(), -8 * W,
         lambda w: X.T @ ((2 * y - 1) * probit_ratio(w)[1]), probit_hessian),
    Case("float32 data in the formula, at the optimum", f, optimum(), score(X32), curvature(X32)),
    Case("float32 arithmetic throughout", logistic(X32), np.float32(W),
         lambda w: X32.T @ (np.float32(y) - expit(X32 @ np.float32(w)))),
    Case("timestamps, expanded so that terms cancel", normal(TIMES), Normal(TIMES.mean(), 3.0),
         lambda p: normal_grad(TIMES)(p)._replace(mean=(TIMES.sum() - N * p.mean) / p.sd**2)),
    Case("a parameter that f ignores, up to rounding",
         lambda p: softmax(p["B"] + p["shift"]), {"B": TALL, "shift": 0.5},
         lambda p: {"B": softmax_grad(p["B"]), "shift": 0.0}),
    Case("a probability 1e-12 below 1", coin, 1 - 1e-12, lambda p: 30 / p - 2 / (1 - p),
         lambda p: -30 / p**2 - 2 / (1 - p) ** 2),
    Case("a standard deviation of 1e-9", normal(1e-9 * X[:, 0]), Normal(0.0, 1e-9),
         normal_grad(1e-9 * X[:, 0])),
    Case("on the edge of the domain", lambda x: jnp.sum(x**1.5), np.array([0.0, 1.0]),
         lambda x: 1.5 * np.sqrt(x)),
    Case("gamma functions at 1e-6 and 1e6", lambda a: gammaln(a).sum() - gammaln(a.sum()),
         np.array([1e-6, 1.0, 1e6]), lambda a: special.digamma(a) - special.digamma(a.sum())),
    Case("Cholesky of a nearly singular Σ", wishart_by_cholesky, 1e-7 * np.eye(3) + 1,
         wishart_grad),
    Case("∂/∂Σ with tied entries", wishart, SIGMA, lambda A: wishart_grad(A) * (2 - np.eye(3)),
         options=SYMMETRIC),
    Case("L1 penalty, at its kink", lambda w: f(w) - jnp.abs(w).sum(), ZERO,
         lambda w: grad(w) - np.sign(w)),
    Case("Huber", huber, W, lambda w: X.T @ np.clip(X @ w - counts, -1, 1)),
    Case("autodiff is NaN through where", masked_root, SIGNED, masked_root_grad(0.5)),
    Case("autodiff is wrong at z = 0",
         lambda w: jnp.sum(y * (z := X @ w) - jnp.maximum(z, 0) - jnp.log1p(jnp.exp(-jnp.abs(z)))),
         ZERO, grad, hessian),
    Case("a nested Hessian", with_bias, BIASED, with_bias_grad, with_bias_hessian),
    Case("a formula that changes its argument", f, W, in_place),
]
# fmt: on
