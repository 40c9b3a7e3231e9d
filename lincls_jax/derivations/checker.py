"""`check`: a hand-derived gradient, Hessian or estimator against autodiff."""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import jax
import numpy as np

from lincls_jax.backend.precision import float64
from lincls_jax.derivations.case import Case
from lincls_jax.derivations.formula import Formula, Unreadable
from lincls_jax.derivations.layout import Layout, flatten, written_order
from lincls_jax.derivations.report import Comparison, Report
from lincls_jax.derivations.target import Target
from lincls_jax.derivations.tolerance import precision_of
from lincls_jax.errors import InputError, unknown

Function = Callable[[Any], Any]


def check(
    f: Function,
    at: Any,
    grad: Function | None = None,
    hessian: Function | None = None,
    *,
    symmetric: bool | str | Iterable[str] = False,
    estimate: Any = None,
    goal: str = "maximum",
    seed: int = 0,
) -> Report:
    """Compare hand-derived formulas with autodiff, at `at` and at seeded points near it.

    Args:
        f: A scalar JAX function of a pytree like `at`.
        at: The parameters: an array, a number, or any pytree of them.
        grad: The gradient's formula, in NumPy or JAX. It returns a pytree like `at`.
        hessian: The Hessian's formula. It returns a pytree like `jax.hessian`'s, or one matrix.
        symmetric: The names of the leaves that are symmetric matrices, or True for all that are
            symmetric in `at`. Both conventions for their derivatives are then accepted.
        estimate: Parameters that are claimed to be optimal, such as a closed-form estimator.
        goal: Whether `estimate` should be a "maximum" or a "minimum" of `f`.
        seed: Chooses the nearby points.

    Returns:
        A report. `report.ok` is the verdict, and `str(report)` says what is wrong and where.

    Raises:
        InputError: If `f`, `at` or an option cannot be used. A faulty formula is only reported.
    """
    for name, function in {"f": f, "grad": grad, "hessian": hessian}.items():
        if not callable(function) and (function is not None or name == "f"):
            kind = type(function).__name__
            raise InputError(f"{name} must be a function of the parameters, not {kind}.")
    if goal not in ("maximum", "minimum"):
        raise unknown("goal", goal, ("maximum", "minimum"))
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number from 0, not {seed!r}.")
    functions = {"gradient": grad, "hessian": hessian}
    with float64(f, grad, hessian), jax.debug_nans(False), np.errstate(all="ignore"):
        return _check(f, at, functions, symmetric, estimate, goal, seed)


def assert_correct(
    f: Function,
    at: Any,
    grad: Function | None = None,
    hessian: Function | None = None,
    **options: Any,
) -> Report:
    """`check` for test suites: raises AssertionError, with the report as its message."""
    __tracebackhide__ = True  # pytest then points at the caller's line.
    report = check(f, at, grad, hessian, **options)
    if not report.ok:
        raise AssertionError(str(report))
    return report


def _check(
    f: Function,
    at: Any,
    functions: dict[str, Function | None],
    symmetric: bool | str | Iterable[str],
    estimate: Any,
    goal: str,
    seed: int,
) -> Report:
    layout, x = flatten(at)
    layout = layout.declare(symmetric, x)
    x = layout.symmetrize(x)
    claimed = None if estimate is None else _read_estimate(estimate, layout, x)
    target = Target(f, layout, x)
    formulas = {
        subject: Formula(function, layout, order)
        for order, (subject, function) in enumerate(functions.items(), 1)
        if function is not None
    }
    unreadable = {
        subject: _unreadable(subject, formula, x) for subject, formula in formulas.items()
    }
    results = [formula.result for formula in formulas.values()]
    precision = precision_of(f, functions, results, estimate)
    case = Case(target, layout, x, written_order(at, layout), precision, seed)
    case = case.with_evident_symmetry()

    found = [unreadable[name] or case.compare(name, formula) for name, formula in formulas.items()]
    if claimed is not None:
        found.append(case.judge(claimed, goal))
    if not found:
        found.append(case.test_autodiff())
    elif formulas and all(comparison.ok for comparison in found) and not case.autodiff_overruled:
        autodiff = case.test_autodiff()  # The formulas may only share its fault.
        if not autodiff.ok:
            found.append(autodiff)
    return Report(tuple(found), precision.name)


def _read_estimate(estimate: Any, layout: Layout, x: np.ndarray) -> np.ndarray:
    reader = Formula(lambda _: estimate, layout, 1)
    if unreadable := _unreadable("estimate", reader, x):
        raise InputError(f"`estimate` must be like `at`. {unreadable.faults[0].lines()[0]}")
    return reader(x)


def _unreadable(subject: str, formula: Formula, x: np.ndarray) -> Comparison | None:
    """Make the formula's first call, and give the verdict if that yields nothing to compare."""
    try:
        formula.first(x)
    except Unreadable as error:
        return Comparison(subject, "WRONG", faults=(error.fault,))
    return None
