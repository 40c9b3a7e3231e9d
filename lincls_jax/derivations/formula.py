"""A user's gradient or Hessian formula, read as a flat vector or matrix."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lincls_jax.derivations.layout import Layout, Leaf, real_array
from lincls_jax.derivations.report import Fault
from lincls_jax.derivations.target import one_line


class Unreadable(Exception):
    """The formula gave nothing that can be compared."""

    def __init__(self, slip: str, detail: str, *leaves: Leaf) -> None:
        super().__init__(detail)
        self.fault = Fault(tuple(leaf.name for leaf in leaves), slips=(slip,), detail=detail)


class Formula:
    """Calls the formula on fresh copies, so that it may change its argument in place.

    `order` is 1 for a gradient and 2 for a Hessian. After `first`, `result` is what it returned
    and `was_flat` says whether that was one array for several leaves.
    """

    def __init__(self, function: Callable[[Any], Any], layout: Layout, order: int) -> None:
        self.function, self.layout, self.order = function, layout, order
        self.convert: Callable[[np.ndarray], Any] = _as_numpy
        self.result: Any = None
        self.was_flat = False

    def first(self, x: np.ndarray) -> None:
        """Try the formula on NumPy arrays, then on JAX arrays, for `x.at[...]` and the like."""
        errors = []
        for convert in (_as_numpy, jnp.asarray):
            self.convert = convert
            try:
                self.result = self._call(x)
            except Exception as error:
                errors.append(error)
            else:
                self._read(self.result)
                return
        on_numpy, on_jax = errors
        cause = on_jax if isinstance(on_numpy, AttributeError) else on_numpy
        raise Unreadable("exception", f"At the given point the formula raises {one_line(cause)}")

    def __call__(self, x: np.ndarray) -> np.ndarray:
        try:
            return self._read(self._call(x))
        except Exception:  # Raising marks the formula's domain, as NaN does.
            return np.full(x.shape * self.order, np.nan)

    def _call(self, x: np.ndarray) -> Any:
        return self.function(jax.tree.map(self.convert, self.layout.tree(x)))

    def _read(self, result: Any) -> np.ndarray:
        leaves = self.layout.leaves
        flat = real_array(result)
        if flat is not None and flat.shape == (self.layout.size,) * self.order:
            self.was_flat = len(leaves) > 1
            return flat
        parts = list(zip(leaves, self._split(result), strict=True))
        if self.order == 1:
            return np.concatenate([_block(part, leaf) for leaf, part in parts])
        return np.block([self._row(part, leaf) for leaf, part in parts])

    def _row(self, part: Any, row: Leaf) -> list[np.ndarray]:
        blocks = zip(self.layout.leaves, self._split(part), strict=True)
        return [_block(block, row, column) for column, block in blocks]

    def _split(self, result: Any) -> list[Any]:
        """One part per leaf. A plain sequence or dict may stand in for a NamedTuple."""
        names = [leaf.name for leaf in self.layout.leaves]
        if isinstance(result, Mapping) and set(result) == set(names):
            return [result[name] for name in names]
        try:
            return self.layout.structure.flatten_up_to(result)
        except (TypeError, ValueError):
            pass
        in_order = not isinstance(self.layout.tree(np.zeros(self.layout.size)), Mapping)
        if in_order and isinstance(result, (list, tuple)) and len(result) == len(names):
            return list(result)
        raise Unreadable(
            "shape",
            f"Wrong shape: the formula returns {_describe(result)}, where `at` has the leaves "
            f"{', '.join(names)}. Return a pytree like `at`"
            f"{' of such pytrees' * (self.order == 2)}, "
            f"or one array of shape {(self.layout.size,) * self.order}.",
        )


def _as_numpy(array: np.ndarray) -> Any:
    return array.copy()[()]


def _block(part: Any, *leaves: Leaf) -> np.ndarray:
    """The derivative by these leaves, with one axis for each."""
    array = real_array(part)
    sizes = tuple(leaf.size for leaf in leaves)
    shape = sum((leaf.shape for leaf in leaves), ())
    if array is not None:
        single = array.size == np.prod(sizes) == 1
        if single or array.shape == shape or (len(leaves) == 2 and array.shape == sizes):
            return array.reshape(sizes)
    detail = f"Wrong shape: the formula gives {_describe(part)} where shape {shape} is needed."
    if array is not None and array.shape == shape[::-1]:
        detail += " That is the shape of its transpose."
    raise Unreadable("shape", detail, *leaves)


def _describe(result: Any) -> str:
    if isinstance(result, Mapping):
        return f"the keys {', '.join(map(str, result))}"
    if (array := real_array(result)) is not None:
        return f"shape {array.shape}"
    return "None" if result is None else f"{type(result).__name__} values that are no real array"
