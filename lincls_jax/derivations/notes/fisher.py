"""Fisher's discriminant, which notes A and B name but do not derive."""

import numpy as np

from lincls_jax.derivations.checker import check
from lincls_jax.derivations.notes import truth
from lincls_jax.derivations.notes.claims import Claim, Outcome, every, gap, numbers, same, unit
from lincls_jax.derivations.notes.gda import mu1_hat, mu2_hat, sigma_hat
from lincls_jax.derivations.notes.samples import Sample


def fisher_formula(s: Sample) -> np.ndarray:
    return unit(np.linalg.solve(len(s.y) * sigma_hat(s), mu1_hat(s) - mu2_hat(s)))


def maximises_the_ratio(s: Sample) -> Outcome:
    w = fisher_formula(s)
    holds = check(truth.fisher_ratio(s), w, estimate=w).ok
    return Outcome(holds, gap(w, unit(truth.fisher_direction(s))), f"w ∝ {numbers(w)}.")


def is_parallel_to_the_others(s: Sample) -> Outcome:
    log_odds = np.diff(truth.gda_log_joint(s, truth.gda_fit(s)))[:, 0]
    weights = (np.linalg.lstsq(s.X, target)[0][1:] for target in (log_odds, s.y))
    return every(*(same(unit(w), unit(truth.fisher_direction(s))) for w in weights))


FISHER = [
    Claim("X-fisher", "w ∝ S_W⁻¹(μ₁ − μ₂) maximises Fisher's ratio", maximises_the_ratio),
    Claim(
        "X-fisher-parallel", "GDA and least squares give that direction", is_parallel_to_the_others
    ),
]
