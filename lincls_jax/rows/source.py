"""Rows as the host sees them, wherever they are kept. Results come back as NumPy, in float64."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self, TypeVar

import jax
import numpy as np

from lincls_jax.aliases import Array
from lincls_jax.rows.basis import Basis
from lincls_jax.rows.blocks import Summable, add, full_precision
from lincls_jax.rows.threads import fetch, kernel

T = TypeVar("T")


@jax.tree_util.register_static
@dataclass(frozen=True)
class Job:
    """The arguments of `Rows.reduce`. Jobs that are equal share compiled code."""

    f: Callable[..., Any]
    combine: Callable[[Any, Any], Any] = add
    long: bool = False

    def total(self, rows: Summable, args: Any) -> Any:
        return fetch(_total, self, rows, args)

    def each(self, rows: Any, args: Any) -> np.ndarray:
        return fetch(_each, self, rows, args)

    def join(self, totals: Iterable[T]) -> T:
        return reduce(_add if self.combine is add else partial(fetch, _combine, self), totals)


class Source:
    """Rows of positive weight. A subclass gives `total` and `map`."""

    n_rows: int
    basis: Basis | None = None
    is_copy = False  # The rows are few, and were copied once to the host's memory.

    def total(self, job: Job, args: Any) -> Any:
        raise NotImplementedError

    def map(self, f: Callable[..., Array], *args: Any) -> np.ndarray:
        """`f(block, *args)`, which gives one result for each of this process's rows."""
        raise NotImplementedError

    def reduce(self, f: Callable[..., T], *args: Any, **how: Any) -> T:
        """As `Rows.reduce`. `f` must be hashable, and the same for the same computation."""
        return self.total(Job(f, **how), args)

    def in_basis(self, basis: Basis | None) -> Self:
        """The same rows, seen in other coordinates."""
        other = copy(self)
        other.basis = basis
        return other

    @property
    def whole(self) -> Any:
        """These rows in a form that can be traced, if they have one."""
        return self


class Held(Source):
    """Rows that are on the devices, so that a whole loop over them is one compiled call."""

    def __init__(self, n_rows: int, load: Callable[[], Any]) -> None:
        self.n_rows, self._load = n_rows, load

    @property
    def whole(self) -> Any:
        return replace(self._load(), basis=self.basis)

    def total(self, job: Job, args: Any) -> Any:
        return job.total(self.whole, args)

    def map(self, f: Callable[..., Array], *args: Any) -> np.ndarray:
        rows = self.whole
        return rows.without_padding(Job(f).each(rows, args))


def _add(a: T, b: T) -> T:
    return jax.tree.map(np.add, a, b)


@kernel
def _total(job: Job, rows: Summable, args: tuple[Any, ...]) -> Any:
    return rows.reduce(job.f, *args, combine=job.combine, long=job.long)


@kernel
def _each(job: Job, rows: Any, args: tuple[Any, ...]) -> Array:
    return rows.map(job.f, *args)


@jax.jit
def _combine(job: Job, a: T, b: T) -> T:
    with full_precision():
        return job.combine(a, b)
