"""The notes' formulas, transcribed into NumPy, against the library's models and solvers.

An id starts with the set of notes that makes the claim: A, B or C. X marks what they name but do
not derive. In every file `s` is a `Sample`, and `truth` is the library's side.
"""

from collections.abc import Callable

import jax
import numpy as np

from lincls_jax.derivations.notes import (
    example,
    fisher,
    gda,
    identities,
    landscape,
    logistic,
    naive_bayes,
    updates,
)
from lincls_jax.derivations.notes.claims import Finding, examine
from lincls_jax.derivations.notes.samples import exam_sample, random_sample

TOPICS = {
    "The sigmoid": logistic.SIGMOID,
    "The logistic likelihood": logistic.LIKELIHOOD,
    "Its gradient and Hessian": logistic.DERIVATIVES,
    "The shape of the objective": landscape.OBJECTIVES,
    "Ascent, least mean squares and the perceptron": updates.ASCENT,
    "Newton's method": updates.NEWTON,
    "Decision boundaries": landscape.BOUNDARIES,
    "The worked example": example.EXAMPLE,
    "Naive Bayes": naive_bayes.NAIVE_BAYES,
    "Matrix identities": identities.IDENTITIES,
    "Gaussian discriminant analysis": gda.GDA,
    "Fisher's discriminant": fisher.FISHER,
}


def verify_notes(
    on_progress: Callable[[int, int], object] | None = None, *, seed: int = 0
) -> list[Finding]:
    """Measure every claim on the exam scores and on random rows drawn from `seed`.

    `on_progress(done, total)` is called after each claim.
    """
    claims = [(claim, topic) for topic, listed in TOPICS.items() for claim in listed]
    exam = exam_sample()
    random = random_sample(exam, seed)
    findings = []
    for claim, topic in claims:
        # Several of the notes' formulas overflow, which is what is being measured.
        with jax.enable_x64(), np.errstate(all="ignore"):
            findings.append(examine(claim, topic, exam, random))
        if on_progress:
            on_progress(len(findings), len(claims))
    return findings
