import jax.numpy as jnp
import numpy as np
import pytest

from lincls_jax.derivations import check

DRAWS = np.random.default_rng(3).normal(size=500)


def normal_report(data, mean, sd):
    def f(p):
        return jnp.sum(-jnp.log(p["sd"]) - (data - p["mean"]) ** 2 / (2 * p["sd"] ** 2))

    return check(f, {"mean": data[0], "sd": 2 * data.std()}, estimate={"mean": mean, "sd": sd})


DATA = {
    "plain": 3 + DRAWS,
    "centred": DRAWS - DRAWS.mean(),
    "tiny": 1e-9 * DRAWS,
    "timestamps": 1.7e9 + DRAWS,
    "float32": np.float32(DRAWS - DRAWS.mean()),
}


@pytest.mark.parametrize("data", DATA.values(), ids=DATA)
def test_the_maximum_likelihood_estimate_passes_and_the_unbiased_one_does_not(data):
    assert normal_report(data, data.mean(), data.std()).ok
    faults = normal_report(data, data.mean(), data.std(ddof=1)).faults
    assert [(fault.leaves, fault.slips) for fault in faults] == [(("sd",), ("not stationary",))]


def test_a_mean_of_timestamps_that_is_one_second_off_is_not_stationary():
    data = DATA["timestamps"]
    report = normal_report(data, data.mean() + 1, np.sqrt(data.var() + 1))
    assert [fault.leaves for fault in report.faults] == [("mean",)]


def test_an_estimate_outside_the_domain_fails():
    assert "outside the domain" in str(normal_report(DRAWS, 0.0, -1.0))


@pytest.mark.parametrize(
    ("f", "kind"),
    [
        (lambda w: w @ w, "minimum"),
        (lambda w: (w**4).sum(), "minimum"),
        (lambda w: 1e-9 * w[0] ** 2 - 1e9 * w[1] ** 2, "saddle"),
        (lambda w: w[0] * w[1], "saddle"),
        (lambda w: w[0] ** 3 - w[1] ** 2, "saddle"),
    ],
)
def test_a_stationary_point_that_is_no_maximum_is_named(f, kind):
    assert check(f, [1, 1], estimate=[0, 0]).faults[0].slips == (kind,)


def test_a_loss_may_ask_for_a_minimum():
    assert check(lambda w: w @ w, [1, 1], estimate=[0, 0], goal="minimum").ok


def test_a_maximum_on_a_ridge_passes_with_a_warning():
    report = check(lambda w: -((w[0] * w[1] - 1) ** 2), [1, 1], estimate=[2, 0.5])
    assert report.ok
    assert "may not be unique" in str(report)


def test_a_saddle_among_many_parameters_is_found():
    signs = np.where(np.arange(1000) == 5, 1, -1)
    report = check(lambda w: signs @ (w - 1) ** 2, np.zeros(1000), estimate=np.ones(1000))
    assert report.faults[0].slips == ("saddle",)
