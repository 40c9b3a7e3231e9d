"""What the notes are compared with: the library's own models and solver steps, under autodiff.

Rows and constants are arguments, never closed over, so each function here compiles once.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from lincls_jax.derivations.layout import flatten
from lincls_jax.derivations.notes.samples import Sample
from lincls_jax.derivations.target import Target
from lincls_jax.fitting import objective
from lincls_jax.models import Model, fisher, gaussian, gaussian_nb, gda, logistic
from lincls_jax.rows import Linear, Objective, Point, Rows
from lincls_jax.solvers import Newton, Solver

LOGISTIC = logistic.model


def value(f: Partial, at: Any) -> float:
    target, x = _target(f, at)
    return target.value(x)


def gradient(f: Partial, at: Any) -> Any:
    target, x = _target(f, at)
    return target.layout.tree(target.gradient(x))


def hessian(f: Partial, at: Any) -> np.ndarray:
    target, x = _target(f, at)
    return target.hessian(x)


def _target(f: Partial, at: Any) -> tuple[Target, np.ndarray]:
    layout, x = flatten(at)
    return Target(f, layout, x), x


def _rows(s: Sample) -> Rows:
    return Rows(s.x, s.y, np.ones(len(s.y)))  # type: ignore[arg-type]


# Models of a linear score, as functions of θ = (b, w).


def _of_theta(model: Model, rows: Rows, factor: float, theta: jax.Array) -> jax.Array:
    return (
        factor * len(rows.y) * objective(model, rows.X, rows.y).value(Linear(theta[0], theta[1:]))
    )


def summed(s: Sample, factor: float = 1.0, model: Model = LOGISTIC) -> Partial:
    """θ ↦ factor · Σ log pᵢ. A factor of −1 gives −ℓ, and one of −1/N the cost J."""
    return Partial(_of_theta, model, _rows(s), float(factor))


def log_likelihood(s: Sample) -> float:
    return value(summed(s), s.theta)


def cost(s: Sample) -> float:
    return value(summed(s, -1 / len(s.y)), s.theta)


@jax.jit
def _slopes(model: Model, z: jax.Array, y: jax.Array) -> list[jax.Array]:
    derivatives = [lambda z, y: model.of_score(z, y, None)]
    for _ in range(3):
        derivatives.append(jax.grad(derivatives[-1]))
    return [jax.vmap(derivative)(z, y) for derivative in derivatives]


def of_scores(z: np.ndarray, y: Any, model: Model = LOGISTIC) -> np.ndarray:
    """log p(y | z) and its first three derivatives in z, stacked."""
    labels = np.broadcast_to(y, z.shape).astype(int)
    return np.reshape(_slopes(model, z.ravel(), labels.ravel()), (4, *z.shape))


def probability(z: np.ndarray, y: Any = 1) -> np.ndarray:
    return np.exp(of_scores(z, y)[0])


# Solver steps.


@jax.jit
def iterate(goal: Objective, solver: Solver, params: Any, steps: int) -> Any:
    """Take exactly this many of the solver's steps, whatever becomes of the objective."""

    def step(t: jax.Array, carry: tuple[Point, Any]) -> tuple[Point, Any]:
        return solver.step(goal, carry[0], carry[1], t)

    start = goal.at(params)
    return jax.lax.fori_loop(0, steps, step, (start, solver.init(goal, start)))[0].params


def after(s: Sample, solver: Solver, steps: int = 1, model: Model = LOGISTIC) -> np.ndarray:
    """θ after the solver's steps from the sample's, on the mean over rows."""
    return np.asarray(_after(model, _rows(s), solver, s.theta, steps))


@jax.jit
def _after(model: Model, rows: Rows, solver: Solver, theta: jax.Array, steps: int) -> jax.Array:
    end = iterate(objective(model, rows.X, rows.y), solver, Linear(theta[0], theta[1:]), steps)
    return jnp.append(end.intercept, end.coef)


def optimum(s: Sample) -> np.ndarray:
    return after(s.at(np.zeros(3)), Newton(), 15)


# Generative models, in the notes' parameters. The library's class 0 is y = 0.


def _gda_params(p: dict[str, Any]) -> gda.Params:
    priors, means = jnp.stack([1 - p["phi"], p["phi"]]), jnp.stack([p["mu2"], p["mu1"]])
    return gda.Params(priors, means, jnp.linalg.cholesky(p["Sigma"]))


@jax.jit
def _gda_terms(p: dict[str, Any], x: jax.Array) -> tuple[jax.Array, jax.Array]:
    params = _gda_params(p)
    densities = jax.vmap(jax.vmap(gaussian.log_density, (None, 0, None)), (0, None, None))
    every_class = jax.vmap(gda.log_likelihood, (None, None, 0))
    joint = jax.vmap(every_class, (None, 0, None))(params, x, jnp.arange(2))
    return densities(x, params.means, params.cholesky), joint


def gda_log_densities(s: Sample, p: dict[str, Any]) -> np.ndarray:
    """log p(xᵢ | y), with a column for y = 0 and one for y = 1."""
    return np.asarray(_gda_terms(_as_arrays(p), s.x)[0])


def gda_log_joint(s: Sample, p: dict[str, Any]) -> np.ndarray:
    """log p(xᵢ, y), likewise."""
    return np.asarray(_gda_terms(_as_arrays(p), s.x)[1])


def _as_arrays(p: dict[str, Any]) -> dict[str, np.ndarray]:
    return {name: np.asarray(leaf, float) for name, leaf in p.items()}


def gda_summed(s: Sample) -> Partial:
    return Partial(_gda_likelihood, _rows(s))


def _gda_likelihood(rows: Rows, p: dict[str, Any]) -> jax.Array:
    return jax.vmap(gda.log_likelihood, (None, 0, 0))(_gda_params(p), rows.X, rows.y).sum()


@jax.jit
def _gaussian_fits(rows: Rows) -> tuple[Any, gda.Params, fisher.Params]:
    statistics = gda.statistics(rows, 2)
    return statistics, gda.estimate(statistics), fisher.estimate(statistics)


def gda_fit(s: Sample) -> dict[str, Any]:
    priors, means, root = map(np.asarray, _gaussian_fits(_rows(s))[1])
    return {"phi": priors[1], "mu1": means[1], "mu2": means[0], "Sigma": root @ root.T}


def fisher_direction(s: Sample) -> np.ndarray:
    return np.asarray(_gaussian_fits(_rows(s))[2].scalings)[:, 0]


def fisher_ratio(s: Sample) -> Partial:
    return Partial(_fisher_ratio, _gaussian_fits(_rows(s))[0])


def _fisher_ratio(statistics: Any, w: jax.Array) -> jax.Array:
    return fisher.ratio(w[:, None], statistics)


@jax.jit
def _naive_bayes(rows: Rows, shared_variance: bool) -> tuple[gaussian_nb.Params, jax.Array]:
    params = gaussian_nb.model.fit(rows, 2, shared_variance=shared_variance)
    return params, gaussian_nb.model.class_scores(params, rows.X, 2)


def naive_bayes(s: Sample, shared_variance: bool = False) -> tuple[gaussian_nb.Params, np.ndarray]:
    """The fitted Gaussian naive Bayes model, and its log p(xᵢ, y) for both classes."""
    return jax.tree.map(np.asarray, _naive_bayes(_rows(s), shared_variance))


# Functions of a matrix.

_MATRIX_FUNCTIONS = {
    "trace": lambda A, B: jnp.trace(A @ B),
    "det": lambda A, B: jnp.linalg.det(A),
    "logdet": lambda A, B: jnp.log(jnp.abs(jnp.linalg.det(A))),
    "trace of inverse": lambda A, B: jnp.trace(jnp.linalg.solve(A, B)),
}


def _of_matrix(which: int, B: jax.Array, A: jax.Array) -> jax.Array:
    return jax.lax.switch(which, list(_MATRIX_FUNCTIONS.values()), A, B)


def of_matrix(name: str, B: np.ndarray) -> Partial:
    """A ↦ tr(AB), det A, log det A or tr(A⁻¹B)."""
    return Partial(_of_matrix, list(_MATRIX_FUNCTIONS).index(name), B)
