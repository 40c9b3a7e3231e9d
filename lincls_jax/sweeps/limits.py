"""The learning rate 2/L beyond which gradient ascent is unstable, L being the largest curvature."""

import jax
import numpy as np
import pandas as pd

from lincls_jax.aliases import Params, Scalar
from lincls_jax.fitting.auto import fit_auto
from lincls_jax.fitting.core import over_rows
from lincls_jax.fitting.named import padded_rows
from lincls_jax.models import Model
from lincls_jax.rows import Rows
from lincls_jax.rows.threads import call_once_compiled
from lincls_jax.solvers import Status
from lincls_jax.sweeps.engine import problem_of
from lincls_jax.sweeps.plan import Plan

_MOST_PARAMETERS = 2000
_MOST_SETTINGS = 100


def stability_limits(plan: Plan) -> pd.DataFrame:
    """For each setting of the data, model and l2 that has learning rates; on its first sample."""
    wanted = {
        (*group.samples.labels.items(), ("model", group.labels["model"]), ("l2", l2)): group
        for group in plan.groups
        if "learning_rate" in group.axes
        and group.model.smooth
        and group.n_params <= _MOST_PARAMETERS
        for l2 in group.axes["l2"]
    }
    rows = []
    with jax.enable_x64():
        for key, group in list(wanted.items())[:_MOST_SETTINGS]:
            problem, l2 = problem_of(plan, group, group.samples[0].train), key[-1][1]
            fit, data = fit_auto(problem, l2), padded_rows(problem)
            row = dict(key) | {
                "at_start": _limit(group.model, data, l2, group.start),
                "at_optimum": np.nan,
            }
            if fit.status == Status.CONVERGED and fit.optimum:
                row["at_optimum"] = _limit(group.model, data, l2, fit.optimum.free_in_user_units)
            rows.append(row)
    return pd.DataFrame(rows, columns=None if rows else ["model", "l2", "at_start", "at_optimum"])


def _limit(model: Model, rows: Rows, l2: float, free: Params) -> float:
    hessian = np.asarray(call_once_compiled(_hessian, model, rows, l2, free))
    largest = np.linalg.eigvalsh(-hessian)[-1] if np.isfinite(hessian).all() else np.nan
    return 2 / largest if largest > 0 else np.nan


@jax.jit
def _hessian(model: Model, rows: Rows, l2: Scalar, free: Params) -> jax.Array:
    return over_rows(model, rows, l2).hessian(free)
