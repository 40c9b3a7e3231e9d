"""Hand derivations against autodiff: the checker, and the formulas of the notes."""

from lincls_jax.derivations.checker import assert_correct, check
from lincls_jax.derivations.report import Report

__all__ = ["Report", "assert_correct", "check"]
