"""Names for the values that pass between the parts of the core."""

from typing import Any

Array = Any  # JAX's, which may be traced; or NumPy's, for the code that runs in both.
Scalar = Any  # A Python number, or a 0-d array that may be traced.
Params = Any  # Any pytree of arrays.
