"""A saved model's predictions for a table."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lincls_jax.data.tables import Column, ReadOptions, Schema, read_for_prediction, read_names
from lincls_jax.data.tables.spelling import clean, count, label_key
from lincls_jax.data.tables.typed import progress_of
from lincls_jax.errors import InputError, listing
from lincls_jax.estimators import NaiveBayes
from lincls_jax.models import Model
from lincls_jax.workflows.load import load
from lincls_jax.workflows.table import Notify, choice


def predict_table(
    saved: Path, path: Path, options: ReadOptions, model: str | None, notify: Notify
) -> Iterator[pd.DataFrame]:
    """For each row of the file: its unused columns, its class, and any probabilities.

    The whole file is checked before the first block of rows is predicted.
    `model` is the `my_model.py:name` that was fitted, if it was no built-in one.
    """
    estimator = _load(saved, model)
    schema = (
        Schema.from_json(estimator.schema_)
        if hasattr(estimator, "schema_")
        else _implied_schema(estimator, path, options, notify)
    )
    keep_missing = isinstance(estimator, NaiveBayes)
    table = read_for_prediction(path, schema, options, keep_missing=keep_missing)
    for notice in table.notices:
        notify(notice)
    unseen: defaultdict[str, set[float]] = defaultdict(set)
    done = 0
    with progress_of(table.typed.table, "rows predicted") as update:
        for block in table.blocks(len(schema.classes)):
            X = _as_fitted(estimator, choice.features(estimator, schema, block.values), unseen)
            try:
                predictions = _predictions(estimator, X)
            except InputError as error:  # It counts rows from the start of the block.
                raise InputError(f"After row {done:,}: " * bool(done) + str(error)) from error
            yield block.result(predictions)
            done += len(block.usable)
            update(done, len(table.usable))
    for name, values in unseen.items():
        notify(
            f"Column {name!r}: training did not see {listing(sorted(values))}, which is skipped."
        )


def _load(saved: Path, model: str | None) -> Any:
    if saved.is_dir():
        raise InputError(f"{saved} is a folder, not a saved model.")
    estimator = load(saved, choice.own_model(model) if model else None)
    if model and not isinstance(getattr(estimator, "model", None), Model):
        raise InputError(f"{saved} holds a built-in model, so it has no use for {model}.")
    return estimator


def _predictions(estimator: Any, X: pd.DataFrame) -> pd.DataFrame:
    """X is empty if no row of a block can be predicted."""
    classes = estimator.classes_
    columns = {"prediction": estimator.predict(X) if len(X) else classes[:0]}
    if hasattr(estimator, "predict_proba"):
        names = [f"p({label})" for label in classes.tolist()]
        proba = estimator.predict_proba(X) if len(X) else np.empty((0, len(classes)))
        columns |= dict(zip(names, proba.T, strict=True))
    return pd.DataFrame(columns)


def _categories(estimator: Any) -> dict[int, np.ndarray]:
    """The values of each column, by position, that the estimator takes as categorical."""
    if not choice.reads_categories(estimator):
        return {}
    places: Any = range(estimator.n_features_in_)
    if isinstance(estimator, NaiveBayes):
        places = np.flatnonzero([k == "categorical" for k in estimator.distributions_.values()])
    return dict(zip(places, estimator.categories_, strict=True))


def _as_fitted(
    estimator: Any, X: pd.DataFrame, unseen: defaultdict[str, set[float]]
) -> pd.DataFrame:
    """The reader has matched and checked text categories, but not those that are numbers."""
    for j, known in _categories(estimator).items():
        column = X.iloc[:, j]
        if not isinstance(column.dtype, pd.CategoricalDtype):
            if new := set(column.dropna().unique().tolist()) - set(known):
                unseen[column.name] |= new
        elif not hasattr(estimator, "schema_"):
            X.isetitem(j, column.cat.rename_categories(known))
    return X.set_axis(getattr(estimator, "feature_names_in_", range(X.shape[1])), axis=1)


def _implied_schema(estimator: Any, path: Path, options: ReadOptions, notify: Notify) -> Schema:
    """For an estimator that was fitted in Python, and so carries no schema."""
    names = getattr(estimator, "feature_names_in_", None)
    if names is None:
        names, needed = read_names(path, options), estimator.n_features_in_
        if len(names) != needed:
            raise InputError(
                f"The model was fitted on {count(needed, 'column')} without names, and {path} has "
                f"{len(names)}: {listing(names)}. Drop any others, and keep the training order."
            )
        notify(f"The model's columns have no names, so it is given {listing(names)}, in order.")
    columns = [Column(name, "number") for name in names]
    for j, known in _categories(estimator).items():
        if any(type(value) not in (int, float) for value in known):
            columns[j] = _text_column(columns[j], known)
    return Schema("", tuple(estimator.classes_.tolist()), tuple(columns))


def _text_column(column: Column, known: np.ndarray) -> Column:
    labels = tuple(map(clean, known))
    if len(set(labels)) < len(labels):
        raise InputError(
            f"In column {column.name!r} the model has categories that look alike in a file: "
            f"{listing(known)}. Predict from Python, or clean them and fit again."
        )
    exact = len(set(map(label_key, labels))) < len(labels)
    return replace(column, role="category", categories=labels, exact=exact)
