"""Rows of two columns, and the boundaries that classifiers draw through them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lincls_jax.data import Dataset
from lincls_jax.errors import InputError
from lincls_jax.report import style

Rule = Callable[[np.ndarray], Any]  # A score for each row, which is zero on the boundary.


def boundaries(
    data: Dataset,
    rules: Mapping[str, Rule],
    ax: Axes | None = None,
    colors: Sequence[Any] | np.ndarray | None = None,
) -> Axes:
    """The rows by class, and each rule's boundary, such as that of a `decision_function`.

    A rule whose name starts with a space gets no entry in the legend.
    """
    if data.X.shape[1] != 2:
        raise InputError(f"A boundary is drawn over two columns, not {data.X.shape[1]}.")
    ax = style.axes(ax)
    for k, name in enumerate(data.classes):
        look: Any = {
            "marker": style.CLASS_MARKERS[k % len(style.CLASS_MARKERS)],
            "color": style.CLASS_COLORS[k % len(style.CLASS_COLORS)],
        }
        x, y = data.X[data.y == k].T
        ax.scatter(
            x,
            y,
            s=16,
            linewidth=0.3,
            edgecolor="#444",
            label=style.literal(name),
            **look,
        )
    margin = 0.06 * np.ptp(data.X, axis=0)
    grid = np.meshgrid(*np.linspace(data.X.min(0) - margin, data.X.max(0) + margin, 128).T)
    points = np.stack(grid, axis=-1).reshape(-1, 2)
    for i, (name, rule) in enumerate(rules.items()):
        look = style.line_style(i) if colors is None else {"color": colors[i], "linestyle": "-"}
        scores = np.asarray(rule(points)).reshape(grid[0].shape)
        if scores.min() < 0 < scores.max():
            ax.contour(
                *grid,
                scores,
                [0],
                colors=[look["color"]],
                linestyles=[look["linestyle"]],
                linewidths=1.3,
            )
            if not name.startswith(" "):
                ax.plot([], [], label=style.literal(name), **look)
    style.legend(ax, loc="upper left", bbox_to_anchor=(1, 1))
    return style.label(ax, data.features[0], data.features[1])
