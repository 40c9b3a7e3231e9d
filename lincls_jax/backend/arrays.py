"""Arithmetic that runs in NumPy on NumPy arrays, and in JAX on JAX's.

A small fit then compiles nothing, while the same code can be traced for `jit` or for a device.
"""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy.linalg import lapack

from lincls_jax.aliases import Array, Params
from lincls_jax.backend.devices import matmul_precision

T = TypeVar("T")
ALIGNMENT = 64  # On a CPU, JAX shares a NumPy buffer only if it starts at a multiple of this.


def is_jax(array: Any) -> bool:
    return type(array) is not np.ndarray and isinstance(array, jax.Array)


def namespace(*trees: Any) -> Any:
    """`jax.numpy` if any leaf is JAX's, and otherwise NumPy."""
    return jnp if any(map(is_jax, jax.tree.leaves(trees))) else np


def dot(a: Any, b: Any) -> Array:
    """a @ b, in full precision. Either may also be a sparse matrix, or an operator like one."""
    if type(a) is np.ndarray and type(b) is np.ndarray and b.ndim < 3:
        return a.dot(b)  # Unlike @, it always lets other threads run.
    if not (isinstance(a, jax.Array | np.ndarray) and isinstance(b, jax.Array | np.ndarray)):
        return a @ b
    return jnp.matmul(a, b, precision=matmul_precision()) if is_jax(a) or is_jax(b) else a @ b


def wide_product(wide: Array, X: Array) -> Array:
    """A product over rows. The barrier stops XLA from folding in a transpose, which is slower."""
    return dot(lax.optimization_barrier(wide) if is_jax(wide) else wide, X)


def weighted_sum(weight: Array, values: Array) -> Array:
    """Over the first axis, in the form that runs fastest. In XLA a plain sum is 50% slower."""
    if not is_jax(values):
        return dot(weight, values if values.ndim < 3 else values.reshape(len(values), -1)).reshape(
            values.shape[1:]
        )
    weighted = weight.reshape(-1, *[1] * (values.ndim - 1)) * values
    if len(weighted) == 1:
        return weighted[0]
    if jax.__version_info__ >= (0, 11):
        return lax.optimization_barrier(weighted).sum(0)
    # Ones, in a form that XLA cannot simplify back into a plain sum.
    return jnp.tensordot(weighted, jnp.minimum(lax.stop_gradient(weight) + 1, 1), (0, 0))


def cholesky(matrix: Array) -> Array:
    """The lower triangle L with LLᵀ = matrix. All NaN unless the matrix is positive definite."""
    if is_jax(matrix):
        return jnp.linalg.cholesky(matrix)
    lower, failed = lapack.dpotrf(matrix.T, lower=True)
    return lower * np.nan if failed else lower


def triangular_inverse(lower: Array) -> Array:
    if is_jax(lower):
        eye = jnp.eye(len(lower), dtype=lower.dtype)
        return jax.scipy.linalg.solve_triangular(lower, eye, lower=True)
    inverse, failed = lapack.dtrtri(lower, lower=True)
    return inverse * np.nan if failed else inverse


def one_by_one(f: Callable[..., T], *stacks: Any) -> T:
    """`vmap` for a function that factorises a matrix.

    jaxlib 0.10 hands a batch of factorisations to XLA's thread pool, and waits on one of that
    pool's threads. If every thread does so at once, the process hangs.
    """
    if namespace(stacks) is np:
        return jax.tree.map(lambda *each: np.stack(each), *map(f, *stacks))
    if len(stacks[0]) == 1:
        return jax.vmap(f)(*stacks)
    return lax.map(lambda each: f(*each), stacks)


def add(a: T, b: T) -> T:
    return jax.tree.map(lambda a, b: a + b, a, b)


def larger(a: Array, b: Array) -> Array:
    return namespace(a, b).maximum(a, b)


def aligned(length: int, dtype: Any, make: Callable[..., np.ndarray] = np.empty) -> np.ndarray:
    """A new array that JAX can use without a copy."""
    spare = make(length + ALIGNMENT, dtype)
    return spare[-spare.ctypes.data % ALIGNMENT // spare.itemsize :][:length]


def flat(tree: Params) -> Any:
    """All the leaves in one vector, as `ravel_pytree` orders them."""
    leaves = jax.tree.leaves(tree)
    if any(map(is_jax, leaves)):
        return jnp.concatenate([jnp.ravel(leaf) for leaf in leaves])
    return np.concatenate(leaves, axis=None)


def shaped(vector: Any, like: Params) -> Params:
    """The inverse of `flat`. Leading axes of `vector` stay in front."""
    leaves, structure = jax.tree.flatten(like)
    shapes = [getattr(leaf, "shape", ()) for leaf in leaves]
    ends = [0, *accumulate(map(math.prod, shapes))]
    parts = [
        vector[..., ends[i] : ends[i + 1]].reshape(vector.shape[:-1] + shape)
        for i, shape in enumerate(shapes)
    ]
    return jax.tree_util.tree_unflatten(structure, parts)


def norm(tree: Params) -> Any:
    return namespace(tree).sqrt(sum((leaf**2).sum() for leaf in jax.tree.leaves(tree)))


def each_class(f: Callable[..., Array], x: Any, *stacks: Any) -> Array:
    """`f(x, *one class's entries)`, with the classes along a new last axis."""
    if namespace(x, stacks) is np:
        return np.stack([f(x, *own) for own in zip(*stacks, strict=True)], -1)  # type: ignore[return-value]
    return jax.vmap(lambda *own: f(x, *own), out_axes=-1)(*stacks)


def bincount(index: Any, weight: Any, length: int) -> Any:
    """The total weight at each index below `length`."""
    if namespace(index, weight) is np:
        return np.bincount(index.ravel(), weight.ravel(), length)[:length]
    return jnp.bincount(index.ravel(), weight.ravel(), length=length)
