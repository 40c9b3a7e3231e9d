"""One step per file, one stopping rule, and the loop that drives them. No solver names a model."""

from lincls_jax.solvers.bfgs import BFGS
from lincls_jax.solvers.conjugate_gradient import ConjugateGradient
from lincls_jax.solvers.damped_newton import DampedNewton
from lincls_jax.solvers.fixed_hessian import FixedHessian
from lincls_jax.solvers.gradient_ascent import GradientAscent
from lincls_jax.solvers.lbfgs import LBFGS
from lincls_jax.solvers.loop import Solution
from lincls_jax.solvers.newton import Newton
from lincls_jax.solvers.optax_optimizer import Optax
from lincls_jax.solvers.solver import Solver
from lincls_jax.solvers.stochastic_ascent import StochasticAscent
from lincls_jax.solvers.stopping import Status

__all__ = [
    "BFGS",
    "LBFGS",
    "ConjugateGradient",
    "DampedNewton",
    "FixedHessian",
    "GradientAscent",
    "Newton",
    "Optax",
    "Solution",
    "Solver",
    "Status",
    "StochasticAscent",
]
