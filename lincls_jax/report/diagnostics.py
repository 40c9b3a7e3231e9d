"""How good a classifier's predictions are. Each function takes and returns a matplotlib `Axes`.

`y` holds the true labels. `classes` orders the columns of scores and probabilities, as an
estimator's `classes_` does, and is by default the labels of `y`, sorted.
"""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lincls_jax.errors import InputError, listing
from lincls_jax.report import style

MOST_CURVES = len(style.COLORS)
_MOST_NAMED = 30  # Classes on the sides of a confusion matrix,
_MOST_COUNTED = 12  # and with the counts written in it.
_MOST_POINTS = 2000
_LONGEST_NAME = 24


def confusion(y: Any, predicted: Any, classes: Any = None, ax: Axes | None = None) -> Axes:
    """The number of rows of each true and predicted class, shaded by their share of the true one."""
    classes = np.union1d(y, predicted) if classes is None else classes
    truth, guess, n = _codes(y, classes), _codes(predicted, classes), len(classes)
    if len(truth) != len(guess):
        raise InputError(f"There are {len(truth)} true labels and {len(guess)} predicted ones.")
    counts = np.bincount(truth * n + guess, minlength=n * n).reshape(n, n)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    ax = style.axes(ax)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if n <= _MOST_COUNTED:
        for (i, j), number in np.ndenumerate(counts):
            color = "white" if shares[i, j] > 0.6 else "black"
            ax.text(
                j, i, f"{number:,}", ha="center", va="center", color=color, size=min(11, 60 / n)
            )
    named = range(0, n, math.ceil(n / _MOST_NAMED))
    names = [_name(list(classes)[k]) for k in named]
    slant: Any = {"rotation": 40, "ha": "right"} if len("".join(names)) > 24 else {}
    ax.set_xticks(named, names, **slant)
    ax.set_yticks(named, names)
    return style.label(ax, "predicted class", "true class")


def roc(y: Any, scores: Any, classes: Any = None, ax: Axes | None = None) -> Axes:
    """The ROC curve and its area: of the later of two classes, or of each class against the rest.

    `scores` comes from `predict_proba` or `decision_function`. Only the order in a column matters.
    """
    from sklearn.metrics import auc, roc_curve

    curves, ax = _against_the_rest(y, scores, classes), _unit_square(ax)
    for i, (name, is_member, score) in enumerate(curves):
        # Ranks, because a log-probability may be −∞.
        false, true, _ = roc_curve(is_member, np.unique(score, return_inverse=True)[1])
        shown = np.unique(np.searchsorted(false + true, np.linspace(0, 2, _MOST_POINTS)))
        shown = shown if len(true) > _MOST_POINTS else np.arange(len(true))
        label = f"{name}: area {auc(false, true):.3f}"
        ax.plot(false[shown], true[shown], label=label, **style.line_style(i))
    style.legend(ax, loc="lower right")
    return style.label(ax, "false positive rate", "true positive rate")


def calibration(
    y: Any, probabilities: Any, classes: Any = None, ax: Axes | None = None, bins: int | None = None
) -> Axes:
    """How often a class is true, against the probability that it was given, in bins of equal width.

    By default there is a bin for every 30 rows, but from 3 to 10. A bar is its bin's 95% Wilson
    interval. The classes shown are those of `roc`.
    """
    curves, ax = _against_the_rest(y, probabilities, classes), _unit_square(ax)
    bins = int(np.clip(len(y) // 30, 3, 10)) if bins is None else bins
    if bins < 1:
        raise InputError(f"bins must be at least 1, not {bins}.")
    for i, (name, is_member, p) in enumerate(curves):
        if p.min() < 0 or p.max() > 1:
            raise InputError("Calibration needs probabilities from 0 to 1, as predict_proba gives.")
        binned = pd.DataFrame({"p": p, "true": is_member}).groupby(
            (p * bins // 1).clip(0, bins - 1)
        )
        said, share = binned.mean().to_numpy().T
        look = style.line_style(i)
        ax.vlines(said, *_wilson(share, binned.size().to_numpy()), color=look["color"], alpha=0.35)
        ax.plot(said, share, marker="o", markersize=4, linewidth=1, label=name, **look)
    style.legend_below(ax, 3)
    return style.label(ax, "predicted probability", "observed frequency")


def _wilson(share: np.ndarray, n: np.ndarray, z: float = 1.96) -> tuple[np.ndarray, np.ndarray]:
    middle, reach = n * share + z**2 / 2, z * np.sqrt(n * share * (1 - share) + z**2 / 4)
    return (middle - reach) / (n + z**2), (middle + reach) / (n + z**2)


def _against_the_rest(y: Any, scores: Any, classes: Any) -> list[tuple[str, np.ndarray, Any]]:
    """The name, members and scores of the later of two classes, or else of the commonest few."""
    classes = list(np.unique(y) if classes is None else classes)
    codes, scores, n = _codes(y, classes), np.asarray(scores, float), len(classes)
    fits = scores.shape == (len(codes), n) or (n == 2 and scores.shape == codes.shape)
    if not fits or np.isnan(scores).any():
        raise InputError(
            f"Give a number for each of the {len(codes)} rows and {n} classes, and no NaN. "
            f"The shape given is {scores.shape}."
        )
    counts = np.bincount(codes, minlength=n)
    if np.count_nonzero(counts) < 2:
        raise InputError("y must hold at least two classes.")
    commonest = np.argsort(-counts, kind="stable")[: min(MOST_CURVES, np.count_nonzero(counts))]
    return [
        (_name(classes[k]), codes == k, scores if scores.ndim == 1 else scores[:, k])
        for k in ([1] if n == 2 else sorted(commonest))
    ]


def _codes(labels: Any, classes: Any) -> np.ndarray:
    if getattr(labels, "ndim", 1) != 1 or not len(labels):
        raise InputError(f"Give one label for each row, not an array of shape {np.shape(labels)}.")
    if not pd.Index(classes).is_unique:
        raise InputError(f"The classes {listing(classes)} repeat a label.")
    codes = pd.Index(classes).get_indexer(labels)
    if (codes < 0).any():
        others = pd.unique(np.asarray(labels)[codes < 0])
        raise InputError(
            f"The labels hold {listing(others)}, but the classes are {listing(classes)}."
        )
    return codes


def _name(label: object) -> str:
    text = str(label)
    return style.literal(text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…")


def _unit_square(ax: Axes | None) -> Axes:
    ax = style.axes(ax)
    ax.plot([0, 1], [0, 1], ":", color=style.GREY, linewidth=1)
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return ax
