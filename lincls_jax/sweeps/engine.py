"""The computation of one chunk: a `vmap` over settings, inside one over samples of the data."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.data import Dataset
from lincls_jax.fitting.closed import SingularCovarianceError, fit_closed_form, gather
from lincls_jax.fitting.core import over_rows
from lincls_jax.fitting.names import make_solver, solver_options
from lincls_jax.fitting.path import fit_path
from lincls_jax.fitting.problem import Fit, Problem, flatten, unflatten
from lincls_jax.fitting.scores import evaluate
from lincls_jax.inference.curvature import LARGEST_HESSIAN, examine, verdict
from lincls_jax.models import Model
from lincls_jax.models.model import named_leaves
from lincls_jax.rows import Rows
from lincls_jax.rows.threads import call_once_compiled, kernel
from lincls_jax.solvers import Status, run
from lincls_jax.sweeps.plan import Chunk, Group, Plan

# A chunk's results, with one row per run: `trace`, and keys `column/…`, `params/…` and `path/…`.
Part = dict[str, np.ndarray]


def compute(plan: Plan, chunk: Chunk) -> Part:
    group = plan.groups[chunk.group]
    # Short chunks repeat their last sample or setting, so that all have one shape.
    samples = [group.samples[i] for i in chunk.samples]
    settings = np.minimum(chunk.settings.start + np.arange(group.shape[1]), chunk.settings[-1])
    train = _stacked([sample.train for sample in samples], group.n_rows[0], group)
    if group.solver == "auto":
        grid = _optima(plan, group, [sample.train for sample in samples], settings)
    else:
        grid = _iterate(plan, group, chunk, train, settings)
    scoring = _Scoring(group.model, len(samples[0].train.classes), False)
    grid["column"] |= call_once_compiled(_scores, scoring, grid["params"], train)
    if samples[0].test is not None:
        tests = [sample.test for sample in samples if sample.test]
        scoring = replace(scoring, posterior=tests[0].posterior is not None)
        if scoring.posterior:
            tests = [replace(test, X=np.c_[test.X, test.posterior]) for test in tests]
        held_out = call_once_compiled(
            _scores, scoring, grid["params"], _stacked(tests, group.n_rows[1], group)
        )
        grid["column"] |= {
            k if k == "excess_error" else f"test_{k}": v for k, v in held_out.items()
        }
    named = {"trace": grid.pop("trace")}
    for kind, tree in grid.items():
        named |= {f"{kind}/{name or 'params'}": leaf for name, leaf in named_leaves(tree).items()}
    d, r = len(chunk.samples), len(chunk.settings)
    return {k: np.asarray(a)[:d, :r].reshape(d * r, *a.shape[2:]) for k, a in named.items()}


def _stacked(datasets: list[Dataset], size: int, group: Group) -> Rows:
    each = [Rows.padded(data.X, data.y, np.ones(len(data.y)), size) for data in datasets]
    each += each[-1:] * (group.shape[0] - len(each))
    stacked = jax.tree.map(lambda *a: np.stack(a) if len(a) > 1 else a[0][None], *each)
    return jax.device_put(
        replace(stacked, block=group.block(size)) if np.prod(group.shape) > 4 else stacked
    )


def _over_grid(f: Any, rows: Rows, *per_run: Any) -> Any:
    """`f(rows, *args)` for every sample and setting. The settings share their sample's rows."""

    def over_settings(rows: Rows, *args: Any) -> Any:
        return _mapped(partial(f, rows), *args)

    return _mapped(over_settings, rows, *per_run)


def _mapped(f: Any, *args: Any) -> Any:
    """`vmap`, except that a batch of one stays unbatched, which XLA compiles better."""
    if len(jax.tree.leaves(args)[0]) > 1:
        return jax.vmap(f)(*args)
    return jax.tree.map(lambda a: a[None], f(*jax.tree.map(lambda a: a[0], args)))


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Recipe:
    model: Model
    solver: str
    fixed: tuple[tuple[str, Any], ...]
    steps: int
    keep_path: bool


def _iterate(
    plan: Plan, group: Group, chunk: Chunk, rows: Rows, settings: np.ndarray
) -> dict[str, Any]:
    config = plan.config
    values = {
        name: np.tile(axis[settings], (group.shape[0], 1)) for name, axis in group.settings.items()
    }
    if "seed" not in values:
        samples = np.minimum(chunk.samples.start + np.arange(group.shape[0]), chunk.samples[-1])
        values["seed"] = np.repeat(
            [[group.samples.keys[i][0]] for i in samples], len(settings), axis=1
        )
    starts = _starts(group, values.pop("start"), values["seed"])
    recipe = _Recipe(
        group.model, group.solver, tuple(group.fixed.items()), config.steps, config.trace.params
    )
    record = None if len(plan.record) == config.steps + 1 else plan.record
    grid = call_once_compiled(_runs, recipe, rows, starts, values, config.tol or None, record)
    free, status = jax.device_get((grid.pop("free"), grid["column"]["status"]))
    if group.model.smooth and group.n_params <= LARGEST_HESSIAN:
        grid["column"]["status"] = _confirmed(group.model, rows, values["l2"], free, status)
    return grid


def _starts(group: Group, which: np.ndarray, seeds: np.ndarray) -> Params:
    starts = np.tile(flatten(group.start), (*which.shape, 1))
    for i in np.unique(which):
        entry, chosen = group.axes["start"][i], which == i
        if isinstance(entry, list):
            starts[chosen] = entry
        elif isinstance(entry, dict):
            noise = [
                np.random.default_rng([s, 2]).standard_normal(group.n_params) for s in seeds[chosen]
            ]
            starts[chosen] += entry["normal"] * np.array(noise)
    return unflatten(starts, group.start)


@kernel
def _runs(
    recipe: _Recipe, rows: Rows, starts: Params, values: dict[str, Array], tol: Scalar, record: Any
) -> dict[str, Any]:
    model = recipe.model

    def one(rows: Rows, start: Params, values: dict[str, Scalar]) -> dict[str, Any]:
        options = dict(recipe.fixed) | values
        l2, seed = options.pop("l2"), options.pop("seed")
        if options.pop("shuffle", "key" in solver_options(recipe.solver)):
            options["key"] = jax.random.key(seed)
        solver = make_solver(recipe.solver, **options)
        end = run(
            over_rows(model, rows, l2), solver, start, recipe.steps, tol, record, recipe.keep_path
        )
        return {
            "column": {"status": end.status, "steps": end.steps, "objective": end.value},
            "trace": end.trace,
            "free": end.params,
            "params": model.constrained(end.params),
            "path": jax.vmap(model.constrained)(end.path) if recipe.keep_path else None,
        }

    return _over_grid(one, rows, starts, values)


def _confirmed(
    model: Model, rows: Rows, l2: np.ndarray, free: Params, status: np.ndarray
) -> np.ndarray:
    """Check each run that stopped on a small gradient. For a concave model, once for each sample."""
    status, known = status.copy(), dict[Any, int]()
    for i, j in np.argwhere(status == Status.CONVERGED).tolist():
        if model.concave and l2[i, j] > 0:
            continue
        key = i if model.concave else (i, j)
        if key not in known:
            args = model, rows, i, l2[i, j], jax.tree.map(lambda a, i=i, j=j: a[i, j], free)
            # The first look is usually enough, and compiles in a third of the time.
            found = call_once_compiled(_first_look, *args)
            known[key] = int(
                found if int(found) == Status.CONVERGED else call_once_compiled(_verdict, *args)
            )
        status[i, j] = known[key]
    return status


@jax.jit
def _first_look(model: Model, rows: Rows, i: Scalar, l2: Scalar, free: Params) -> Scalar:
    return examine(over_rows(model, jax.tree.map(lambda a: a[i], rows), l2), free).status


@jax.jit
def _verdict(model: Model, rows: Rows, i: Scalar, l2: Scalar, free: Params) -> Scalar:
    return verdict(over_rows(model, jax.tree.map(lambda a: a[i], rows), l2), free)


def problem_of(plan: Plan, group: Group, data: Dataset) -> Problem:
    intercept = plan.config.fit_intercept
    return Problem(
        group.model, data.X, data.y, None, data.features, data.classes, fit_intercept=intercept
    )


def _optima(
    plan: Plan, group: Group, datasets: list[Dataset], settings: np.ndarray
) -> dict[str, Any]:
    """The closed form or the `auto` solver, which adapts to each sample and so is looped over."""
    penalties, which = np.unique(group.settings["l2"][settings], return_inverse=True)
    fits = []
    for data in datasets:
        problem = problem_of(plan, group, data)
        found = (
            [_closed(problem, group)]
            if group.start is None
            else fit_path(problem, penalties.tolist())
        )
        fits.append([found[i] for i in which])
    fits += fits[-1:] * (group.shape[0] - len(fits))
    rows = [
        {
            "column": {"status": int(f.status), "steps": f.steps, "objective": f.objective},
            "params": f.params,
        }
        for row in fits
        for f in row
    ]
    grid = jax.tree.map(lambda *a: np.reshape(a, (*group.shape, *np.shape(a[0]))), *rows)
    return grid | {"trace": grid["column"]["objective"][..., None]}


def _closed(problem: Problem, group: Group) -> Fit:
    statistics = gather(problem)
    try:
        return fit_closed_form(problem, statistics, **group.model_options)
    except SingularCovarianceError:
        like = fit_closed_form(problem, statistics, shrinkage=1.0).params
        return Fit(jax.tree.map(lambda a: a * np.nan, like), Status.SINGULAR, np.nan, np.nan)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Scoring:
    model: Model
    n_classes: int
    posterior: bool


@jax.jit
def _scores(scoring: _Scoring, params: Params, rows: Rows) -> dict[str, Array]:
    def one(rows: Rows, params: Params) -> dict[str, Array]:
        return evaluate(scoring.model, params, rows, scoring.n_classes, scoring.posterior)

    return _over_grid(one, rows, params)
