"""Computing one chunk on the default device: fit its runs, find their statuses, and score them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from lincls_jax.aliases import Array, Params, Scalar
from lincls_jax.backend.arrays import flat, shaped
from lincls_jax.backend.compiler import Kernel
from lincls_jax.backend.devices import default_devices
from lincls_jax.data import Dataset
from lincls_jax.fitting.certify import Referee
from lincls_jax.fitting.closed_form import SingularCovarianceError, fit_closed_form, gather
from lincls_jax.fitting.core import over_rows
from lincls_jax.fitting.path import fit_path
from lincls_jax.fitting.predict import class_scores, evaluate
from lincls_jax.fitting.problem import Fit
from lincls_jax.models import Model
from lincls_jax.models.model import named_leaves
from lincls_jax.penalties import Ridge
from lincls_jax.rows import Linear, Rows, linear
from lincls_jax.rows.block import shared_size
from lincls_jax.solvers import Status
from lincls_jax.solvers.loop import Loop
from lincls_jax.solvers.stretches import Stretches
from lincls_jax.sweeps.chunks import Chunk, padded_rows
from lincls_jax.sweeps.config import seeded_solver
from lincls_jax.sweeps.data import Sample
from lincls_jax.sweeps.plan import Group

# A chunk's results, with one row per run: `trace`, and keys `column/…`, `params/…` and `paths/…`.
Part = dict[str, np.ndarray]
# The same as a pytree, whose leaves start with the axes (samples, settings).
Grid = dict[str, Any]

# What each device's last chunk had, and the next often shares: its rows and their referees.
_recent: dict[tuple[Any, str], tuple[Any, Any]] = {}
forget_chunks = _recent.clear


def compute(chunk: Chunk) -> Part:
    samples = [chunk.group.samples[i] for i in chunk.samples]
    grid = _iterate(chunk, samples) if chunk.group.solver else _optimize(chunk, samples)
    grid["column"] |= grid.pop("train")
    for name, score in grid.pop("test", {}).items():
        grid["column"][name if name == "excess_error" else f"test_{name}"] = score
    part = {"trace": grid.pop("trace")}
    for kind, tree in grid.items():
        part |= {f"{kind}/{name or 'params'}": leaf for name, leaf in named_leaves(tree).items()}
    d, r = len(chunk.samples), len(chunk.settings)  # The other runs only filled the chunk up.
    return {name: a[:d, :r].reshape(d * r, *a.shape[2:]) for name, a in part.items()}


def _truth(data: Dataset, role: str) -> Any:
    return data.posterior if role == "test" else None


# `auto` adapts to each sample, and so takes them in turn.


def _optimize(chunk: Chunk, samples: list[Sample]) -> Grid:
    group, strengths, runs = chunk.group, chunk.group.settings["l2"][chunk.settings].tolist(), []
    for sample in samples:
        distinct = sorted(set(strengths))
        fits = zip(distinct, _fits(group, sample.train, distinct), strict=True)
        outcomes = {l2: _outcome(group, fit, sample) for l2, fit in fits}
        runs += [outcomes[l2] for l2 in strengths]
    return jax.tree.map(
        lambda *a: np.reshape(a, (len(samples), len(strengths), *np.shape(a[0]))), *runs
    )


def _fits(group: Group, data: Dataset, strengths: list[float]) -> list[Fit]:
    problem = group.problem(data)
    if group.start is not None:
        return fit_path(problem, strengths)
    statistics, options = gather(problem), dict(group.model_options)
    if group.samples.coded:
        # A category that only held-out rows have must take no share of the smoothing.
        options["alpha"] = options.get("alpha", 1.0) * (statistics.events.sum(0)[None] > 0)
    try:
        return [fit_closed_form(problem, statistics, **options)]
    except SingularCovarianceError:
        like = fit_closed_form(problem, statistics, shrinkage=1.0).params
        return [Fit(jax.tree.map(lambda a: a * np.nan, like), Status.SINGULAR, np.nan, np.nan)]


def _outcome(group: Group, fit: Fit, sample: Sample) -> Grid:
    column = {"status": int(fit.status), "steps": fit.steps, "objective": fit.objective}
    outcome = {"column": column, "params": fit.params, "trace": np.array([fit.objective])}
    for role, data in sample.parts.items():
        model, params, X = _by_scores(group, fit.params, data.X)
        size = shared_size(max(len(X), 512), X.shape[1])
        rows = Rows.padded(X, data.y, np.ones(len(X)), size, _truth(data, role))
        outcome[role] = _score.fetch(_Scoring(model, group.n_classes), rows, params)
    return outcome


def _by_scores(group: Group, params: Params, X: Any) -> tuple[Model, Params, Any]:
    """The same predictions with the scores as the only columns, so that every width shares code."""
    if group.model.is_linear:
        m = params.n_scores
        identity = Linear(None, np.eye(m).reshape(m, *params.coef.shape[1:]), params.extra)
        return group.model, identity, linear.score(params, X).reshape(len(X), m)
    if group.model.kind == "criterion":  # Its value need not follow from the scores.
        return group.model, params, X
    return _CLASS_SCORES, None, class_scores(group.model, params, X, group.n_classes)


_CLASS_SCORES = Model(lambda params, x, y: x[y], lambda *shape: None)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Scoring:
    model: Model
    n_classes: int

    def __call__(self, rows: Rows, params: Params) -> dict[str, Array]:
        return evaluate(self.model, params, rows, self.n_classes)


_score = Kernel(_Scoring.__call__)


# A named solver's runs advance together: a `vmap` over the settings, in one over the samples.


def _iterate(chunk: Chunk, samples: list[Sample]) -> Grid:
    group, config = chunk.group, chunk.group.config
    stacks = {
        role: _reused(role, chunk, partial(_Stack.of, chunk, samples, role))
        for role in samples[0].parts
    }
    values = {name: chunk.setting(name) for name in ("seed", *group.axes)}
    starts = _starts(group, values.pop("start"), values["seed"])
    fixed, slots = tuple(group.fixed.items()), config.n_recorded
    recipe = _Recipe(group.model, group.solver_name, fixed, slots, config.trace.params)
    record = None if slots == config.steps + 1 else config.recorded
    given = recipe, stacks["train"], starts, values, config.tol or None, record
    grid = _runs(*given, steps=config.steps)
    column, free = grid["column"], grid.pop("free")
    judges = _reused("judges", chunk, lambda: [_Judge(group, sample.train) for sample in samples])
    runs = values["l2"], column["status"], column["objective"], free
    statuses = [judge(*jax.tree.map(itemgetter(i), runs)) for i, judge in enumerate(judges)]
    column["status"] = np.array(statuses)
    scoring = _Scoring(group.model, group.n_classes)
    return grid | {role: _scores.fetch(s, scoring, grid["params"]) for role, s in stacks.items()}


def _reused(what: str, chunk: Chunk, make: Callable[[], Any]) -> Any:
    """`make()`, unless this device's last chunk differed from this one only in its settings."""
    place, key = (default_devices()[0], what), (chunk.group, chunk.shape, chunk.samples)
    last = _recent.get(place)
    if last is None or last[0] != key:
        last = _recent[place] = None, None  # The old rows leave the device before the new arrive.
        last = _recent[place] = key, make()
    return last[1]


def _starts(group: Group, which: np.ndarray, seeds: np.ndarray) -> Params:
    starts = np.tile(flat(group.start), (*which.shape, 1))
    for i in np.unique(which):
        entry, chosen = group.axes["start"][i], which == i
        if isinstance(entry, list):
            starts[chosen] = entry
        elif isinstance(entry, dict):
            noise = [
                np.random.default_rng([s, 2]).normal(size=group.n_params) for s in seeds[chosen]
            ]
            starts[chosen] += entry["normal"] * np.array(noise)
    return shaped(starts, group.start)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Stack:
    """A chunk's training or test rows, padded to one size."""

    rows: Rows  # Its leaves start with the axis of samples.
    batchable: bool = jax.tree.static()

    @staticmethod
    def of(chunk: Chunk, samples: list[Sample], role: str) -> "_Stack":
        size, sets = padded_rows(chunk.group)[role == "test"], [s.parts[role] for s in samples]
        each = [Rows.padded(d.X, d.y, np.ones(len(d.y)), size, _truth(d, role)) for d in sets]
        each += each[-1:] * (chunk.shape.samples - len(each))
        rows = jax.tree.map(lambda *a: np.stack(a) if len(a) > 1 else a[0][None], *each)
        return _Stack(jax.device_put(replace(rows, block=chunk.block(size))), chunk.batchable)

    def map(self, f: Callable[..., Any], *per_run: Any) -> Any:
        """`f(rows, *args)` for every sample and setting. The settings share their sample's rows."""
        return self._map(lambda rows, *a: self._map(partial(f, rows), *a), self.rows, *per_run)

    def _map(self, f: Callable[..., Any], *args: Any) -> Any:
        """`vmap`, except that a batch of one stays unbatched, which XLA compiles better."""
        if len(jax.tree.leaves(args)[0]) == 1:
            return jax.tree.map(lambda a: a[None], f(*jax.tree.map(itemgetter(0), args)))
        return jax.vmap(f)(*args) if self.batchable else jax.lax.map(lambda each: f(*each), args)


_scores = Kernel(_Stack.map)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Recipe:
    """What is compiled into a group's runs."""

    model: Model
    solver: str
    fixed: tuple[tuple[str, Any], ...]
    slots: int
    keep_path: bool


@Stretches
def _runs(
    runs: Any,
    span: Any,
    recipe: _Recipe,
    stack: _Stack,
    starts: Params,
    values: dict[str, Array],
    tol: Scalar,
    record: Any,
) -> tuple[Any, Grid]:
    model = recipe.model

    def one(rows: Rows, run: Any, start: Params, values: dict[str, Scalar]) -> tuple[Any, Grid]:
        options = dict(recipe.fixed) | values
        objective = over_rows(model, rows, options.pop("l2"))
        solver = seeded_solver(recipe.solver, options.pop("seed"), options)
        loop = Loop(objective, solver, tol, recipe.slots, record, recipe.keep_path)
        run, end = loop.stretch(start, run, span)
        return run, {
            "column": {"status": end.status, "steps": end.steps, "objective": end.value},
            "trace": end.trace,
            "free": end.params,
            "params": model.constrained(end.params),
            "paths": jax.vmap(model.constrained)(end.path) if recipe.keep_path else None,
        }

    return stack.map(one, runs, starts, values)


class _Judge:
    """Asks one sample's `Referee` for statuses, but only once for runs that ended alike."""

    def __init__(self, group: Group, data: Dataset) -> None:
        self.referee, self.known = Referee(group.problem(data)), dict[bytes, Status]()

    @np.errstate(all="ignore")
    def __call__(self, l2: Any, stopped: Any, objective: Any, free: Params) -> list[Status]:
        endings = np.c_[l2, stopped]
        if not self.referee.problem.model.concave:
            # A run may then converge to any of several points. Seven digits tell them apart.
            point = np.hstack([a.reshape(len(l2), -1) for a in jax.tree.leaves((objective, free))])
            converged = (stopped == Status.CONVERGED)[:, None]
            endings = np.c_[endings, np.where(converged, point.astype(np.float32), 0)]
        for j, key in enumerate(keys := list(map(bytes, endings))):
            if key not in self.known:
                run = Ridge(float(l2[j])), Status(stopped[j]), jax.tree.map(itemgetter(j), free)
                self.known[key] = self.referee.of_run(*run).status
        return [self.known[key] for key in keys]
