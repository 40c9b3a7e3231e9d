"""Categorical naive Bayes: given the class, feature j takes category c with probability θ_yjc.

x holds category numbers from 0. A negative one is missing or unseen, and its feature is skipped.
The columns' categories lie end to end in one table, so their numbers need not be equal.
"""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np

from lincls_jax.aliases import Array, Scalar
from lincls_jax.backend.arrays import add
from lincls_jax.models import constraints
from lincls_jax.models.model import ClosedForm, Model
from lincls_jax.models.multinomial_nb import Params, summed
from lincls_jax.models.primitives import ratio_or
from lincls_jax.rows import Summable
from lincls_jax.rows.counts import Counts, code_counts

Sizes = tuple[int, ...]  # The number of categories in each column.


def log_likelihood(sizes: Sizes, params: Params, x: Array, y: Scalar) -> Scalar:
    """log p(x, y)."""
    cells = jnp.maximum(x, 0).astype(int) + _offsets(sizes)
    terms = jnp.where(x >= 0, jnp.log(params.probabilities)[y, cells], 0)
    return jnp.log(params.priors[y]) + terms.sum()


def init(sizes: Sizes, n_features: int, n_classes: int) -> Params:
    return Params(np.zeros(n_classes - 1), np.zeros((n_classes, sum(sizes) - len(sizes))))


def constrain(sizes: Sizes, free: Params) -> Params:
    columns = jnp.split(free.probabilities, _offsets(sizes)[1:] - np.arange(1, len(sizes)), axis=1)
    tables = jnp.hstack([constraints.simplex(column) for column in columns])
    return Params(constraints.simplex(free.priors), tables)


def statistics(sizes: Sizes, rows: Summable, n_classes: int) -> Counts:
    return code_counts(rows, n_classes, sum(sizes), _offsets(sizes))


def estimate(sizes: Sizes, data: Counts, alpha: Scalar = 1.0) -> Params:
    """θ̂ₖⱼ꜀ ∝ (the count of category c of feature j in class k) + α."""
    smoothed = data.events + alpha
    column = np.repeat(np.arange(len(sizes)), sizes)
    totals = jax.ops.segment_sum(smoothed.T, column, len(sizes))[column].T
    uniform = jnp.asarray(1 / np.repeat(sizes, sizes)[None], smoothed.dtype)
    return Params(data.classes / data.classes.sum(), ratio_or(smoothed, totals, uniform))


def _offsets(sizes: Sizes) -> np.ndarray:
    return np.cumsum((0, *sizes))[:-1]


@cache
def model(sizes: Sizes) -> Model:
    """The model for columns with these numbers of categories."""
    return Model(
        partial(log_likelihood, sizes),
        partial(init, sizes),
        partial(constrain, sizes),
        kind="joint",
        closed_form=ClosedForm(partial(statistics, sizes), add, partial(estimate, sizes), summed),
    )
