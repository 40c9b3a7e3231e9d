"""The margins of every pair of a row and a rival class: the own score less the rival's.

A direction is a matrix with a column of coefficients for each class, any intercept first. Rows are
standardised and then scaled to a largest cell of 1, so that one tolerance suits them all.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lincls_jax.aliases import Array, Scalar
from lincls_jax.data.matrices import Matrix, on_host, reach, take
from lincls_jax.rows import Rows
from lincls_jax.rows.hosts import Hosts
from lincls_jax.rows.source import Source

POSITIVE = 1e-7  # A margin that is no artefact of the linear programme's tolerance.


@dataclass(frozen=True)
class Design:
    X: Matrix
    y: np.ndarray
    source: Source  # The same rows, in a basis that standardises them.
    intercept: bool
    hosts: Hosts

    def margins(self, direction: np.ndarray) -> np.ndarray:
        """(this process's rows, classes)."""
        return self.source.map(_margins, direction)

    def gain(self, reached: np.ndarray) -> np.ndarray:
        """The gradient of the sum of those margins that are not yet positive along `reached`."""
        return np.asarray(self.source.reduce(_gain, reached))

    def rows(self, index: np.ndarray) -> np.ndarray:
        assert self.source.basis is not None
        X = self.source.basis(on_host(take(self.X, index)))
        X = np.c_[np.ones(len(X)), X] if self.intercept else X
        return X / _length(X)

    def constant_columns(self, among: np.ndarray) -> np.ndarray | None:
        """Those with one value in these rows. None if there are no such rows."""
        examples = self.hosts.concatenate(on_host(take(self.X, np.flatnonzero(among)[:1])))
        if not len(examples):
            return None
        columns = np.arange(self.X.shape[1])
        spread = self.hosts.max(reach(self.X, columns, examples[0], among))
        return np.r_[[True] * self.intercept, spread == 0].astype(bool)


def _length(X: Any) -> Any:
    largest = abs(X).max(axis=1, keepdims=True)
    return largest + (largest == 0)


def _margins(block: Rows, direction: Array) -> Array:
    scores, length = block.X @ direction[-block.X.shape[1] :], abs(block.X).max(1, keepdims=True)
    if len(direction) > block.X.shape[1]:
        scores, length = scores + direction[:1], jnp.maximum(length, 1)
    own = jnp.take_along_axis(scores, block.y[:, None], axis=1)
    return (own - scores) / _length(length)


def _gain(block: Rows, reached: Array) -> Array:
    wanted = (_margins(block, reached) <= POSITIVE) & (block.weight[:, None] > 0)

    def total(direction: Array) -> Scalar:
        return (wanted * _margins(block, direction)).sum()

    return jax.grad(total)(reached)
