from dataclasses import replace

import pytest

from lincls_jax.derivations import notes, verify_notes
from lincls_jax.derivations.notes import gda, identities, logistic, updates

WRONG = {
    *("A-index", "A-mse-gd", "A-cost-nan", "A-history", "A-boundary-plot", "A-nb-words"),
    *("A-bernoulli", "A-mu2", "A-dtrinv", "A-dSigma", "B-pmf", "B-nll", "B-minusplus"),
    *("C-sign-reason", "C-dh", "C-step", "C-inflection"),
}
CONDITIONAL = {
    *("A-link", "A-taxonomy", "A-argmax", "A-grad-sign", "A-gd", "A-mse-minima", "A-cost"),
    *("A-shapes", "A-solver", "A-fig-fit", "A-nb-product", "A-joint", "A-ddet", "A-S"),
    *("B-lms", "B-stationary", "B-faster", "C-ascent", "C-batch"),
}


@pytest.fixture(scope="module")
def findings():
    return {finding.id: finding for finding in verify_notes()}


def verify_only(monkeypatch, name, change=lambda claim: claim, **options):
    (claim,) = (claim for claims in notes.TOPICS.values() for claim in claims if claim.id == name)
    monkeypatch.setattr(notes, "TOPICS", {"topic": [change(claim)]})
    (finding,) = verify_notes(**options)
    return finding


def test_the_known_mistakes_are_caught_and_everything_else_holds(findings):
    assert all(finding.ok for finding in findings.values())
    for verdict, expected in (("wrong", WRONG), ("conditional", CONDITIONAL)):
        assert {name for name, found in findings.items() if found.verdict == verdict} == expected


def test_a_mistake_is_large_and_its_correction_is_exact(findings):
    for finding in findings.values():
        if finding.verdict == "holds":
            assert max(finding.error, finding.random_error or 0) < 1e-11, finding
        else:
            assert min(finding.error, finding.random_error or 1) > 1e-2, finding
            assert finding.corrected_error < 1e-11, finding


def test_the_verdicts_do_not_depend_on_the_random_rows(findings, monkeypatch):
    claims = [claim for claims in notes.TOPICS.values() for claim in claims if claim.random]
    monkeypatch.setattr(notes, "TOPICS", {"topic": claims})
    first, second = [findings[claim.id] for claim in claims], verify_notes(seed=1)
    assert [found.verdict for found in first] == [found.verdict for found in second]
    assert [found.random_error for found in first] != [found.random_error for found in second]


# The expected figures in the next two tests come from an independent computation.


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("A-grad-sign", "2.00"),
        ("A-mu2", "1.10"),
        ("A-S", "0.088"),
        ("A-dtrinv", "0.022"),
        ("A-dSigma", "0.093"),
        ("B-pmf", "1.00"),
        ("B-minusplus", "4.05"),
        ("C-dh", "5.06"),
    ],
)
def test_the_error_on_the_exam_scores_has_its_known_size(findings, name, error):
    assert f"{findings[name].error:.{len(error) - 2}f}" == error


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("A-index", ["-108.9", "-21.83"]),
        ("A-gd", ["0.29"]),
        ("A-mse-convex", ["-0.093"]),
        ("A-mse-minima", ["(-0.147, 1.097)"]),
        ("A-mse-gd", ["0.06451"]),
        ("A-cost-nan", ["inf", "0.3392"]),
        ("A-history", ["0.6931", "1038"]),
        ("A-boundary-plot", ["(-0.9769, 122)", "(-1.024, 124.9)"]),
        ("A-fig-fit", ["0.69315", "0.20350"]),
        ("A-taxonomy", ["-0.00062", "-2.2"]),
        ("A-nb-product", ["-0.02", "-0.60", "-0.34"]),
        ("A-bernoulli", ["-120.4", "-86.51"]),
        ("A-mu2", ["(112.1, 110.9)", "(52.03, 54.62)", "-892.5", "-1874"]),
        ("B-nll", ["-10.88", "21.83"]),
        ("B-stationary", ["-0.032"]),
        ("C-sign-reason", ["0.559", "0.864"]),
        ("C-step", ["(-1442, 59.68, 56.82)", "(-1438, 103.7, 70.54)"]),
        ("C-inflection", ["0.4055", "-24", "4.8"]),
        ("X-fisher", ["(0.7288, 0.6847)"]),
    ],
)
def test_the_remark_gives_the_known_figures(findings, name, figures):
    assert [figure for figure in figures if figure not in findings[name].remark] == []


@pytest.mark.parametrize(
    ("name", "module", "function"),
    [
        ("A-sigmoid", logistic, "g"),
        ("C-grad", logistic, "g"),
        ("X-hessian", logistic, "curvature"),
        ("C-newton", updates, "score"),
        ("B-sga", updates, "g"),
        ("A-Sigma", gda, "scatter"),
        ("A-dSigma", gda, "scatter"),
        ("A-dlogdet", identities, "inv"),
    ],
)
def test_a_formula_broken_by_one_part_in_1e4_fails(monkeypatch, name, module, function):
    right = getattr(module, function)
    monkeypatch.setattr(module, function, lambda *arguments: right(*arguments) * 1.0001)
    finding = verify_only(monkeypatch, name)
    assert (finding.verdict, finding.ok) == ("fails", False)


@pytest.mark.parametrize("name", sorted(WRONG | CONDITIONAL))
def test_a_mistake_that_is_no_longer_caught_fails_the_run(monkeypatch, name):
    finding = verify_only(monkeypatch, name, lambda claim: replace(claim, test=claim.retest))
    assert (finding.verdict, finding.ok) == ("holds", False)


def test_progress_is_reported_after_each_claim(monkeypatch):
    calls = []
    verify_only(monkeypatch, "A-p0", on_progress=lambda *counts: calls.append(counts))
    assert calls == [(1, 1)]
