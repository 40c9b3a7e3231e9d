"""The confusion matrix, ROC and calibration figures, against scikit-learn's and SciPy's numbers."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, roc_auc_score

import lincls_jax as lc

CLASSES = np.array(["z", "$\\bad$", "_a"])  # Not sorted, not a formula, and not hidden.
RNG = np.random.default_rng(0)
P = softmax(2 * RNG.normal(size=(300, 3)), axis=1)
Y = CLASSES[(RNG.random((300, 1)) > P.cumsum(1)).sum(1)]


def test_the_confusion_matrix_has_true_classes_in_rows():
    predicted = CLASSES[P.argmax(1)]
    ax = lc.plots.confusion(Y, predicted, CLASSES)
    expected = confusion_matrix(Y, predicted, labels=CLASSES)
    assert {text.get_position()[::-1]: int(text.get_text()) for text in ax.texts} == dict(
        np.ndenumerate(expected)
    )


def test_each_roc_curve_encloses_its_classs_area():
    lines = lc.plots.roc(Y, P, CLASSES).lines[1:]
    for line, name, scores in zip(lines, CLASSES, P.T, strict=True):
        area = roc_auc_score(name == Y, scores)
        assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(area)
        assert line.get_label().endswith(f"area {area:.3f}")


def test_a_long_roc_curve_is_thinned_but_keeps_its_ends_and_area():
    scores = np.r_[-np.inf, RNG.normal(size=50_000)]
    y = scores > RNG.logistic(size=len(scores))
    false, true = lc.plots.roc(y, scores).lines[1].get_data()
    assert len(true) <= 2000 and (false[0], true[0], false[-1], true[-1]) == (0, 0, 1, 1)
    assert np.trapezoid(true, false) == pytest.approx(roc_auc_score(y, scores.clip(-99)), abs=1e-3)


def test_calibration_bins_the_later_class_with_wilson_intervals():
    ax = lc.plots.calibration(Y == "z", P[:, 0], bins=10)
    observed, said = calibration_curve(Y == "z", P[:, 0], n_bins=10, strategy="uniform")
    np.testing.assert_allclose(ax.lines[1].get_data(), [said, observed])
    first = Y[P[:, 0] < 0.1] == "z"
    interval = binomtest(first.sum(), len(first)).proportion_ci(method="wilson")
    np.testing.assert_allclose(ax.collections[0].get_segments()[0][:, 1], interval, rtol=1e-4)


@pytest.mark.parametrize(("plot", "values"), [("confusion", Y), ("roc", P), ("calibration", P)])
def test_a_figure_returns_the_axes_that_it_is_given_and_draws_any_label(plot, values):
    ax = Figure().add_subplot()
    assert getattr(lc.plots, plot)(Y, values, CLASSES, ax=ax) is ax
    ax.figure.savefig(io.BytesIO())  # A label read as a formula would raise here.
    assert len(ax.get_legend().texts if ax.get_legend() else ax.get_xticklabels()) == 3


@pytest.mark.parametrize(
    ("plot", "arguments", "message"),
    [
        ("roc", (Y, P[:, 0]), "each of the 300 rows and 3 classes"),
        ("roc", (Y, P[:, :2], CLASSES[:2]), "The labels hold '_a'"),
        ("calibration", (Y, np.log(P)), "probabilities from 0 to 1"),
        ("confusion", (Y, Y[:5]), "300 true labels and 5 predicted"),
        ("confusion", (Y[:, None], Y), "one label for each row"),
        ("confusion", ([], []), "one label for each row"),
        ("confusion", (Y, Y, [*CLASSES, "z"]), "repeat a label"),
        ("calibration", (Y, P, CLASSES, None, 0), "bins must be at least 1"),
    ],
)
def test_input_that_does_not_fit_is_refused(plot, arguments, message):
    with pytest.raises(lc.InputError, match=message):
        getattr(lc.plots, plot)(*arguments)
