"""Arithmetic on parameters that runs in NumPy when a loop is driven from Python.

Compiling those few lines would take longer than a whole fit.
"""

from collections.abc import Callable
from functools import wraps
from itertools import accumulate
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from lincls_jax.aliases import Params

T = TypeVar("T")


def library(*trees: Any) -> Any:
    """`jax.numpy` if any leaf is JAX's, and otherwise NumPy."""
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees)) else np


def portable(f: Callable[..., T]) -> Callable[..., T]:
    """For a function that takes its operations from `library`."""
    jitted = jax.jit(f, inline=True)

    @wraps(f)
    def call(*args: Any) -> T:
        if library(args) is jnp:
            return jitted(*args)
        with np.errstate(all="ignore"):
            return f(*args)

    return call


def flat(tree: Params) -> Any:
    """All the leaves in one vector, as `ravel_pytree` orders them."""
    leaves, xp = jax.tree.leaves(tree), library(tree)
    return xp.concatenate([xp.ravel(leaf) for leaf in leaves])


def shaped(vector: Any, like: Params) -> Params:
    """The inverse of `flat`. Leading axes of `vector` stay in front."""
    leaves, structure = jax.tree.flatten(like)
    ends = accumulate(map(np.size, leaves))
    parts = [
        vector[..., end - np.size(leaf) : end].reshape((*vector.shape[:-1], *np.shape(leaf)))
        for leaf, end in zip(leaves, ends, strict=True)
    ]
    return jax.tree.unflatten(structure, parts)


def norm(tree: Params) -> Any:
    return library(tree).sqrt(sum((leaf**2).sum() for leaf in jax.tree.leaves(tree)))
