"""The data sets that need no file."""

from collections.abc import Callable
from functools import partial
from importlib.resources import files

import numpy as np

from lincls_jax.data.dataset import Dataset

EXAM_SCORES_CREDIT = (
    "The 100 rows are ex2data1.txt, from programming exercise 2 of Andrew Ng's Machine Learning "
    "course on Coursera: two exam scores and an admission decision. The notes name no source or "
    "licence for them, and we have established no licence."
)


def exam_scores() -> Dataset:
    """The notes' own data: two exam scores, and whether the applicant was admitted (60 of 100).

    From programming exercise 2 of Andrew Ng's Machine Learning course on Coursera.
    """
    with (files("lincls_jax.data") / "exam_scores.csv").open() as file:
        table = np.loadtxt(file, delimiter=",", skiprows=1)
    return Dataset(table[:, :2].copy(), table[:, 2].astype(int), ("x1", "x2"), (0, 1))


def _bundled(name: str) -> Dataset:
    """One of the small sets that scikit-learn ships, from the UCI Machine Learning Repository."""
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    features, classes = tuple(map(str, bunch.feature_names)), tuple(bunch.target_names.tolist())
    return Dataset(bunch.data, bunch.target, features, classes)


BUILTIN: dict[str, Callable[[], Dataset]] = {
    "exam_scores": exam_scores,
    **{name: partial(_bundled, name) for name in ("iris", "wine", "breast_cancer", "digits")},
}
