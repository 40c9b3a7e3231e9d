"""Which columns are constant, or determined by the ones before them."""

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from lincls_jax.backend.threads import require_go_ahead

Dependencies = dict[int, tuple[int, ...]]  # A column, and those that determine it (none: constant).

_EPS = np.finfo(float).eps
# A column that keeps this share of its spread is distinct, however it was rounded.
DISTINCT = 1e-3


def dependencies(
    root: np.ndarray, magnitude: np.ndarray, precision: ArrayLike, skip: Collection[int] = ()
) -> Dependencies:
    """Go through the columns from the left, and set aside each that adds only rounding error.

    No column's threshold depends on the units of another.

    Args:
        root: a matrix whose columns have the same inner products as the centred data's.
        magnitude: each column's norm before centring, which sets the size of its rounding errors.
        precision: the machine epsilon of the type that each column came in.
        skip: columns that are already left out.
    """
    norms = np.linalg.norm(root, axis=0)
    constant = norms <= 2 * _EPS * magnitude
    found: Dependencies = {int(j): () for j in np.flatnonzero(constant) if j not in skip}
    order = np.array([j for j in np.flatnonzero(~constant) if j not in skip], int)
    R = triangular(root[:, order] / norms[order])
    if len(R) == len(order) and (abs(R.diagonal()) > DISTINCT).all():
        return found
    noise = ((np.add(precision, 2 * _EPS)) * magnitude)[order] / norms[order] + 100 * _EPS
    for j, sources in _dependent(R, noise).items():
        found[int(order[j])] = tuple(int(order[k]) for k in sources)
    return dict(sorted(found.items()))


def triangular(matrix: np.ndarray) -> np.ndarray:
    """An upper triangle whose columns have the same inner products as the matrix's."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _dependent(unit: np.ndarray, noise: np.ndarray) -> dict[int, np.ndarray]:
    """Gram–Schmidt on columns of length 1, each with rounding errors of length `noise`."""
    Q, R = np.zeros((len(unit), len(unit))), np.zeros((len(unit), len(unit)))
    kept: list[int] = []
    found = {}
    for j, column in enumerate(unit.T):
        require_go_ahead()
        basis, k = Q[: len(kept)], len(kept)
        along = basis @ column
        along += basis @ (column - along @ basis)  # A second round restores orthogonality.
        rest = column - along @ basis
        size = np.linalg.norm(rest)
        if size <= DISTINCT:
            weights = abs(solve_triangular(R[:k, :k], along))
            allowed = noise[j] + weights @ noise[kept]
            if size <= allowed or k == len(unit):
                found[j] = np.array(kept)[weights > min(max(100 * allowed, 1e-9), DISTINCT)]
                continue
        Q[k], R[:k, k], R[k, k] = rest / size, along, size
        kept.append(j)
    return found
