"""The perceptron: predict g(z) = 1 if z ≥ 0, else 0.

Its criterion (y − g(z)) z is not a likelihood. Its gradient is the update (y − g(z)) x, so
stochastic ascent on it, one row at a time, is the perceptron algorithm.
"""

import jax.numpy as jnp

from lincls_jax.aliases import Array, Scalar
from lincls_jax.models.model import Model
from lincls_jax.rows.linear import score


def criterion(z: Scalar, y: Scalar) -> Scalar:
    # At z = 0 autodiff gives `relu` the slope 0 and `maximum` ½. The step must be 1 there.
    return y * z - jnp.where(z >= 0, z, 0)


def multiclass_criterion(z: Array, y: Scalar) -> Scalar:
    """The true class's score less the winner's. As with two classes, the later one wins a tie."""
    classes = jnp.arange(len(z))
    winner = jnp.where(z == z.max(), classes, 0).max()
    return ((classes == y).astype(z.dtype) - (classes == winner)) @ z


model = Model.linear(criterion, kind="criterion", concave=True, smooth=False, binary=True)
multiclass = Model.linear(
    multiclass_criterion,
    n_scores=int,
    discriminant=score,
    kind="criterion",
    concave=True,
    smooth=False,
)
