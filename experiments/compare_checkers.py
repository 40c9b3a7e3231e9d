"""Run the corpus in `slips.py` through our checker, SciPy's and JAX's, and print a table.

The peers get float64 and their own defaults. `scipy.optimize.check_grad` returns a number and no
verdict, so it is read in two usual ways: against 1e-4, and against 1e-4 of the derivative's norm.
`jax.test_util.check_grads` gets the formula as a `custom_vjp`. Both check a Hessian as the
derivative of the gradient's formula. An exception counts as a flag.
"""

from collections.abc import Callable

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.test_util import check_grads
from scipy.optimize import check_grad
from slips import RIGHT, SLIPS, Case

import lincls_jax as lc

THRESHOLD = 1e-4
Peer = Callable[[Callable, Callable, np.ndarray], bool]


def by_scipy(f: Callable, derivative: Callable, x: np.ndarray) -> bool:
    return check_grad(f, derivative, x) <= THRESHOLD


def by_scipy_relative(f: Callable, derivative: Callable, x: np.ndarray) -> bool:
    return check_grad(f, derivative, x) <= THRESHOLD * np.linalg.norm(derivative(x))


def by_jax(f: Callable, derivative: Callable, x: np.ndarray) -> bool:
    wrapped = jax.custom_vjp(f)
    wrapped.defvjp(lambda x: (f(x), x), lambda x, c: (np.dot(c, derivative(x)),))
    check_grads(wrapped, (x,), order=1, modes=["rev"])
    return True


def passes(peer: Peer, case: Case) -> bool:
    """The peers take one flat vector, so the case is flattened for them."""
    at = np.asarray(case.at) if isinstance(case.at, list) else case.at
    x, unravel = ravel_pytree(jax.tree.map(np.float64, at))

    def call(function: Callable, x: np.ndarray) -> object:
        return function(jax.tree.map(np.array, unravel(x)))

    def grad(x: np.ndarray) -> np.ndarray:
        result = call(case.grad, x)
        is_flat = isinstance(at, np.ndarray) and at.ndim == 1
        return np.asarray(result if is_flat else ravel_pytree(result)[0], float)

    def hessian(x: np.ndarray) -> np.ndarray:
        blocks = jax.tree.leaves(call(case.hessian, x))
        sizes = [np.size(leaf) for leaf in jax.tree.leaves(at)]
        return np.block([[np.reshape(blocks.pop(0), (m, n)) for n in sizes] for m in sizes])

    try:
        first = peer(lambda x: np.float64(call(case.f, x)), grad, np.array(x))
        return bool(first and (case.hessian is None or peer(grad, hessian, np.array(x))))
    except Exception:
        return False


CHECKERS = {
    "lc.check": lambda case: lc.check(case.f, case.at, case.grad, case.hessian, **case.options).ok,
    "SciPy, absolute": lambda case: passes(by_scipy, case),
    "SciPy, relative": lambda case: passes(by_scipy_relative, case),
    "JAX": lambda case: passes(by_jax, case),
}


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def table(title: str, cases: list[Case], should_pass: bool, words: tuple[str, str]) -> None:
    row(title, *CHECKERS)
    row(*["---"] * (1 + len(CHECKERS)))
    right = np.array([[ok(case) == should_pass for ok in CHECKERS.values()] for case in cases])
    for case, marks in zip(cases, right, strict=True):
        row(case.name, *(words[0] if mark else f"**{words[1]}**" for mark in marks))
    row(f"{words[0]}, of {len(cases)}", *right.sum(axis=0))
    print()


if __name__ == "__main__":
    with jax.enable_x64(), np.errstate(all="ignore"):
        table("Planted slip", SLIPS, False, ("caught", "missed"))
        table("Right derivation", RIGHT, True, ("passed", "flagged"))
