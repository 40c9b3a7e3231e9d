import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lincls_jax.derivations import check

rng = np.random.default_rng(2)
X, y = rng.normal(size=(200, 3)), rng.normal(size=200)
BEST = np.linalg.lstsq(X, y)[0]
X32 = np.float32(X)
HOLDER, UPCAST = SimpleNamespace(data={"X": X32}), np.float64(X32)


def squares(X, y):
    return lambda w: ((X @ w - y) ** 2).sum() / 2


def slope(X, w):
    return X.T @ (X @ w - y)


@pytest.mark.parametrize(
    "grad",
    [
        lambda w: slope(X32, w),
        partial(slope, X32),
        lambda w: slope(HOLDER.data["X"], w),
        lambda w: slope(X.astype("float32"), w),
        lambda w: slope(UPCAST, w),
        lambda w: np.float32(slope(X, w)),
    ],
    ids=["global", "partial", "attribute", "cast", "cast back", "result"],
)
def test_float32_is_recognised_wherever_it_is_and_one_part_in_1e4_is_still_a_slip(grad):
    report = check(squares(X, y), BEST, grad)
    assert (report.ok, report.precision) == (True, "float32")
    assert not check(squares(X, y), BEST, lambda w: 1.0001 * grad(w)).ok


def test_float64_is_held_to_a_tighter_tolerance():
    report = check(squares(X, y), BEST, lambda w: (1 + 5e-6) * slope(X, w))
    assert (report.ok, report.precision) == (False, "float64")


def test_a_function_still_runs_in_float32_before_and_after_its_check():
    """In its own process, in which nothing has yet entered float64."""
    subprocess.run([sys.executable, "-W", "error", __file__], check=True)


def run_in_float32_around_a_check(wrap):
    f, w = wrap(squares(X.copy(), y.copy())), jnp.ones(3)
    compiled = jax.jit(f)
    before = compiled(w)
    assert check(f, w, partial(slope, X)).ok
    assert jax.grad(f)(w).dtype == np.float32
    assert compiled(w) == before


def test_a_function_that_cannot_be_compiled_does_not_leave_its_data_in_float64():
    data, w = X[:5].copy(), jnp.ones(3)

    def branching(w):
        total = (data @ w).sum()
        return total if total < 1e9 else 0.0

    assert check(branching, w).ok
    assert jax.eval_shape(lambda: data).dtype == np.float32


def test_a_second_check_sees_data_that_has_changed():
    data = {"a": 2.0}

    def f(x):
        return data["a"] * x**2

    assert check(f, 1.0, lambda x: 4 * x).ok
    data["a"] = 3.0
    assert not check(f, 1.0, lambda x: 4 * x).ok


if __name__ == "__main__":
    run_in_float32_around_a_check(jax.jit)
    run_in_float32_around_a_check(lambda f: f)
