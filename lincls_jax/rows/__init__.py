"""The only code that sums over rows: blocks, padding, weights and the derivatives of a sum."""

from lincls_jax.backend.arrays import dot
from lincls_jax.backend.devices import full_precision
from lincls_jax.rows.block import Rows, Summable
from lincls_jax.rows.linear import Linear
from lincls_jax.rows.objective import FunctionObjective, Objective, Point, RowObjective

__all__ = [
    "FunctionObjective",
    "Linear",
    "Objective",
    "Point",
    "RowObjective",
    "Rows",
    "Summable",
    "dot",
    "full_precision",
]
