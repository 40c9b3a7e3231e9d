"""The learning rate 2/L beyond which gradient ascent is unstable, L being the largest curvature."""

import jax
import numpy as np
import pandas as pd

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.backend.compiler import Kernel
from lincls_jax.fitting.core import over_rows
from lincls_jax.fitting.fit import fit
from lincls_jax.fitting.named import padded_rows
from lincls_jax.models import Model
from lincls_jax.penalties import Ridge
from lincls_jax.rows import Rows
from lincls_jax.solvers import Status
from lincls_jax.sweeps.groups import Group
from lincls_jax.sweeps.result import PLAIN_ASCENT

_MOST_PARAMETERS = 2000
_MOST_SETTINGS = 100


def stability_limits(groups: list[Group]) -> pd.DataFrame:
    """For each setting of the data, model and l2 that gradient ascent has; on its first sample."""
    wanted = {
        (*group.samples.labels.items(), ("model", group.model_name), ("l2", l2)): (group, l2)
        for group in groups
        if group.solver in PLAIN_ASCENT and group.model.smooth
        if group.n_params <= _MOST_PARAMETERS
        for l2 in group.axes["l2"]
    }
    with jax.enable_x64():
        rows = [dict(key) | _limits(*wanted[key]) for key in list(wanted)[:_MOST_SETTINGS]]
    return pd.DataFrame(rows, columns=None if rows else ["model", "l2", "at_start", "at_optimum"])


def _limits(group: Group, l2: float) -> dict[str, float]:
    problem = group.problem(group.samples.make(*group.samples.keys[0]).train)
    rows = padded_rows(problem)
    at_start, at_optimum = _limit(group.model, rows, l2, group.start), np.nan
    best = fit(problem, Ridge(l2)) if np.isfinite(at_start) else None
    if best and best.status == Status.CONVERGED and best.optimum:
        at_optimum = _limit(group.model, rows, l2, best.optimum.free)
    return {"at_start": at_start, "at_optimum": at_optimum}


def _limit(model: Model, rows: Rows, l2: float, free: Params) -> float:
    hessian = np.asarray(_hessian(model, rows, l2, free))
    largest = np.linalg.eigvalsh(-hessian)[-1] if np.isfinite(hessian).all() else np.nan
    return 2 / largest if largest > 0 else np.nan


@Kernel
def _hessian(model: Model, rows: Rows, l2: Scalar, free: Params) -> Array:
    return over_rows(model, rows, l2).hessian(free)
