"""Means, best settings, comparisons and figures."""

import csv
from html import escape

import numpy as np
import pytest
from scipy import stats

import lincls_jax as lc
from lincls_jax.sweeps.folder import Folder


@pytest.fixture(scope="module")
def searched():
    config = {"data": {"source": "exam_scores", "standardize": True}, "holdout": 0.3}
    return lc.sweep(config | {"l2": [0.01, 0.3, 10, 100], "seeds": {"range": 6}})


def by_seed(result, outcome):
    return result.runs.pivot(index="seed", columns="l2", values=outcome)


def test_means_have_standard_errors_over_seeds(searched):
    table, errors = (
        searched.means(twice=2 * searched.runs.test_error),
        by_seed(searched, "test_error"),
    )
    np.testing.assert_allclose(table.test_error, errors.mean())
    np.testing.assert_allclose(table.twice_se, 2 * stats.sem(errors))
    assert table.runs.tolist() == [6] * 4


def test_a_repeated_seed_does_not_shrink_a_standard_error(ascent):
    once, twice = (lc.sweep(ascent([1], start={"normal": 1}, seeds=[0, 1] * n)) for n in (1, 2))
    assert twice.means().objective_se.item() == once.means().objective_se.item() > 0


def test_the_best_setting_is_chosen_on_held_out_rows(searched):
    held_out, training = (by_seed(searched, k).mean() for k in ("test_log_likelihood", "objective"))
    assert searched.best().l2.item() == held_out.idxmax() != training.idxmax()


def test_a_comparison_is_paired(searched):
    scores, (row,) = (
        by_seed(searched, "test_log_likelihood"),
        searched.compare("test_log_likelihood", l2=(10, 100)).itertuples(),
    )
    a, b = scores[10], scores[100]
    assert row.difference / row.difference_se == pytest.approx(stats.ttest_rel(a, b).statistic)
    slope = np.array([1, -a.mean() / b.mean()]) / b.mean()
    assert row.ratio == pytest.approx(a.mean() / b.mean())
    assert row.ratio_se == pytest.approx(np.sqrt(slope @ np.cov(a, b) @ slope / 6))


def test_a_comparison_that_cannot_be_paired_says_why(searched):
    with pytest.raises(lc.InputError, match="one has no runs"):
        searched.compare("test_error", l2=(10, 11))
    with pytest.raises(lc.InputError, match="Did you mean 'test_error'"):
        searched.compare("test_eror", l2=(10, 100))


def test_gaps_are_measured_from_the_best_run_on_the_same_problem(ascent):
    result = lc.sweep(ascent(l2=[0, 5]))
    best = np.repeat(result.traces[:, -1].reshape(2, 3).max(1), 3)
    np.testing.assert_array_equal(result.gaps(), best[:, None] - result.traces)


def test_a_line_is_the_median_over_seeds_inside_a_band(ascent):
    result = lc.sweep(ascent([1], start={"normal": 1}, seeds={"range": 7}))
    ax = lc.plots.loss_by_step(result)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.median(-result.traces, axis=0))
    assert len(ax.collections) == 1


def test_the_final_loss_is_drawn_with_the_limits_and_the_diverged_runs(ascent):
    result = lc.sweep(ascent([1, 5, 1e4], l2=1))
    lines = {line.get_label(): line.get_xdata() for line in lc.plots.loss_by_rate(result).lines}
    assert lines["2/L at the start"][0] == result.limits.at_start.item()
    assert list(lines["diverged"]) == [1e4]


def test_held_out_scores_are_drawn_as_their_means(searched):
    line = lc.plots.held_out(searched, "l2").lines[0]
    np.testing.assert_allclose(
        line.get_ydata().astype(float), by_seed(searched, "test_error").mean()
    )


def test_a_users_text_stays_text_in_the_table_the_page_and_the_figures(
    ascent, write, exam_csv, tmp_path
):
    name = "=1+1 & $^^$ 'x'.csv"  # A formula to a spreadsheet, and a faulty one to matplotlib.
    write(name, exam_csv)
    data = [{"source": name, "target": "in", "missing": "<script>"}, "exam_scores"]
    lc.sweep(write("config.yaml", ascent(data=data)), tmp_path / "out")
    with (tmp_path / "out/runs.csv").open() as file:
        assert next(csv.DictReader(file))["data"] == f"'{name}"
    assert Folder(tmp_path / "out").load().runs.data[0] == name
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "<script>" not in page
    assert escape("<script>") in page
    assert "=1+1 &amp; $^^$" in page
    assert page.count("data:image/png") == 2
    starts = {path.name: path.read_bytes()[:4] for path in (tmp_path / "out/figures").iterdir()}
    assert starts == {
        f"{figure}.{kind}": start
        for figure in ("loss_by_step", "loss_by_rate")
        for kind, start in [("png", b"\x89PNG"), ("pdf", b"%PDF")]
    }
