"""Names for the values that pass between the rooms of the core."""

from typing import Any

import jax

Array = jax.Array
Scalar = Any  # A Python number, or a 0-d array that may be traced.
Params = Any  # Any pytree of arrays.
