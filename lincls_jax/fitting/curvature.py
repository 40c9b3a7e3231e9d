"""What a Hessian says of a point. The functions take NumPy arrays or traced ones."""

from typing import NamedTuple

import numpy as np

from lincls_jax.aliases import Array, Scalar
from lincls_jax.backend.arrays import cholesky, dot, namespace, triangular_inverse
from lincls_jax.solvers import Status

LARGEST_HESSIAN = 4000  # Parameters. Past this, no Hessian is formed unless the user names it.
COLLINEAR = 1e6  # A variance that is inflated this much may hide a redundant column.

# Near a maximum, a Newton step leaves the Hessian almost as it was. On a slope that flattens out
# towards infinity, it cuts the curvature by about 1 − 1/e, however small the gradient has become.
MOST_CHANGE_AT_MAXIMUM = 0.1


class Curvature(NamedTuple):
    """−H, factorised after scaling it to a unit diagonal so that units play no part."""

    whitener: Array  # W, such that W (−H) Wᵀ = I. NaN unless −H is positive definite.
    inflation: Scalar  # The largest factor by which collinearity inflates a variance, or NaN.
    definite: Scalar  # Every direction curves downwards, by more than rounding.

    def newton_step(self, gradient: Array) -> Array:
        return dot(dot(self.whitener, gradient), self.whitener)

    def change(self, hessian: Array) -> Scalar:
        """A bound on the fraction by which another Hessian's curvature differs, in any direction."""
        eye = namespace(hessian).eye(len(hessian), dtype=hessian.dtype)
        return ((dot(dot(self.whitener, hessian), self.whitener.T) + eye) ** 2).sum() ** 0.5


def curvature(hessian: Array) -> Curvature:
    scaled, size = unit_diagonal(hessian)
    inverse = triangular_inverse(cholesky(scaled))
    inflation = (inverse**2).sum(0).max()
    return Curvature(inverse / size[None], inflation, inflation < np.finfo(size.dtype).eps ** -0.85)


def unit_diagonal(hessian: Array) -> tuple[Array, Array]:
    size = abs(hessian.diagonal()) ** 0.5
    size = size + (size == 0)
    return hessian / -size[:, None] / size[None], size


def failure(hessian: Array) -> Scalar:
    """The status of a stationary point that is no maximum: whether some direction rises."""
    xp, scaled = namespace(hessian), unit_diagonal(hessian)[0]
    lifted = scaled + np.finfo(scaled.dtype).eps ** 0.4 * xp.eye(len(scaled), dtype=scaled.dtype)
    rises = xp.isnan(cholesky(lifted)).any() & xp.isfinite(hessian).all()
    return xp.where(rises, Status.SADDLE.value, Status.SINGULAR.value)
