"""A claim of the notes, how it is measured, and the verdict that follows from the measurements."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lincls_jax.derivations.checker import check
from lincls_jax.derivations.notes.samples import Sample
from lincls_jax.derivations.notes.truth import gradient
from lincls_jax.derivations.table import relative_error

# Values involve no differencing, so they are held to far less than the checker's tolerance.
ROUNDING = 1e-9


class Outcome(NamedTuple):
    holds: bool
    error: float
    remark: str = ""

    def saying(self, remark: str) -> "Outcome":
        return self._replace(remark=remark)

    def or_else(self, remark: str) -> "Outcome":
        """With the remark only if it fails."""
        return self if self.holds else self.saying(remark)


Test = Callable[[Sample], Outcome]


@dataclass(frozen=True)
class Claim:
    """A formula or statement as written, and for a faulty one its correction or its condition.

    `test` measures the first and `retest` the second. `random` is False for a statement about the
    exam scores themselves, or about one counterexample.
    """

    id: str
    written: str
    test: Test
    retest: Test | None = None
    correction: str | None = None
    condition: str | None = None
    random: bool = True


@dataclass(frozen=True)
class Finding:
    """What the measurements say of one claim.

    Attributes:
        verdict: "holds"; "wrong" or "conditional", if it fails as written and holds once
            corrected or restricted; or "fails", if no form of it holds.
        error: max|as written − truth| / max|truth| on the exam scores. It is infinite where the
            formula gives no finite number of the right shape. For a statement in words it is the
            gap that `remark` describes.
        random_error: The same on random rows, for a claim that applies to any rows.
        ok: Whether a claim that should hold does, or a known mistake is caught and mended.
    """

    id: str
    topic: str
    written: str
    corrected: str | None
    verdict: str
    error: float
    corrected_error: float | None
    ok: bool
    random_error: float | None = None
    remark: str = ""


def examine(claim: Claim, topic: str, exam: Sample, random: Sample) -> Finding:
    samples = [exam, random] if claim.random else [exam]
    written = [claim.test(sample) for sample in samples]
    mended = [claim.retest(sample) for sample in samples] if claim.retest else []
    if all(outcome.holds for outcome in written):
        verdict = "holds"
    elif mended and all(outcome.holds for outcome in mended):
        verdict = "conditional" if claim.condition else "wrong"
    else:
        verdict = "fails"
    return Finding(
        id=claim.id,
        topic=topic,
        written=claim.written,
        corrected=claim.correction or claim.condition,
        verdict=verdict,
        error=written[0].error,
        corrected_error=mended[0].error if mended else None,
        ok=verdict != "fails" and (verdict == "holds") == (claim.retest is None),
        random_error=written[1].error if claim.random else None,
        remark=" ".join(outcome.remark for outcome in written[:1] + mended[:1] if outcome.remark),
    )


def gap(claimed: Any, truth: Any) -> float:
    if np.shape(claimed) != np.shape(truth):
        return np.inf
    return float(np.nan_to_num(relative_error(claimed, truth), nan=np.inf, posinf=np.inf))


def same(claimed: Any, truth: Any) -> Outcome:
    error = gap(claimed, truth)
    return Outcome(error <= ROUNDING, error)


def same_number(claimed: float, truth: float, what: str) -> Outcome:
    """`same`, with both numbers in the remark if they differ."""
    return same(claimed, truth).or_else(f"{what} {claimed:.4g}, not {truth:.4g}.")


def differentiates(f: Any, at: Any, grad: Callable[[Any], Any], symmetric: bool = False) -> Outcome:
    """The checker's verdict at `at` and around it, with the error at `at` itself."""
    holds = check(f, at, grad, symmetric=symmetric).ok
    return Outcome(holds, gap(grad(at), gradient(f, at)))


def every(*outcomes: Outcome) -> Outcome:
    return Outcome(
        all(outcome.holds for outcome in outcomes),
        max(outcome.error for outcome in outcomes),
        " ".join(outcome.remark for outcome in outcomes if outcome.remark),
    )


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def numbers(values: Any) -> str:
    return f"({', '.join(f'{value:.4g}' for value in values)})"
