import runpy
from pathlib import Path

import pytest

from lincls_jax.derivations import check

CORPUS = runpy.run_path(str(Path(__file__).parents[2] / "experiments/slips.py"))


def cases(kind):
    return pytest.mark.parametrize("case", CORPUS[kind], ids=lambda case: case.name)


def report_on(case):
    return check(case.f, case.at, case.grad, case.hessian, **case.options)


@cases("SLIPS")
def test_a_planted_slip_is_caught_located_and_never_misnamed(case):
    report = report_on(case)
    assert not report.ok
    assert {frozenset(fault.leaves) for fault in report.faults} == {frozenset(case.leaves)}
    fault = report.faults[0]
    assert case.index in (None, fault.index)
    assert case.slip in fault.slips if case.slip else not fault.slips
    assert fault.where in str(report)


@cases("RIGHT")
def test_a_right_derivation_is_not_flagged(case):
    report = report_on(case)
    assert report.ok, report
