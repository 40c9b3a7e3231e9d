"""Hand derivations against autodiff: the checker, and the formulas of the notes."""

from typing import TYPE_CHECKING, Any

from lincls_jax.derivations.checker import assert_correct, check
from lincls_jax.derivations.report import Report

if TYPE_CHECKING:
    from lincls_jax.derivations.notes import Finding, verify_notes

__all__ = ["Finding", "Report", "assert_correct", "check", "verify_notes"]


def __getattr__(name: str) -> Any:
    # The notes need the models and solvers, which a user's check should not wait for.
    if name in ("Finding", "verify_notes"):
        from lincls_jax.derivations import notes

        return getattr(notes, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
