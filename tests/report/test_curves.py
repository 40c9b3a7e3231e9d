"""The sweep's figures and the boundaries, on input that does not fit them."""

from dataclasses import replace

import numpy as np
import pytest

import lincls_jax as lc

EXAM = lc.data.exam_scores()


@pytest.fixture(scope="module")
def result():
    data = {"source": "exam_scores", "standardize": True}
    solvers = {"gradient_ascent": {"learning_rate": [0.1, 1, 5]}}
    return lc.sweep({"data": data, "steps": 50, "tol": 0, "solvers": solvers})


def test_a_selection_in_any_order_draws_its_own_traces(result):
    runs = result.runs.iloc[[2, 1]].assign(note="mine")
    finals = [line.get_ydata()[-1] for line in lc.plots.loss_by_step(result, runs).lines]
    assert finals == (-runs.objective).tolist()


@pytest.mark.parametrize("plot", ["loss_by_step", "gap_by_step", "loss_by_rate"])
def test_a_table_whose_index_would_find_other_runs_is_refused(result, plot):
    for runs in result.best(), result.runs[1:].reset_index(drop=True), result.runs.l2 == 0:
        with pytest.raises(lc.InputError, match=r"must be rows of `result\.runs`"):
            getattr(lc.plots, plot)(result, runs)
    with pytest.raises(lc.InputError, match="selects no run"):
        getattr(lc.plots, plot)(result, result.runs[:0])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["l2"], "held out no rows"),
        (["learning_rat", "error"], "Did you mean 'learning_rate'"),
        (["l2", "status"], "Unknown outcome 'status'"),
    ],
)
def test_a_column_that_cannot_be_drawn_is_named(result, columns, message):
    with pytest.raises(lc.InputError, match=message):
        lc.plots.held_out(result, *columns)


def test_a_sweep_without_rates_has_no_loss_by_rate(result):
    with pytest.raises(lc.InputError, match="has a learning rate"):
        lc.plots.loss_by_rate(replace(result, runs=result.runs.assign(learning_rate=np.nan)))


def test_a_boundary_is_drawn_under_any_name_and_where_its_rule_is_defined():
    ax = lc.plots.boundaries(EXAM, {0.1: lambda X: np.where(X[:, 0] > 90, np.nan, X[:, 0] - 50)})
    np.testing.assert_allclose(ax.collections[-1].get_paths()[0].vertices[:, 0], 50)
    assert ax.get_legend().texts[-1].get_text() == "0.1"


def test_a_boundary_needs_a_dataset_and_one_score_for_each_row():
    with pytest.raises(lc.InputError, match="Dataset"):
        lc.plots.boundaries((EXAM.X, EXAM.y), {})
    with pytest.raises(lc.InputError, match="'both' must give one score for each row"):
        lc.plots.boundaries(EXAM, {"both": lambda X: X})


def test_the_rows_of_best_select_no_arrays_either(result):
    for pick in result.gaps, lambda runs: result.params.stack("coef", runs):
        with pytest.raises(lc.InputError, match=r"must be rows of `result\.runs`"):
            pick(result.best())
