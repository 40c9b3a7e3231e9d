"""One file per model: the log-likelihood of one row, and the closed form where there is one."""

from lincls_jax.models import (
    bernoulli_nb,
    categorical_nb,
    fisher,
    gaussian_nb,
    gda,
    least_squares,
    logistic,
    mixed_nb,
    multinomial_nb,
    perceptron,
    probit,
    qda,
    sigmoid_squares,
    softmax,
)
from lincls_jax.models.model import Model

__all__ = [
    "Model",
    "bernoulli_nb",
    "categorical_nb",
    "fisher",
    "gaussian_nb",
    "gda",
    "least_squares",
    "logistic",
    "mixed_nb",
    "multinomial_nb",
    "perceptron",
    "probit",
    "qda",
    "sigmoid_squares",
    "softmax",
]
