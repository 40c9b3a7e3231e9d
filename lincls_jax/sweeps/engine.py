"""The computation of one chunk: fit its runs, then score them."""

from dataclasses import dataclass, replace

import jax
import numpy as np

from lincls_jax.aliases import Array, Params
from lincls_jax.data import Dataset
from lincls_jax.fitting.scores import evaluate
from lincls_jax.models import Model
from lincls_jax.models.model import named_leaves
from lincls_jax.rows import Rows
from lincls_jax.rows.threads import call_once_compiled
from lincls_jax.sweeps.grid import Grid, over_grid, stacked
from lincls_jax.sweeps.iterates import iterate
from lincls_jax.sweeps.layout import Chunk, padded_rows
from lincls_jax.sweeps.optima import optimize

# A chunk's results, with one row per run: `trace`, and keys `column/…`, `params/…` and `path/…`.
Part = dict[str, np.ndarray]


def compute(chunk: Chunk) -> Part:
    group = chunk.group
    samples = [group.samples[i] for i in chunk.samples]
    train, test = [s.train for s in samples], [s.test for s in samples if s.test]
    rows = stacked(chunk, train, padded_rows(group)[0])
    grid = optimize(chunk, train) if group.solver == "auto" else iterate(chunk, rows)
    scoring = _Scoring(group.model, group.n_classes, posterior=False)
    grid["column"] |= call_once_compiled(_scores, scoring, grid["params"], rows)
    if test:
        grid["column"] |= _held_out_scores(chunk, scoring, grid["params"], test)
    return _part(chunk, grid)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Scoring:
    model: Model
    n_classes: int
    posterior: bool  # Whether the true class probabilities follow each row's features.


@jax.jit
def _scores(scoring: _Scoring, params: Params, rows: Rows) -> dict[str, Array]:
    def one(rows: Rows, params: Params) -> dict[str, Array]:
        return evaluate(scoring.model, params, rows, scoring.n_classes, scoring.posterior)

    return over_grid(one, rows, params)


def _held_out_scores(
    chunk: Chunk, scoring: _Scoring, params: Params, tests: list[Dataset]
) -> dict[str, Array]:
    if tests[0].posterior is not None:
        scoring = replace(scoring, posterior=True)
        tests = [replace(test, X=np.c_[test.X, test.posterior]) for test in tests]
    rows = stacked(chunk, tests, padded_rows(chunk.group)[1])
    scores = call_once_compiled(_scores, scoring, params, rows)
    return {k if k == "excess_error" else f"test_{k}": v for k, v in scores.items()}


def _part(chunk: Chunk, grid: Grid) -> Part:
    """Name every array, and drop the runs that only filled the chunk up."""
    named = {"trace": grid.pop("trace")}
    for kind, tree in grid.items():
        named |= {f"{kind}/{name or 'params'}": leaf for name, leaf in named_leaves(tree).items()}
    d, r = len(chunk.samples), len(chunk.settings)
    return {k: np.asarray(a)[:d, :r].reshape(d * r, *a.shape[2:]) for k, a in named.items()}
