"""The matrix identities that notes A use to derive Gaussian discriminant analysis."""

from collections.abc import Callable

import numpy as np
from numpy.linalg import det, inv

from lincls_jax.derivations.notes import truth
from lincls_jax.derivations.notes.claims import Claim, Outcome, Test, differentiates, every, same
from lincls_jax.derivations.notes.gda import spread
from lincls_jax.derivations.notes.samples import Sample


def lopsided(s: Sample) -> np.ndarray:
    """A matrix that is not symmetric: the covariance of the first rows with the last."""
    return np.eye(2) + np.corrcoef(s.x[:10].T, s.x[-10:].T)[:2, 2:]


def is_identity(
    name: str, formula: Callable[[np.ndarray, np.ndarray], np.ndarray], symmetric: bool
) -> Test:
    """For a derivative by A: at a symmetric Σ with B = S₁, or else at a lopsided A and B."""

    def test(s: Sample) -> Outcome:
        S1 = spread(s.x[s.y == 1], s.gda["mu1"])
        A, B = (s.gda["Sigma"], S1) if symmetric else (lopsided(s), lopsided(s) @ S1)
        return differentiates(truth.of_matrix(name, B), A, lambda A: formula(A, B), symmetric)

    return test


def trace_is_cyclic(s: Sample) -> Outcome:
    A, B, C = lopsided(s), s.gda["Sigma"], spread(s.x, s.gda["mu1"])
    two, three = (truth.value(truth.of_matrix("trace", rest), A) for rest in (B, B @ C))
    return every(
        same(np.trace(B @ A), two),
        same(np.trace(C @ A @ B), three),
        same(np.trace(B @ C @ A), three),
    )


IDENTITIES = [
    Claim("A-dtrace", "∂tr(AB)/∂A = Bᵀ", is_identity("trace", lambda A, B: B.T, False)),
    Claim(
        "A-ddet",
        "∂det(A)/∂A = det(A) A⁻¹",
        is_identity("det", lambda A, B: det(A) * inv(A), False),
        is_identity("det", lambda A, B: det(A) * inv(A), True),
        condition="if A is symmetric; in general it is det(A) A⁻ᵀ",
    ),
    Claim("A-cyclic", "tr AB = tr BA; tr ABC = tr CAB = tr BCA", trace_is_cyclic),
    Claim("A-dlogdet", "∂log det Σ/∂Σ = Σ⁻¹", is_identity("logdet", lambda A, B: inv(A), True)),
    Claim(
        "A-dtrinv",
        "∂tr(Σ⁻¹S)/∂Σ = −SᵀΣ⁻²",
        is_identity("trace of inverse", lambda A, S: -S.T @ inv(A) @ inv(A), True),
        is_identity("trace of inverse", lambda A, S: -inv(A) @ S @ inv(A), True),
        correction="−Σ⁻¹SΣ⁻¹",
    ),
]
