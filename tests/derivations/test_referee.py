import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lincls_jax.derivations import check

AT = np.array([0.7, -1.1])


@jax.custom_jvp
def miswired_sine(x):
    return jnp.sin(x)


miswired_sine.defjvps(lambda tangent, _, x: 2 * jnp.cos(x) * tangent)


def miswired(x):
    return miswired_sine(x).sum()


def masked_log(x):
    return jnp.where(x > 0, x * jnp.log(x), x**3).sum()


def masked_log_grad(x):
    return np.where(x > 0, np.log(np.abs(x)) + 1, 3 * x**2)


def test_a_wrong_custom_derivative_is_blamed_and_the_formulas_upheld():
    report = check(miswired, AT, np.cos, lambda x: np.diag(-np.sin(x)))
    assert report.ok
    assert str(report).count("Autodiff is at fault") == 2


def test_both_sides_can_be_at_fault_and_the_true_value_is_given():
    (fault,) = check(miswired, AT, lambda x: 3 * np.cos(x)).faults
    assert (fault.blame, fault.point) == ("both", 0)
    assert fault.expected == pytest.approx(np.cos(AT[fault.index[0]]), rel=1e-8)


@pytest.mark.parametrize("grad", [lambda x: 2 * np.cos(x), None], ids=["shared", "no formula"])
def test_a_wrong_custom_derivative_is_found_though_no_formula_disputes_it(grad):
    assert [fault.blame for fault in check(miswired, AT, grad).faults] == ["autodiff"]


def test_sound_autodiff_passes_on_its_own():
    assert str(check(lambda x: jnp.sin(x).sum(), AT)).startswith("autodiff: ok")


def test_nan_through_where_is_blamed_on_autodiff():
    report = check(masked_log, AT, masked_log_grad)
    assert report.ok
    assert "Autodiff is at fault in at[1]" in str(report)


def test_a_small_slip_is_found_behind_autodiffs_nan():
    (fault,) = check(masked_log, AT, lambda x: masked_log_grad(x) * [1, 1.0001]).faults
    assert (fault.index, fault.blame) == (((1,),), "both")


def test_the_report_says_when_nothing_can_tell():
    report = check(lambda x: masked_log(x) + 1e20, AT, masked_log_grad)
    assert [fault.blame for fault in report.faults] == ["unknown"]
    assert "UNDECIDED" in str(report)


@pytest.mark.parametrize(("slope", "ok"), [(-1, True), (0, True), (0.5, True), (5, False)])
def test_at_a_kink_any_slope_between_the_two_sides_passes(slope, ok):
    report = check(jnp.abs, 0.0, lambda x: np.sign(x) if x else slope)
    assert (report.ok, "There is a kink" in str(report)) == (ok, ok)


def test_an_infinite_slope_on_the_edge_of_the_domain_is_no_fault():
    def entropy(p):
        return jax.scipy.special.xlogy(p, p).sum()

    assert check(entropy, [0, 0.3, 0.7], lambda p: np.log(p) + 1).ok
