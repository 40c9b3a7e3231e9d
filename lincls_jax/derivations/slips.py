"""Naming the slip behind a block of wrong entries.

A slip is named only if it reproduces the formula's value in every wrong entry at every point,
from more numbers than it has constants to fit.
"""

from typing import NamedTuple

import numpy as np

Slip = tuple[str, str]  # a short name, and a sentence


class Evidence(NamedTuple):
    """One block of a derivative. The arrays are (points, *block's shape)."""

    formula: np.ndarray
    truth: np.ndarray
    tolerance: np.ndarray
    wrong: np.ndarray
    # The block's parameters, for a gradient; 1 on the Hessian's diagonal and 0 off it.
    penalty: np.ndarray
    order: int
    # Whether the last two axes run over the same things, so that there is a diagonal.
    square: bool

    @property
    def suspect(self) -> np.ndarray:
        """The entries that are wrong anywhere, wherever their true value is known."""
        return self.wrong.any(axis=0) & np.isfinite(self.truth)

    def explained_by(self, prediction: np.ndarray, stretch: float = 1) -> bool:
        fits = np.abs(self.formula - prediction) <= 2 * stretch * self.tolerance
        return bool(fits[self.suspect].all())

    def fit(self, observed: np.ndarray, basis: np.ndarray) -> float:
        """The c in observed = c · basis, trusting each entry as far as its tolerance allows."""
        usable = self.suspect & (self.tolerance > 0)
        scaled, target = (values[usable] / self.tolerance[usable] for values in (basis, observed))
        return float(scaled @ target / (scaled @ scaled))

    def varies(self, values: np.ndarray) -> bool:
        """Whether the wrong entries offer two different numbers to fit."""
        values = values[self.wrong & self.suspect & (values != 0)]
        return bool(values.size and np.ptp(values) > 1e-3 * np.abs(values).max())


def diagnose(evidence: Evidence) -> list[Slip]:
    """What the evidence supports: a cause, a place, both or neither."""
    if not np.isfinite(evidence.formula[evidence.wrong]).all():
        return [("nan", "The formula gives NaN or infinity where f is finite.")]
    if transposed := _transpose(evidence):
        return [transposed]
    return list(filter(None, [_factor(evidence) or _penalty(evidence), _diagonal(evidence)]))


def _transpose(evidence: Evidence) -> Slip | None:
    truth = evidence.truth
    if truth.ndim < 3 or truth.shape[-1] != truth.shape[-2]:
        return None
    if evidence.explained_by(truth.swapaxes(-1, -2)):
        return "transpose", "The formula is the transpose of the true value."
    return None


def _factor(evidence: Evidence) -> Slip | None:
    if not evidence.formula[evidence.suspect].any():
        return "missing", "The formula is zero in these entries: a term is missing."
    factor = evidence.fit(evidence.formula, evidence.truth)
    if not evidence.explained_by(factor * evidence.truth, max(1, abs(factor))):
        return None
    if np.isclose(factor, -1, rtol=1e-5):
        return "sign", "The sign is flipped."
    size = abs(factor)
    count = np.round(max(size, 1 / size))
    whole = np.isclose(max(size, 1 / size), count, rtol=1e-6, atol=0) and count < 1e5
    if not (evidence.varies(evidence.truth) or (whole and count == 2)):
        return None
    hint = ""
    if whole and count == 2:
        hint = ", as when a ½ is lost" if size > 1 else ", as when a 2 is lost"
    elif whole and count > 4:
        mix = "a sum stands for a mean" if size > 1 else "a mean stands for a sum"
        hint = f", as when {mix} over {count:.0f} rows"
    flipped = " The sign is flipped too." if factor < 0 else ""
    return "factor", f"The formula is off by a constant factor of {factor:.6g}{hint}.{flipped}"


def _penalty(evidence: Evidence) -> Slip | None:
    gap = evidence.truth - evidence.formula
    if not (evidence.varies(evidence.truth) or evidence.varies(evidence.penalty)):
        return None
    terms = {"L2": (evidence.penalty, "θ" if evidence.order == 1 else "I")}
    if evidence.order == 1 and evidence.varies(np.sign(evidence.penalty)):
        terms["L1"] = (np.sign(evidence.penalty), "sign(θ)")
    for kind, (basis, symbol) in terms.items():
        weight = evidence.fit(gap, basis)
        # Near the tolerance anything fits, so the term must also explain nearly all of the gap.
        left = np.abs(gap - weight * basis)[evidence.suspect].max()
        close = left <= 1e-2 * np.abs(gap[evidence.suspect]).max()
        if close and evidence.explained_by(evidence.truth - weight * basis):
            return "penalty", (
                f"Adding {weight:.4g}·{symbol} would mend it: "
                f"an {kind} penalty term is omitted, or has the wrong weight."
            )
    return None


def _diagonal(evidence: Evidence) -> Slip | None:
    if not evidence.square:
        return None
    wrong = np.asarray(evidence.wrong.any(axis=0))
    live = wrong | (np.abs(evidence.truth) > evidence.tolerance).any(axis=0)
    diagonal = np.broadcast_to(np.eye(wrong.shape[-1], dtype=bool), wrong.shape)
    for name, part in (("diagonal", diagonal), ("off-diagonal", ~diagonal)):
        most = 2 * wrong[part].sum() > max(live[part].sum(), 2)
        if most and live[~part].any() and not wrong[~part].any():
            return name, f"Only the {name} is wrong."
    return None
