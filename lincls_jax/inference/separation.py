"""Whether some direction ranks every row's own class at least as high as each rival.

If one does, strictly for some row, the likelihood rises along it for ever and has no maximum
(Albert and Anderson, 1984). A direction is a matrix with a column of coefficients for each class.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

_POSITIVE = 1e-7  # A margin that is no artefact of the linear programme's tolerance.
_SLACK = 1e-9
_MOST_TO_PRUNE = 120  # Unknowns. Past this, columns are ranked instead of tested one by one.


class Separation(NamedTuple):
    complete: bool
    columns: tuple[int, ...]  # Enough of the design's columns to separate these rows.
    n_rows: int  # How many rows rule out some class with certainty.
    exact: bool  # The direction holds to rounding, not just to the programme's tolerance.


def find_separation(
    design: np.ndarray, y: np.ndarray, guess: np.ndarray, intercept: bool
) -> Separation | None:
    """Look for separation in standardised columns, the first being ones if there is an intercept.

    `guess` is where an optimiser was heading. It only saves work.
    """
    lengths = abs(design).max(axis=1, keepdims=True)
    pairs = _Pairs(design / np.where(lengths > 0, lengths, 1), y, guess.shape[1], guess)
    direction = guess / max(abs(guess).max(), 1e-300)
    separated = pairs.margins(direction) > _POSITIVE
    if (separated != pairs.rivals).any():
        direction, separated = pairs.widest()
    if not separated.any():
        return None
    exact = pairs.margins(direction).min() > -1e-13 * abs(direction).sum()
    # A flag that marks the separated rows is a plainer cause than the dummies that complement it.
    rest = design[~separated.any(axis=1)]
    flags = (rest == rest[0]).all(axis=0) if len(rest) else None
    columns = pairs.needed(direction, separated, flags, first=int(intercept))
    complete = bool((separated == pairs.rivals).all())
    return Separation(complete, columns, int(separated.any(axis=1).sum()), bool(exact))


@dataclass
class _Pairs:
    """Every pair of a row and a rival class, whose margin is the own score less the rival's."""

    design: np.ndarray
    y: np.ndarray
    n_classes: int
    guess: np.ndarray

    def __post_init__(self) -> None:
        self.rivals = self.y[:, None] != np.arange(self.n_classes)
        # Few pairs matter to a programme: start with the closest, and add any that it violates.
        self.batch = 200 + 3 * self.guess.size
        self.active = self._lowest(np.where(self.rivals, abs(self.margins(self.guess)), np.inf))

    def margins(self, direction: np.ndarray) -> np.ndarray:
        scores = self.design @ direction
        return np.take_along_axis(scores, self.y[:, None], axis=1) - scores

    def widest(self) -> tuple[np.ndarray, np.ndarray]:
        """A direction that separates every pair that can be separated, and those pairs."""
        total, separated = np.zeros_like(self.guess), np.zeros_like(self.rivals)
        while True:
            wanted = (self.rivals & ~separated) * -1.0
            np.put_along_axis(wanted, self.y[:, None], -wanted.sum(1, keepdims=True), axis=1)
            every = np.ones(len(total), bool)
            direction = self._solve(self.design.T @ wanted, 0.0 * separated, every)
            gained = direction is not None and (self.margins(direction) > _POSITIVE) & ~separated
            if not np.any(gained):
                return total, separated
            total, separated = total + direction, separated | gained

    def needed(
        self, direction: np.ndarray, separated: np.ndarray, flags: np.ndarray | None, first: int
    ) -> tuple[int, ...]:
        """Columns that separate the same pairs, the weightiest first, none of which can go."""
        if flags is not None and flags[first:].any():
            plainer = self._solve(0 * direction, 1e-6 * separated, flags)
            direction = direction if plainer is None else plainer
        used = np.ptp(direction, axis=1) > _SLACK
        used[:first] = True
        by_weight = [j for j in np.argsort(np.ptp(self.guess, axis=1)) if used[j] and j >= first]

        def prune(group: list[int]) -> None:
            used[group] = False
            if self._solve(0 * direction, 1e-6 * separated, used) is None:
                used[group] = True
                for half in (
                    (group[: len(group) // 2], group[len(group) // 2 :]) if group[1:] else ()
                ):
                    prune(half)

        if 1 < len(by_weight) <= _MOST_TO_PRUNE / (self.n_classes - 1):
            prune(by_weight[:-1])
            prune(by_weight[-1:])
        return tuple(int(j - first) for j in reversed(by_weight) if used[j])

    def _solve(self, gain: np.ndarray, least: np.ndarray, used: np.ndarray) -> np.ndarray | None:
        """The direction of most gain, on the used columns, with no margin below `least`."""
        # Adding one vector to all classes changes no margin, so the first class's is fixed at zero.
        bound = 1.0 * np.outer(used, np.arange(self.n_classes) > 0).ravel()
        while True:
            found = linprog(
                -gain.ravel(),
                A_ub=-self._constraints(),
                b_ub=-least.ravel()[self.active],
                bounds=np.c_[-bound, bound],
                options={"primal_feasibility_tolerance": _SLACK / 10, "presolve": False},
            )
            if not found.success:
                return None
            direction = found.x.reshape(gain.shape)
            excess = self.margins(direction) - least
            excess.ravel()[self.active] = 0
            violated = self._lowest(np.where(excess < -_SLACK, excess, np.inf))
            if not len(violated):
                return direction
            self.active = np.r_[self.active, violated]

    def _lowest(self, values: np.ndarray) -> np.ndarray:
        count = min(self.batch, values.size - 1)
        lowest = np.argpartition(values, count, axis=None)[: count + 1]
        return lowest[np.isfinite(values.ravel()[lowest])]

    def _constraints(self) -> sparse.coo_array:
        """The active pairs' margins, as a linear map of the flattened direction."""
        row, rival = np.divmod(self.active, self.n_classes)
        pair, column = np.nonzero(self.design[row])
        cells = self.design[row[pair], column]
        unknowns = np.r_[self.y[row[pair]], rival[pair]] + self.n_classes * np.r_[column, column]
        shape = len(row), self.guess.size
        return sparse.coo_array((np.r_[cells, -cells], (np.r_[pair, pair], unknowns)), shape)
