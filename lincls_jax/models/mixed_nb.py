"""Naive Bayes with a distribution for each column, and missing cells.

x holds the numeric columns, then the category numbers. A numeric column is Gaussian or, where
`binary` says so, Bernoulli. A missing cell (NaN, or a negative category) is summed out: given the
class the features are independent, so that just leaves its term out.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp

from lincls_jax.aliases import Array, Scalar
from lincls_jax.backend.arrays import add
from lincls_jax.errors import InputError
from lincls_jax.models import bernoulli_nb, categorical_nb, gaussian_nb, multinomial_nb
from lincls_jax.models.model import ClosedForm, Model
from lincls_jax.models.primitives import log_power
from lincls_jax.rows import Rows, Summable
from lincls_jax.rows.counts import Counts, presence_counts
from lincls_jax.rows.moments import Moments, merge


class Params(NamedTuple):
    priors: Any  # (classes,)
    binary: Any  # (numeric columns,)
    means: Any  # (classes, numeric columns)
    variances: Any  # (classes, numeric columns), 0 for a column that is not Gaussian
    presence: Any  # (classes, numeric columns): p(x > 0)
    probabilities: Any  # (classes, categories)


class Statistics(NamedTuple):
    gaussian: Moments  # With a leading axis over columns, since each has its own rows.
    bernoulli: Counts
    categorical: Counts


@dataclass(frozen=True)
class _Mixed:
    sizes: categorical_nb.Sizes

    def log_likelihood(self, params: Params, x: Array, y: Scalar) -> Scalar:
        """log p(observed cells, y)."""
        numbers, codes = jnp.split(x, [len(params.binary)])
        seen, sure = ~jnp.isnan(numbers), jnp.ones_like(params.priors)
        normal = gaussian_nb.Params(params.priors, params.means, params.variances * seen[None])
        flags = bernoulli_nb.Params(sure, params.presence)
        table = multinomial_nb.Params(sure, params.probabilities)
        return (
            gaussian_nb.log_likelihood(normal, jnp.where(seen, numbers, 0), y)
            + bernoulli_nb.log_likelihood(flags, jnp.where(params.binary, numbers, jnp.nan), y)
            + categorical_nb.log_likelihood(self.sizes, table, codes, y)
        )

    def statistics(self, rows: Summable, n_classes: int) -> Statistics:
        return rows.reduce(_Block(self.sizes, n_classes), combine=_merge)

    def estimate(
        self, data: Statistics, binary: Array, alpha: Scalar = 1.0, ddof: Scalar = 0
    ) -> Params:
        """Each column's own closed form, from the rows in which it is present."""
        normal = jax.vmap(gaussian_nb.estimate, (0, None))(data.gaussian, ddof)
        means, variances = (jnp.nan_to_num(a[..., 0].T) for a in normal[1:])
        priors, presence = bernoulli_nb.estimate(data.bernoulli, alpha)
        table = categorical_nb.estimate(self.sizes, data.categorical, alpha).probabilities
        # Smoothing would turn a constant flag into evidence for the commoner class.
        varies = (data.bernoulli.events.sum(0).reshape(2, -1) > 0).all(0)
        return Params(priors, binary & varies, means, variances * ~binary[None], presence, table)


@dataclass(frozen=True)
class _Block:
    sizes: categorical_nb.Sizes
    n_classes: int

    def __call__(self, block: Rows) -> Statistics:
        def of_column(x: Array) -> Moments:
            seen = ~jnp.isnan(x)
            rows = replace(block, X=jnp.where(seen, x, 0)[:, None], weight=block.weight * seen)
            return gaussian_nb.statistics(rows, self.n_classes)

        numbers, codes = jnp.split(block.X, [block.X.shape[1] - len(self.sizes)], axis=1)
        return Statistics(
            jax.vmap(of_column, 1)(numbers),
            presence_counts(replace(block, X=numbers), self.n_classes),
            categorical_nb.statistics(self.sizes, replace(block, X=codes), self.n_classes),
        )


def _merge(a: Statistics, b: Statistics) -> Statistics:
    return Statistics(jax.vmap(merge)(a.gaussian, b.gaussian), *add(a[1:], b[1:]))


def _summed(params: Params, data: Statistics) -> Scalar:
    sure = jnp.ones_like(params.priors)

    def of_column(means: Array, variances: Array, column: Moments) -> Scalar:
        return gaussian_nb.summed(
            gaussian_nb.Params(sure, means[:, None], variances[:, None]), column
        )

    flags = data.bernoulli._replace(events=data.bernoulli.events * jnp.tile(params.binary, 2)[None])
    return (
        jax.vmap(of_column, (1, 1, 0))(params.means, params.variances, data.gaussian).sum()
        + bernoulli_nb.summed(bernoulli_nb.Params(params.priors, params.presence), flags)
        + log_power(data.categorical.events.ravel(), params.probabilities.ravel())
    )


def _init(n_features: int, n_classes: int) -> NoReturn:
    raise InputError("Naive Bayes over mixed columns is fitted only by its closed form.")


@cache
def model(sizes: categorical_nb.Sizes) -> Model:
    """The model whose last columns have these numbers of categories."""
    mixed = _Mixed(sizes)
    closed_form = ClosedForm(mixed.statistics, _merge, mixed.estimate, _summed)
    return Model(mixed.log_likelihood, _init, kind="joint", closed_form=closed_form)
