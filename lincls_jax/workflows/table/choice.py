"""From a model's name and options to an estimator, and from a table to that estimator's input."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from lincls_jax import estimators
from lincls_jax.data.arrays import some
from lincls_jax.data.tables import Schema, TrainingTable, limits
from lincls_jax.data.tables.schema import Values
from lincls_jax.data.tables.spelling import natural_order
from lincls_jax.errors import InputError, unknown
from lincls_jax.estimators.base import Classifier
from lincls_jax.models import Model
from lincls_jax.workflows.table import Notify
from lincls_jax.workflows.table.family import ESTIMATORS, script_of


def make_estimator(name: str, options: Mapping[str, Any]) -> Classifier:
    """The estimator of a built-in name or of `my_model.py:name`, with those options that it has."""
    if not script_of(name) and name not in ESTIMATORS:
        raise unknown("model", name, ESTIMATORS)
    made = getattr(estimators, ESTIMATORS.get(name, "LikelihoodClassifier"))
    if made is estimators.LikelihoodClassifier:
        estimator = made(own_model(name) if script_of(name) else name)
    else:
        estimator = made()
    own = estimator.get_params(deep=False)
    return estimator.set_params(**{key: value for key, value in options.items() if key in own})


def require_use(options: Mapping[str, Any], chosen: Mapping[str, Classifier]) -> None:
    """An option that none of the chosen models has would otherwise be ignored in silence."""
    for key in options:
        if key != "random_state" and not any(key in e.get_params(False) for e in chosen.values()):
            takers = [name for name in ESTIMATORS if key in make_estimator(name, {}).get_params()]
            raise InputError(
                f"The option {key} does not apply to {', '.join(chosen)}. "
                f"It is for {', '.join(takers)}."
            )


def own_model(name: str) -> Model:
    from lincls_jax.sweeps.custom import find_model

    # Whatever the user's code prints must not mix with the result.
    with jax.enable_x64(), redirect_stdout(sys.stderr):
        model = find_model(name, Path())
    if not isinstance(model, Model):
        raise InputError(f"Name your model as in my_model.py:name, not as {name!r}.")
    return model


def reads_categories(estimator: Classifier) -> bool:
    return isinstance(estimator, estimators.NaiveBayes | estimators.CategoricalNB)


def features(estimator: Classifier, schema: Schema, values: Values) -> pd.DataFrame:
    """The columns as they are for a model of categories, and otherwise with dummies."""
    if reads_categories(estimator):
        return schema.frame(values)
    return pd.DataFrame(schema.matrix(values), columns=schema.features(), copy=False)


def check_suitable(estimator: Classifier, X: pd.DataFrame, notify: Notify) -> None:
    """Three kinds of naive Bayes read a measurement as something else."""

    def columns(chosen: pd.Series) -> str:
        return some("column", list(chosen.index[chosen]))

    if isinstance(estimator, estimators.MultinomialNB):
        if (negative := X.min() < 0).any():
            raise InputError(f"Counts are needed, but there are negatives in {columns(negative)}.")
        if (fractional := (X % 1 > 0).any()).any():
            notify(f"Fractions are read as counts in {columns(fractional)}.")
    elif isinstance(estimator, estimators.BernoulliNB):
        if (other := ((X != 0) & (X != 1)).any()).any():
            notify(f"Only whether a value is above 0 is used in {columns(other)}.")
    elif isinstance(estimator, estimators.CategoricalNB):
        sizes = X.select_dtypes("number").nunique()
        if (many := sizes > limits.MAX_CATEGORIES).any():
            raise InputError(
                f"Categories are needed, but there are over {limits.MAX_CATEGORIES:,} different "
                f"numbers in {columns(many)}."
            )
        if (several := sizes > 2).any():
            notify(f"Each different number is a category in {columns(several)}.")


def labels(table: TrainingTable) -> np.ndarray:
    """Each row's class, in a form that an estimator sorts as the schema does."""
    classes = table.schema.classes
    if isinstance(classes[0], str):
        return np.fromiter(map(_Label, classes), object)[table.y]
    return np.array(classes)[table.y]


class _Label(str):
    """Otherwise `Yes` would come before `no`, and flip the sign of every coefficient."""

    def __lt__(self, other: str) -> bool:
        return natural_order(self) < natural_order(other)

    def __gt__(self, other: str) -> bool:
        return natural_order(self) > natural_order(other)
