"""The computation of chunks, one to a device: fit their runs, then score them."""

from dataclasses import dataclass

import jax
import numpy as np

from lincls_jax.aliases import Array, Params
from lincls_jax.backend.compiler import Kernel
from lincls_jax.data import Dataset
from lincls_jax.fitting.predict import evaluate
from lincls_jax.models import Model
from lincls_jax.models.model import named_leaves
from lincls_jax.rows import Rows
from lincls_jax.sweeps.grid import Grid, Stack
from lincls_jax.sweeps.iterates import iterate
from lincls_jax.sweeps.layout import Chunk, padded_rows
from lincls_jax.sweeps.optima import optimize

# A chunk's results, with one row per run: `trace`, and keys `column/…`, `params/…` and `path/…`.
Part = dict[str, np.ndarray]


def compute(chunks: list[Chunk]) -> list[Part]:
    """The chunks belong to one group, and are at most its `chunks_per_call`."""
    group = chunks[0].group
    samples = [[group.samples[i] for i in chunk.samples] for chunk in chunks]
    train = [[s.train for s in own] for own in samples]
    test = [[s.test for s in own if s.test] for own in samples]
    stack = Stack.of(chunks, train, "train", padded_rows(group)[0])
    grid = (
        optimize(chunks[0], train[0]) if group.solver == "auto" else iterate(chunks, stack, train)
    )
    scoring = _Scoring(group.model, group.n_classes)
    grid["column"] |= _scores(scoring, grid["params"], stack)
    if test[0]:
        grid["column"] |= _held_out_scores(chunks, scoring, grid["params"], test)
    return _parts(chunks, grid)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Scoring:
    model: Model
    n_classes: int


@Kernel
def _scores(scoring: _Scoring, params: Params, stack: Stack) -> dict[str, Array]:
    def one(rows: Rows, params: Params) -> dict[str, Array]:
        return evaluate(scoring.model, params, rows, scoring.n_classes)

    return stack.map(one, params)


def _held_out_scores(
    chunks: list[Chunk], scoring: _Scoring, params: Params, tests: list[list[Dataset]]
) -> dict[str, Array]:
    stack = Stack.of(chunks, tests, "test", padded_rows(chunks[0].group)[1])
    scores = _scores(scoring, params, stack)
    return {k if k == "excess_error" else f"test_{k}": v for k, v in scores.items()}


def _parts(chunks: list[Chunk], grid: Grid) -> list[Part]:
    """Name every array, and drop the runs that only filled a chunk up."""
    named = {"trace": grid.pop("trace")}
    for kind, tree in grid.items():
        named |= {f"{kind}/{name or 'params'}": leaf for name, leaf in named_leaves(tree).items()}
    split = {name: np.split(np.asarray(a), len(chunks)) for name, a in named.items()}
    return [{k: _real(chunk, a[i]) for k, a in split.items()} for i, chunk in enumerate(chunks)]


def _real(chunk: Chunk, values: np.ndarray) -> np.ndarray:
    d, r = len(chunk.samples), len(chunk.settings)
    return values[:d, :r].reshape(d * r, *values.shape[2:])
