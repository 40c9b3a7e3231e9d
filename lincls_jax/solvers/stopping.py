"""The one stopping rule: stop on a small gradient or a non-finite value, and on nothing else.

A falling objective is no reason to stop. On separable data, large steps fall first and then win.
"""

from enum import IntEnum

import jax.numpy as jnp

from lincls_jax.aliases import Scalar
from lincls_jax.backend.arrays import norm
from lincls_jax.rows import Objective, Point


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


def judge(objective: Objective, point: Point, tol: Scalar | None) -> Scalar:
    """Whether to stop at this point, and why. Without a tolerance, only finiteness is judged."""
    steepness = norm(point.gradient) if tol is None else objective.gradient_norm(point)
    small = tol is not None and steepness < tol
    status = jnp.where(small, Status.CONVERGED.value, Status.MAX_STEPS.value)
    return jnp.where(jnp.isfinite(point.value + steepness), status, Status.DIVERGED.value)


def conclude(
    status: Scalar, first: Scalar, last: Scalar, smooth: bool, breakdown: Status
) -> Scalar:
    """The status of a finished run. One that ended worse than it began has diverged."""
    broke = (status == Status.DIVERGED.value) & jnp.isfinite(first)
    status = jnp.where(broke, breakdown.value, status)
    if not smooth:
        # The perceptron's criterion is highest at θ = 0, where it starts, so every run ends lower.
        return status
    rounding = 1000 * jnp.finfo(last.dtype).eps * abs(jnp.nan_to_num(first))
    return jnp.where(last < first - rounding, Status.DIVERGED.value, status)
