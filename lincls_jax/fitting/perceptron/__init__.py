"""The perceptron: its algorithm, the rows in buffers, and how compiled code reads one of them."""

from lincls_jax.fitting.perceptron.algorithm import Progress, fit_perceptron

__all__ = ["Progress", "fit_perceptron"]
