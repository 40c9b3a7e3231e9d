"""The only code that sums over rows: blocks, padding, weights and the derivatives of a sum."""

from lincls_jax.rows.blocks import Rows, Summable, dot, full_precision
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
