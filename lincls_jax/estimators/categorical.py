"""Naive Bayes for columns of any type: all categorical, or with a distribution for each."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from itertools import chain, starmap
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from lincls_jax.data.arrays import refuse_cells, require_finite, some
from lincls_jax.data.frames import numeric_column
from lincls_jax.data.matrices import LazyMatrix, Matrix, blocks
from lincls_jax.errors import InputError, option, unknown
from lincls_jax.estimators import pooling, validation
from lincls_jax.estimators.messages import DegenerateDataWarning, warn
from lincls_jax.estimators.naive_bayes import Smoothed, warn_of_zero_variances, zero_variances
from lincls_jax.fitting.problem import Problem
from lincls_jax.models import Model, categorical_nb, mixed_nb
from lincls_jax.rows.counts import Counts


class _WithCategories(Smoothed):
    categories_: list[np.ndarray]

    def _table(self, X: Any) -> pd.DataFrame | LazyMatrix:
        return validation.on_disk(X) or validation.mixed_table(X)

    def _survey(self, columns: list[pd.Series]) -> list[pd.Series]:
        """Take note of some training rows, and return their categorical columns."""
        return columns

    def _encode(self, table: pd.DataFrame, rows: np.ndarray | None) -> np.ndarray:
        raise NotImplementedError

    def _matrix(self, table: Any, rows: np.ndarray | None, training: bool) -> Matrix:
        lazy = isinstance(table, LazyMatrix)

        def frames() -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
            numbers = np.arange(table.shape[0]) if rows is None else rows
            return ((pd.DataFrame(block), numbers[place]) for place, block in blocks(table))

        if training:
            self._learn_categories((frame for frame, _ in frames()) if lazy else [table])
        if lazy:
            return LazyMatrix(table.shape, lambda: starmap(self._encode, frames()))
        return self._encode(table, rows)

    def _learn_categories(self, frames: Iterable[pd.DataFrame]) -> None:
        old = found = vars(self).get("categories_")
        for frame in frames:
            columns = self._survey(self._columns(frame))
            known = found or [()] * len(columns)
            found = [_union(a, _factorize(b)[1]) for a, b in zip(known, columns, strict=True)]
        shares: Any = pooling.everyones(found)
        self.categories_ = [_union(*lists) for lists in zip(*shares, strict=True)]
        if "_statistics_" in vars(self):
            self._statistics_ = self._widened(self._statistics_, old or [])

    def _columns(self, table: pd.DataFrame) -> list[pd.Series]:
        named = zip(table.items(), self._features, strict=True)
        return [column.rename(name) for (_, column), name in named]

    @property
    def _sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.categories_))

    def _codes(self, columns: list[pd.Series]) -> list[np.ndarray]:
        """Each cell's place among its column's categories, or −1 if it is missing or unseen."""
        pairs = zip(self.categories_, map(_factorize, columns), strict=True)
        return [np.array([*_places(known, found), -1])[local] for known, (local, found) in pairs]

    def _widened(self, counts: Counts, old: list[np.ndarray]) -> Any:
        """The statistics so far, with zeros for the categories that have appeared since."""
        columns = zip(categorical_nb.offsets(self._sizes), self.categories_, old, strict=True)
        places = [start + i for start, now, before in columns for i in _places(now, before)]
        events: Any = np.zeros((len(counts.classes), sum(self._sizes)))
        events[:, places] = counts.events
        return counts._replace(events=events)

    def _tables(self) -> list[np.ndarray]:
        """For each categorical column, (classes, categories) probabilities."""
        return np.split(self.params_.probabilities, np.cumsum(self._sizes, dtype=int), axis=1)[:-1]

    def _category_rows(self, names: Any) -> tuple[dict[str, np.ndarray], float]:
        rows = {
            f"p of {name} = {value}": table[:, i]
            for name, values, table in zip(names, self.categories_, self._tables(), strict=True)
            for i, value in enumerate(values)
        }
        return rows, len(self.classes_) * sum(max(size - 1, 0) for size in self._sizes)

    def _drawn(self, y: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        columns = np.full((len(self.categories_), len(y)), None)
        for column, values, table in zip(columns, self.categories_, self._tables(), strict=True):
            for k in np.unique(y) if len(values) else ():
                column[y == k] = rng.choice(values, (y == k).sum(), p=table[k])
        return list(columns)


class CategoricalNB(_WithCategories):
    """Each column is an independent category within a class. Any values will do: 404, or "red".

    A category that was not seen in training is skipped for that row. The arguments are those of
    `BernoulliNB`.

    Attributes:
        categories_, probabilities_: for each column, its values and their (classes, values) table.
    """

    _title = "Categorical naive Bayes"

    def _model(self) -> Model:
        return categorical_nb.model(self._sizes)

    def _encode(self, table: pd.DataFrame, rows: np.ndarray | None) -> np.ndarray:
        why = "X contains NaN", "Drop those rows, or use NaiveBayes, which takes missing cells."
        refuse_cells(table.isna().to_numpy(), np.asarray, *why, self._features, rows)
        floats = [j for j, kind in enumerate(table.dtypes) if kind.kind == "f"]
        names = [self._features[j] for j in floats]
        require_finite(table.iloc[:, floats].to_numpy(float), names, rows)
        return np.array(self._codes(self._columns(table)), np.float32).T

    def _publish(self, problem: Problem) -> None:
        self.probabilities_ = self._tables()

    def _describe(self) -> tuple[dict[str, np.ndarray], float]:
        return self._category_rows(self._features)

    def _draw(self, y: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
        return pd.DataFrame(dict(enumerate(self._drawn(y, rng)))).infer_objects()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags


_DISTRIBUTIONS = ("gaussian", "bernoulli", "categorical")
# What pandas calls the contents of an object column that we read as numbers.
_NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")
_TIMES = ("date", "datetime", "period")


class NaiveBayes(_WithCategories):
    """Naive Bayes with a distribution for each column. Missing cells are summed out, never filled.

    Text and pandas categories are categorical. Numbers are Gaussian, or Bernoulli if all are 0 or 1.

    Args:
        distributions: overrides that, as a dict from a column's name or position to "gaussian",
            "bernoulli" (x > 0) or "categorical"; or as a list for all columns.
        alpha: smooths the Bernoulli and categorical counts.
        ddof: 1 gives unbiased Gaussian variances.
        priors: the class probabilities, in the order of `classes_` or as a dict.

    Attributes:
        distributions_: the distribution of each column, by name.
    """

    _title = "Naive Bayes"
    _kinds_: list[str]  # As `_DISTRIBUTIONS`, or "binary so far".

    def __init__(
        self, distributions: Any = None, *, alpha: float = 1.0, ddof: int = 0, priors: Any = None
    ) -> None:
        self.distributions, self.alpha, self.ddof, self.priors = distributions, alpha, ddof, priors

    def _model(self) -> Model:
        return mixed_nb.model(self._sizes)

    def _where(self, categorical: bool) -> list[int]:
        return [j for j, kind in enumerate(self._kinds_) if (kind == "categorical") == categorical]

    def _survey(self, columns: list[pd.Series]) -> list[pd.Series]:
        if "_kinds_" not in vars(self):
            declared = self._declared()
            self._pool([declared.get(j) or _kind(column) for j, column in enumerate(columns)])
        self._kinds_ = [
            "gaussian" if kind == "binary so far" and _has_other_values(column) else kind
            for kind, column in zip(self._kinds_, columns, strict=True)
        ]
        return [columns[j] for j in self._where(True)]

    def _learn_categories(self, frames: Iterable[pd.DataFrame]) -> None:
        super()._learn_categories(frames)
        self._pool(self._kinds_)

    def _pool(self, kinds: list[str]) -> None:
        """A column is binary so far only if it is in every process."""
        rank = ("categorical", "gaussian", "bernoulli", "binary so far").index
        self._kinds_ = [min(each, key=rank) for each in zip(*pooling.everyones(kinds), strict=True)]

    def _encode(self, table: pd.DataFrame, rows: np.ndarray | None) -> np.ndarray:
        columns = self._columns(table)
        numbers = {j: numeric_column(columns[j]) for j in self._where(False)}
        codes = self._codes([columns[j] for j in self._where(True)])
        X = np.array([*numbers.values(), *codes], float).T
        names = [self._features[j] for j in numbers]
        require_finite(X[:, : len(numbers)], names, rows, allow_nan=True)
        return X

    def _declared(self) -> dict[int, str]:
        given = {} if self.distributions is None else self.distributions
        if isinstance(given, str):
            given = [given] * self.n_features_in_
        if isinstance(given, Mapping):
            # Names are held as text. A number is a name if a column has it, and else a position.
            places = {str(j): j for j in range(self.n_features_in_)}
            places |= {name: j for j, name in enumerate(self._features)}
            if strays := [key for key in given if str(key) not in places]:
                raise unknown("column in distributions", strays[0], self._features)
            declared = {places[str(key)]: kind for key, kind in given.items()}
        elif len(declared := dict(enumerate(given))) != self.n_features_in_:
            counts = f"{len(given)} entries, for {self.n_features_in_} columns"
            raise InputError(option("distributions") + f" has {counts}.")
        if strays := [kind for kind in declared.values() if kind not in _DISTRIBUTIONS]:
            raise unknown("distribution", strays[0], _DISTRIBUTIONS)
        return declared

    def _widened(self, counts: Any, old: list[np.ndarray]) -> Any:
        return counts._replace(categorical=super()._widened(counts.categorical, old))

    def _options(self) -> dict[str, Any]:
        binary = np.array([self._kinds_[j] != "gaussian" for j in self._where(False)], bool)
        return super()._options() | {"binary": binary, "ddof": validation.whole("ddof", self.ddof)}

    def _publish(self, problem: Problem) -> None:
        kinds = [kind.replace("binary so far", "bernoulli") for kind in self._kinds_]
        self.distributions_ = dict(zip(self._features, kinds, strict=True))
        data, names = self._statistics_.gaussian, [self._features[j] for j in self._where(False)]
        flat = zero_variances(data)[..., 0].T
        warn_of_zero_variances(flat & (self.params_.variances > 0), names, problem.classes)
        constant = ~self.params_.binary & (self.params_.variances == 0).all(0)
        self.left_out_ = [names[i] for i in np.flatnonzero(constant)]
        if self.left_out_:
            warn(f"Left out {some('column', self.left_out_)} as constant.", DegenerateDataWarning)

    def _describe(self) -> tuple[dict[str, np.ndarray], float]:
        params, rows = self.params_, {}
        for i, name in enumerate(self._features[j] for j in self._where(False)):
            if params.binary[i]:
                rows[f"p of {name}"] = params.presence[:, i]
            elif name not in self.left_out_:
                rows[f"mean {name}"] = params.means[:, i]
                rows[f"sd {name}"] = params.variances[:, i] ** 0.5
        more, n_parameters = self._category_rows(self._features[j] for j in self._where(True))
        return rows | more, n_parameters + len(rows) * len(self.classes_)

    def _draw(self, y: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
        params = self.params_
        normal = rng.normal(params.means[y], params.variances[y] ** 0.5)
        flags = rng.binomial(1, params.presence[y])
        columns = [*np.where(params.binary, flags, normal).T, *self._drawn(y, rng)]
        places = self._where(False) + self._where(True)
        table = pd.DataFrame(dict(zip(places, columns, strict=True)))
        return table.sort_index(axis=1).infer_objects()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.classifier_tags.poor_score = True, False
        return tags


def _has_other_values(column: pd.Series) -> bool:
    """Than 0, 1 and NaN."""
    x = numeric_column(column)
    return bool(((x != 0) & (abs(x - 1) > 0)).any())


def _kind(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "categorical"
    inferred = pd.api.types.infer_dtype(column, skipna=True)
    if column.dtype.kind in "fiubmMc" or inferred in _NUMBERS + _TIMES:
        return "binary so far"
    if inferred.startswith("mixed"):
        found = _union(_factorize(column)[1])
        raise InputError(
            f"Column {column.name!r} mixes types, such as {found[0]!r} and {found[-1]!r}. Clean it, "
            f"or set distributions={{{column.name!r}: 'categorical'}}."
        )
    return "categorical"


def _factorize(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    try:
        codes, found = pd.factorize(column)
    except TypeError as error:
        where = f"in column {column.name!r}: {error}"
        raise TypeError(f"Each argument must be a string or a number, {where}") from None
    return codes, found.tolist()


def _union(*lists: Iterable[Any]) -> np.ndarray:
    """Sorted, with text after numbers."""
    values = {_key(value): value for value in chain(*lists)}.values()
    try:
        return np.fromiter(sorted(values, key=lambda v: (isinstance(v, str), v)), object)
    except TypeError:
        return np.fromiter(sorted(values, key=repr), object)


def _places(categories: np.ndarray, values: Any) -> list[int]:
    place = {_key(category): i for i, category in enumerate(categories)}
    return [place.get(_key(value), -1) for value in values]


def _key(value: Any) -> Any:
    """One library holds a day as a date, and another as a timestamp."""
    return pd.Timestamp(value) if isinstance(value, date) else value
