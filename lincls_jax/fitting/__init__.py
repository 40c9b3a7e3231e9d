"""Models and solvers by name, whole fits, and the final status."""

from lincls_jax.fitting.core import objective, solve

__all__ = ["objective", "solve"]
