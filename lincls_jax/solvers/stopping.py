"""The one stopping rule: stop on a small gradient or a non-finite value, and on nothing else.

A falling objective is no reason to stop. On separable data, large steps fall first and then win.
"""

from enum import IntEnum

import jax.numpy as jnp
from jax.tree_util import Partial

from lincls_jax.aliases import Scalar
from lincls_jax.rows import Point
from lincls_jax.rows.portable import library, norm, portable


class Status(IntEnum):
    """How a run ended. Inside `jit` it is an integer; `str(Status(code))` is its name."""

    MAX_STEPS = 0  # Also the status of a run that is still going.
    CONVERGED = 1
    DIVERGED = 2
    SEPARATED = 3
    SINGULAR = 4
    SADDLE = 5

    def __str__(self) -> str:
        return self.name.lower()


def default_tol(dtype: jnp.dtype) -> float:
    return 1e-10 if jnp.finfo(dtype).bits == 64 else 1e-5


@portable
def judge(ruler: Partial, point: Point, tol: Scalar | None) -> Scalar:
    """Whether to stop at this point, and why. Without a tolerance, only finiteness is judged."""
    steepness = norm(point.gradient) if tol is None else ruler(point.gradient)
    small = tol is not None and steepness < tol
    xp = library(point, steepness)
    status = xp.where(small, Status.CONVERGED.value, Status.MAX_STEPS.value)
    return xp.where(xp.isfinite(point.value + steepness), status, Status.DIVERGED.value)


def conclude(
    status: Scalar, first: Scalar, last: Scalar, smooth: bool, breakdown: Status
) -> Scalar:
    """The status of a finished run. One that ended worse than it began has diverged."""
    xp = library(status, last)
    broke = (status == Status.DIVERGED.value) & xp.isfinite(first)
    status = xp.where(broke, breakdown.value, status)
    if not smooth:
        # The perceptron's criterion is highest at θ = 0, where it starts, so every run ends lower.
        return status
    rounding = 1000 * jnp.finfo(last.dtype).eps * abs(xp.nan_to_num(first))
    return xp.where(last < first - rounding, Status.DIVERGED.value, status)
