"""Whether some direction ranks every row's own class at least as high as each rival.

If one does, strictly for some row, the likelihood rises along it for ever and has no maximum
(Albert and Anderson, 1984).
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from lincls_jax.inference.design import POSITIVE, Design

_SLACK = 1e-9
_MOST_TO_PRUNE = 120  # Unknowns. Past this, columns are ranked instead of tested one by one.


class Separation(NamedTuple):
    complete: bool
    columns: tuple[int, ...]  # Enough of the design's columns to separate these rows.
    n_rows: int  # How many rows rule out some class with certainty.
    exact: bool  # The direction holds to rounding, not just to the programme's tolerance.


def find_separation(design: Design, guess: np.ndarray) -> Separation | None:
    """`guess` is the direction in which an optimiser was heading. It only saves work."""
    total, n_rivals = design.hosts.sum, guess.shape[1] - 1
    search = _Search(design, guess)
    direction = guess / max(abs(guess).max(), 1e-300)
    if total((design.margins(direction) > POSITIVE).sum()) < design.source.n_rows * n_rivals:
        direction = search.widest()
    margins = design.margins(direction)
    separated, lowest = margins > POSITIVE, -design.hosts.max(-margins.min())
    if not (n_pairs := total(separated.sum())):
        return None
    # A flag that marks the separated rows is a plainer cause than the dummies that complement it.
    flags = design.constant_columns(separated.sum(axis=1) == 0)
    return Separation(
        complete=bool(n_pairs == design.source.n_rows * n_rivals),
        columns=search.needed(direction, separated, flags),
        n_rows=int(total(separated.any(axis=1).sum())),
        exact=bool(lowest > -1e-13 * abs(direction).sum()),
    )


class _Pairs(NamedTuple):
    rows: np.ndarray
    own: np.ndarray
    rival: np.ndarray

    def as_matrix(self, n_classes: int) -> sparse.coo_array:
        """Their margins, as a linear map of the flattened direction."""
        pair, column = np.nonzero(self.rows)
        cells = self.rows[pair, column]
        unknowns = np.r_[self.own[pair], self.rival[pair]] + n_classes * np.r_[column, column]
        shape = len(self.rows), self.rows.shape[1] * n_classes
        return sparse.coo_array((np.r_[cells, -cells], (np.r_[pair, pair], unknowns)), shape)


class _Search:
    """Few pairs matter to a programme: start with the closest, and add any that it violates."""

    def __init__(self, design: Design, guess: np.ndarray) -> None:
        self.design, self.guess, self.n_classes = design, guess, guess.shape[1]
        self.active = np.zeros(0, int)  # This process's pairs among the constraints.
        self.constraints = sparse.coo_array((0, guess.size))
        distances = abs(design.margins(guess))
        np.put_along_axis(distances, design.y[:, None], np.inf, axis=1)
        self._add_lowest(distances)

    def widest(self) -> np.ndarray:
        """A direction that separates every pair that can be separated."""
        total, count, every = np.zeros_like(self.guess), 0, np.ones(len(self.guess), bool)
        while (direction := self._solve(self.design.gain(total), every)) is not None:
            gained = self.design.hosts.sum(
                (self.design.margins(total + direction) > POSITIVE).sum()
            )
            if gained <= count:
                break
            total, count = total + direction, gained
        return total

    def needed(
        self, direction: np.ndarray, separated: np.ndarray, flags: np.ndarray | None
    ) -> tuple[int, ...]:
        """Columns that separate the same pairs, the weightiest first, none of which can go."""
        first = int(self.design.intercept)
        solve = partial(self._solve, 0 * direction, like=(direction, separated))
        plainer = solve(flags) if flags is not None and flags[first:].any() else None
        used = np.ptp(direction if plainer is None else plainer, axis=1) > _SLACK
        used[:first] = True
        by_weight = [j for j in np.argsort(np.ptp(self.guess, axis=1)) if used[j] and j >= first]

        def prune(group: list[int]) -> None:
            used[group] = False
            if solve(used) is None:
                used[group] = True
                if middle := len(group) // 2:
                    prune(group[:middle])
                    prune(group[middle:])

        if 1 < len(by_weight) <= _MOST_TO_PRUNE / (self.n_classes - 1):
            prune(by_weight[:-1])
            prune(by_weight[-1:])
        return tuple(int(j - first) for j in reversed(by_weight) if used[j])

    def _solve(self, gain: np.ndarray, used: np.ndarray, like: Any = None) -> np.ndarray | None:
        """The direction of most gain on the used columns, with no negative margin.

        `like` is a direction and the pairs that it separates, which this one must separate too.
        """
        earlier, separated = like or (0 * gain, False)
        # Adding one vector to all classes changes no margin, so the first class's is fixed at zero.
        bound = 1.0 * np.outer(used, np.arange(self.n_classes) > 0).ravel()
        while True:
            found = linprog(
                -gain.ravel(),
                A_ub=-self.constraints,
                b_ub=-1e-6 * (self.constraints.tocsr() @ earlier.ravel() > POSITIVE),
                bounds=np.c_[-bound, bound],
                options={"primal_feasibility_tolerance": _SLACK / 10, "presolve": False},
            )
            if not found.success:
                return None
            direction = found.x.reshape(gain.shape)
            excess = self.design.margins(direction) - 1e-6 * separated
            excess.ravel()[self.active] = 0
            if not self._add_lowest(np.where(excess < -_SLACK, excess, np.inf)):
                return direction

    def _add_lowest(self, values: np.ndarray) -> bool:
        """Constrain the pairs with the lowest finite values. False if there are none."""
        chosen = np.flatnonzero(np.isfinite(values))
        if len(chosen) > (count := 200 + 3 * self.guess.size):
            chosen = chosen[np.argpartition(values.ravel()[chosen], count)[:count]]
        row, rival = np.divmod(chosen, self.n_classes)
        found = self.design.hosts.gather(_Pairs(self.design.rows(row), self.design.y[row], rival))
        self.active = np.r_[self.active, chosen]
        self.constraints = sparse.vstack(
            [self.constraints, *(pairs.as_matrix(self.n_classes) for pairs in found)]
        )
        return any(len(pairs.rows) for pairs in found)
