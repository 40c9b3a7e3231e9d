import json
import subprocess
import sys
import tracemalloc
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

from lincls_jax.derivations import assert_correct, check
from lincls_jax.errors import InputError

rng = np.random.default_rng(1)
X, y = rng.normal(size=(60, 3)), rng.integers(2, size=60)
W = np.array([0.5, -1.0, 0.25])
SIGMA = np.array([[2.0, 0.5], [0.5, 1.0]])


def f(w):
    return (y * (X @ w) - jax.nn.softplus(X @ w)).sum()


def grad(w):
    return X.T @ (y - expit(X @ w))


def hessian(w):
    return -(X.T * expit(X @ w) * expit(-X @ w)) @ X


def test_a_failure_names_the_leaf_the_index_and_both_values():
    wrong = np.array([[1, 1], [3, 1]])
    report = check(
        lambda p: (p["layer"]["A"] ** 2).sum() + p["b"],
        {"layer": {"A": [[1, 2], [3, 4]]}, "b": 0},
        lambda p: {"layer": {"A": 2 * p["layer"]["A"] * wrong}, "b": 1},
    )
    (fault,) = report.faults
    assert (fault.leaves, fault.index, fault.got, fault.expected) == (
        ("layer.A",),
        ((1, 0),),
        18,
        6,
    )
    assert "layer.A[1, 0]: formula 18, autodiff 6, at the given point" in str(report)
    assert fault.blame == "formula"


@pytest.mark.parametrize("units", [1e-9, 1e9])
@pytest.mark.parametrize("scale", [1e-100, 1e100])
@pytest.mark.parametrize("at", [W, 0 * W], ids=["general", "zero"])
def test_the_verdict_depends_on_neither_units_nor_scale(at, scale, units):
    def verdict(error):
        return check(
            lambda w: scale * (f(w / units) + 1e12),
            at * units,
            lambda w: scale / units * grad(w / units * error),
        ).ok

    assert verdict(1)
    assert not verdict(1 + 1e-4)


def test_a_mean_for_a_sum_is_named_with_the_row_count():
    assert "a mean stands for a sum over 60 rows" in str(check(f, W, lambda w: grad(w) / 60))


def test_an_omitted_penalty_is_named_with_its_weight():
    assert "Adding -0.25·θ" in str(check(lambda w: f(w) - w @ w / 8, W, grad))


def test_one_wrong_constant_is_too_little_evidence_to_name_a_slip():
    (fault,) = check(lambda x: 3 * x**2, 1.0, hessian=lambda x: 7.0).faults
    assert (fault.got, fault.expected, fault.slips) == (7, 6, ())


def test_the_same_seed_gives_the_same_report_and_another_seed_other_points():
    first, again, other = (check(f, 0 * W, lambda w: grad(-w), seed=s).to_dict() for s in (1, 1, 2))
    assert first == again != other


def test_the_formula_is_only_called_inside_the_domain():
    seen = []
    check(lambda p: jnp.log(p) + jnp.log1p(-p), 0.999, lambda p: seen.append(p) or 1 / p)
    assert len(set(seen)) > 5
    assert all(0 < p < 1 for p in seen)


def test_a_formula_that_overflows_only_further_out_passes_with_a_note():
    report = check(jax.nn.softplus, 700.0, lambda z: np.exp(z) / (1 + np.exp(z)))
    assert report.ok
    assert "overflows" in str(report)


class Line(NamedTuple):
    w: np.ndarray
    b: float


def of_line(w, b):
    return f(w) + b**3 * w[0]


def line_hessian(w, b):
    """With w before b."""
    cross = np.array([[3 * b**2, 0, 0]])
    return np.block([[hessian(w), cross.T], [cross, np.array([[6 * b * w[0]]])]])


@pytest.mark.parametrize("kind", [Line, lambda *leaves: leaves], ids=["NamedTuple", "tuple"])
def test_a_sequence_of_leaves_takes_a_plain_list_and_a_flat_hessian(kind):
    def line_grad(p):
        return [grad(p[0]) + np.array([p[1] ** 3, 0, 0]), 3 * p[1] ** 2 * p[0][0]]

    assert check(lambda p: of_line(*p), kind(W, 2), line_grad, lambda p: line_hessian(*p)).ok


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 0, 1, 2]], ids=["as written", "sorted"])
def test_a_flat_hessian_may_follow_the_keys_as_written_or_sorted(order):
    def flat(p):
        return line_hessian(**p)[np.ix_(order, order)]

    assert check(lambda p: of_line(**p), {"w": W, "b": 2}, hessian=flat).ok


def test_a_formula_may_need_jax_arrays():
    assert check(lambda w: w[0] ** 2, W, lambda w: (0 * w).at[0].set(2 * w[0])).ok


def test_the_given_point_survives_a_formula_that_overwrites_its_argument():
    at = W.copy()
    assert check(lambda w: w @ w, at, lambda w: np.multiply(w, 2, out=w)).ok
    np.testing.assert_array_equal(at, W)


def test_f_may_branch_in_python():
    def branching(x):
        return x**2 if x > 0 else -x

    assert check(branching, 1, lambda x: 2 * x if x > 0 else -1).ok
    assert not check(branching, 1, lambda x: x if x > 0 else -1).ok


def test_f_may_use_a_while_loop():
    def cube(x):
        return jax.lax.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1] * x), (0, x))[1]

    assert check(cube, 2, lambda x: 3 * x**2, lambda x: 6 * x).ok


@pytest.mark.parametrize(
    ("formula", "slip", "words"),
    [
        (lambda p: 1 / 0, "exception", "raises ZeroDivisionError"),
        (lambda p: None, "shape", "returns None"),
        (lambda p: {"w": W}, "shape", "the keys w, where `at` has the leaves b, w"),
        (lambda p: {"w": W[:2], "b": 0}, "shape", "w: Wrong shape: the formula gives shape (2,)"),
    ],
)
def test_an_unusable_formula_is_a_fault_and_not_a_crash(formula, slip, words):
    report = check(lambda p: of_line(**p), {"w": W, "b": 2}, formula)
    assert report.faults[0].slips == (slip,)
    assert words in str(report)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"f": lambda w: 2 * w}, r"returns shape \(3,\)"),
        ({"f": lambda w: (w.sum(), w)}, "returns tuple"),
        ({"f": lambda w: np.exp(w).sum()}, "Write f with jax.numpy"),
        ({"f": lambda w: jnp.log(w).sum()}, "f is nan at `at`"),
        ({"f": lambda w: w.nothing}, "AttributeError"),
        ({"grad": W}, "grad must be a function"),
        ({"at": {"w": [1, np.nan]}}, "'w' in `at` must be an array of finite real numbers"),
        ({"at": "abc"}, "finite real numbers"),
        ({"at": 1j}, "finite real numbers"),
        ({"at": {}}, "holds no parameters"),
        ({"symmetric": True}, "holds no symmetric matrix"),
        ({"at": {"Sigma": SIGMA}, "symmetric": "sigma"}, "Did you mean 'Sigma'"),
        ({"at": {"A": np.triu(SIGMA)}, "symmetric": ["A"]}, "but in `at` it is not"),
        ({"estimate": W[:2]}, "`estimate` must be like `at`"),
        ({"goal": "max"}, "Unknown goal"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"f": lambda w: 1j * w.sum()}, "must return a real number"),
        ({"symmetric": np.True_}, "holds no symmetric matrix"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, words):
    with pytest.raises(InputError, match=words):
        check(**{"f": f, "at": W, "grad": grad} | arguments)


def logdet(A):
    return jnp.log(jnp.linalg.det(A))


@pytest.mark.parametrize("weight", [np.ones((2, 2)), 2 - np.eye(2)], ids=["free", "tied"])
def test_both_conventions_for_a_symmetric_matrix_pass_once_it_is_declared(weight):
    def second(A):
        P = np.linalg.inv(A)
        return -np.einsum("ik,lj,ij,kl->ijkl", P, P, weight, weight)

    formulas = lambda A: weight * np.linalg.inv(A), second
    assert check(logdet, SIGMA, *formulas, symmetric=True).ok
    undeclared = check(logdet, SIGMA, *formulas)
    assert not undeclared.ok
    assert "pass symmetric=True" in str(undeclared)


def test_assert_correct_raises_the_report():
    assert assert_correct(f, W, grad, hessian).ok
    with pytest.raises(AssertionError, match="The sign is flipped"):
        assert_correct(f, W, lambda w: -grad(w))


def test_a_report_with_nan_is_strict_json():
    report = check(f, W, lambda w: grad(w) * np.array([1, np.nan, 1]))
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    fault = data["comparisons"][0]["faults"][0]
    assert (data["ok"], fault["index"], fault["got"], fault["slips"]) == (
        False,
        [[1]],
        None,
        ["nan"],
    )


def test_one_slip_in_100_000_parameters_is_found_in_memory_linear_in_their_number():
    n = 100_000
    a, error = rng.normal(size=n), 1 + 1e-4 * (np.arange(n) == 777)
    tracemalloc.start()
    report = check(
        lambda w: -jnp.cosh(w - a).sum(), 2 * a, lambda w: np.sinh(a - w) * error, estimate=a
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [fault.index for fault in report.faults] == [((777,),)]
    assert report.comparisons[1].ok
    assert peak < 1000 * a.nbytes  # A dense Hessian would be 100,000 times `a`.


def test_checking_loads_no_heavy_library_and_changes_no_setting():
    program = (
        "import sys, jax, lincls_jax as lc; assert lc.check(lambda x: x * x, 1, lambda x: 2 * x);"
        "print(jax.config.jax_enable_x64, {'sklearn', 'pandas', 'optax'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False set()\n"
