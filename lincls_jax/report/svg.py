"""The geometry of a plot drawn as SVG: from data to pixels, ticks, and path strings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D

_LEFT, _RIGHT, _TOP = 60, 388, 10
_BELOW = 44  # Room for the ticks and the label.
_LONGEST_LABEL = 44
_MOST_TICK_CHARACTERS = 36


@dataclass(frozen=True)
class Axis:
    label: str
    limits: tuple[float, float]
    pixels: tuple[float, float]
    log: bool = False  # Linear in log(1 + value), which has room for step 0.
    whole: bool = False

    def __call__(self, values: Any) -> np.ndarray:
        scale: Any = np.log1p if self.log else np.asarray
        low, high = scale(self.limits)
        return self.pixels[0] + (scale(values) - low) / (high - low) * np.diff(self.pixels)[0]

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The pixel and the text of each."""
        low, high = self.limits
        values = np.asarray(
            np.r_[0, 10.0 ** np.arange(9)]
            if self.log
            else MaxNLocator(6, steps=[1, 2, 5, 10], integer=self.whole).tick_values(low, high)
        )
        values = values[(low <= values) & (values <= high)]
        texts = _exact_texts(values, 1e-6 * (high - low))
        ticks = list(zip(self(values).round(2).tolist(), texts, strict=True))
        return ticks[::2] if len("".join(texts)) > _MOST_TICK_CHARACTERS else ticks

    @property
    def short_label(self) -> str:
        fits = len(self.label) <= _LONGEST_LABEL
        return self.label if fits else self.label[: _LONGEST_LABEL - 1] + "…"


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    height: int

    @staticmethod
    def of(height: int, x: tuple[str, Any], y: tuple[str, Any], **x_scale: Any) -> "Plot":
        """`x` and `y` each give a label and limits."""
        return Plot(Axis(*x, (_LEFT, _RIGHT), **x_scale), Axis(*y, (height - _BELOW, _TOP)), height)

    def pixels(self, x: Any, y: Any) -> np.ndarray:
        return np.c_[self.x(x), self.y(y)].round(2)


def padded(values: np.ndarray) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    margin = 0.06 * ((high - low) or abs(high) or 1)
    return low - margin, high + margin


def path(lines: Any) -> str:
    """Polylines in pixels, less the points that move a line by under a tenth of a pixel."""
    parts = []
    for line in lines:
        thinned = Path(line)
        thinned.should_simplify, thinned.simplify_threshold = True, 0.1
        points = np.asarray(thinned.cleaned(simplify=True).vertices)[:-1]  # The last only ends it.
        parts.append("M" + " ".join(f"{value:g}" for value in points.round(1).ravel().tolist()))
    return "".join(parts)


def marker(symbol: str, size: float) -> str:
    """The outline of one of matplotlib's markers, about the origin."""
    shape = MarkerStyle(symbol)
    return path(shape.get_path().to_polygons(shape.get_transform() + Affine2D().scale(size, -size)))


def _exact_texts(values: np.ndarray, tolerance: float) -> list[str]:
    for digits in range(6, 18):
        texts = [f"{value + 0:.{digits}g}" for value in values]  # Adding 0 turns −0 into 0.
        if np.allclose(np.array(texts, float), values, rtol=0, atol=tolerance):
            break
    return texts
