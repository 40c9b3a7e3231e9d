"""The Taylor-remainder test, which needs only the values of a function.

The remainder g(t) − g(0) − t·c shrinks faster than t just when c is the slope of g. The test is
made on each side of 0, since at a kink each side has a slope of its own.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

_HALVINGS = 26
_MARGIN = 10


class Ruling(IntEnum):
    AGREED = 0
    UNHEARD = 1  # the two differ, and the referee was not asked
    UNDECIDED = 2
    KINK = 3
    AUTODIFF = 4  # the side at fault
    FORMULA = 5
    BOTH = 6


class Slopes(NamedTuple):
    """The slopes that leave no first-order remainder, from the left and from the right."""

    sides: np.ndarray  # (2, outputs)
    errors: np.ndarray  # infinite on a side that is outside the domain or has no slope

    @property
    def best(self) -> np.ndarray:
        return np.where(self.errors[0] < self.errors[1], *self.sides)

    @property
    def error(self) -> np.ndarray:
        return self.errors.min(axis=0)

    def rejects(self, claim: np.ndarray, tolerance: Any) -> np.ndarray:
        """(2, outputs): whether the claim leaves a first-order remainder on each side."""
        fits = np.abs(self.sides - claim) <= self.errors + tolerance
        return ~fits & np.isfinite(self.errors)

    def rule(
        self, formula: np.ndarray, autodiff: np.ndarray, tolerance: np.ndarray, scale: np.ndarray
    ) -> np.ndarray:
        """A `Ruling` for each output on which the formula and autodiff differ."""
        kink = np.abs(self.sides[0] - self.sides[1]) > self.errors.sum(axis=0) + tolerance
        slack = self.errors.max(axis=0) + tolerance
        low, high = self.sides.min(axis=0) - slack, self.sides.max(axis=0) + slack
        between = (low <= formula) & (formula <= high)
        neither = ~np.isfinite(formula) & ~np.isfinite(autodiff)
        # Where neither side is finite, the slope may really be infinite.
        settled = ~neither | (self.error <= 1e-3 * np.abs(self.best))
        formula_out = self.rejects(formula, tolerance).any(axis=0) & settled
        autodiff_out = self.rejects(autodiff, tolerance / 2).any(axis=0) | ~np.isfinite(autodiff)
        sharp = (self.error <= 5e-5 * scale) | ((self.best == formula) & ~np.isfinite(autodiff))
        cases = {
            Ruling.KINK: kink & (between | neither),
            Ruling.BOTH: formula_out & autodiff_out & ~kink,
            Ruling.FORMULA: formula_out,
            Ruling.AUTODIFF: autodiff_out & sharp & np.isfinite(formula),
        }
        return np.select(list(cases.values()), list(cases), Ruling.UNDECIDED)


def slopes(g: Callable[[float], Any], reach: float, eps: float) -> Slopes:
    """The one-sided slopes of g at 0, from steps of up to `reach`. `eps` is g's rounding."""
    steps = reach * 0.5 ** np.arange(_HALVINGS)
    start = np.atleast_1d(g(0.0))
    left, right = (
        _extrapolate(np.array([np.atleast_1d(g(t)) for t in side]), start, side[:, None], eps)
        for side in (-steps, steps)
    )
    return Slopes(*map(np.stack, zip(left, right, strict=True)))


def _extrapolate(
    values: np.ndarray, start: np.ndarray, steps: np.ndarray, eps: float
) -> tuple[np.ndarray, np.ndarray]:
    """Richardson's limit of the difference quotients, at the step where it is surest."""
    rises = values - start
    limits = rises / steps
    for power in (2, 4, 8):
        limits = (power * limits[1:] - limits[:-1]) / (power - 1)
    lengths = np.abs(steps[4:])
    # Jitter between finer steps is noise in g, and so is present at the coarser ones too.
    jitter = np.abs(np.diff(limits, axis=0)) * lengths
    noise = np.maximum.accumulate(jitter[::-1], axis=0)[::-1]
    # Where g has stopped moving, it may be rounded as coarsely as its smallest move.
    smallest = np.where(rises != 0, np.abs(rises), np.inf).min(axis=0)
    noise += np.where((rises[-1] == 0) & np.isfinite(smallest), smallest, 0)
    errors = _MARGIN * (noise + eps * np.abs(start)) / lengths
    errors = np.where(np.isfinite(errors), errors, np.inf)
    surest = errors.argmin(axis=0), np.arange(start.size)
    return limits[1:][surest], errors[surest]
