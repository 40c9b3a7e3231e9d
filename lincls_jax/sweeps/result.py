"""What a sweep gives back."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from lincls_jax.errors import InputError, listing, unknown
from lincls_jax.sweeps.data import Sample

REPEATS = ["seed", "fold"]
SCORES = ["log_likelihood", "error", "test_log_likelihood", "test_error", "excess_error"]
OUTCOMES = ["status", "steps", "objective", *SCORES]
_SEVERITY = ["converged", "max_steps", "separated", "saddle", "singular", "diverged"]


def selected(own: pd.DataFrame, runs: pd.DataFrame | None) -> pd.DataFrame:
    """A run's arrays are found by its index, so any other table would give those of other runs."""
    if runs is None:
        return own
    if not (
        isinstance(runs, pd.DataFrame)
        and runs.index.isin(own.index).all()
        and runs.reindex(columns=own.columns).equals(own.loc[runs.index])
    ):
        raise InputError(
            "`runs` must be rows of `result.runs` with their index, as in "
            "result.runs[result.runs.l2 == 0]. The rows of `best()` and `means()` are not runs."
        )
    if runs.empty:
        raise InputError("`runs` selects no run.")
    return runs


class ByRun(Sequence[dict[str, np.ndarray]]):
    """Named arrays for each run. Runs of different models have different names and shapes."""

    runs: pd.DataFrame  # Set by the `Result`.

    def __init__(self, named: dict[str, np.ndarray], kind: str, sizes: list[int]) -> None:
        """From the arrays named `kind/GROUP/NAME`, which have a row for each run of that group."""
        self.named = {key: a for key, a in named.items() if key.startswith(f"{kind}/")}
        self.sizes, self._starts = sizes, [0, *accumulate(sizes)]
        self.groups: list[dict[str, np.ndarray]] = [{} for _ in sizes]
        for key, array in self.named.items():
            _, group, name = key.split("/", 2)
            self.groups[int(group)][name] = array

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, run: Any) -> Any:
        run = range(len(self))[run]
        if isinstance(run, range):
            return [self[i] for i in run]
        group = bisect_right(self._starts, run) - 1
        return {name: a[run - self._starts[group]] for name, a in self.groups[group].items()}

    def stack(self, name: str, runs: Any = None) -> np.ndarray:
        """One parameter of several runs: all of them, or those in a selection from `runs`."""
        index = selected(self.runs, runs).index if runs is None or hasattr(runs, "loc") else runs
        return np.stack([self[run][name] for run in index])


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """A sweep's runs. Row i of `runs` goes with `traces[i]`, `params[i]` and `paths[i]`."""

    runs: pd.DataFrame
    steps: np.ndarray  # The steps that were recorded.
    traces: np.ndarray  # (runs, recorded steps): the objective. A stopped run repeats its last.
    params: ByRun  # The final parameters, by name.
    paths: ByRun  # The parameters at each recorded step, if `trace.params` asked for them.
    config: dict[str, Any]  # With every default and every value of an axis written out.
    criteria: list[str]  # The models whose `log_likelihood` is a criterion, not a log-probability.
    find_limits: Callable[[], pd.DataFrame]
    find_sample: Callable[[Any], Sample]

    def __post_init__(self) -> None:
        self.params.runs = self.paths.runs = self.runs

    def __repr__(self) -> str:
        counts = ", ".join(f"{n} {status}" for status, n in self.runs.status.value_counts().items())
        return f"<Sweep of {len(self.runs)} runs: {counts}>"

    @cached_property
    def limits(self) -> pd.DataFrame:
        """Gradient ascent's stability limit 2/L, with L the largest curvature.

        `at_start` takes L at the model's starting point, and `at_optimum` at the maximum.
        """
        return self.find_limits()

    def sample(self, run: int) -> Sample:
        """The rows of one run, `train` and `test`, as its model saw them, with any known truth."""
        return self.find_sample(self.runs.loc[run])

    @property
    def settings(self) -> list[str]:
        """The columns of `runs` that say what was run, apart from the seed and the fold."""
        return [name for name in self.runs if name not in (*OUTCOMES, *REPEATS)]

    @property
    def problem_settings(self) -> list[str]:
        """The settings that change what is being maximised, as opposed to how."""
        return [*self.settings[: self.settings.index("solver")], "l2"]

    def gaps(self, runs: pd.DataFrame | None = None) -> np.ndarray:
        """Like `traces`, but how far below the best objective of any run on the same problem."""
        index = selected(self.runs, runs).index
        keys = [name for name in (*self.problem_settings, *self._sample_keys) if name in self.runs]
        best = self.runs.groupby(keys, dropna=False).objective.transform("max")
        return best[index].to_numpy()[:, None] - self.traces[index]

    def means(self, **measures: Any) -> pd.DataFrame:
        """One row per setting: each outcome's mean over seeds and folds, and its standard error.

        A keyword adds a measure of your own, with one value per run. The status is the worst of
        any run. A standard error is NaN for one run, and too small for folds, which share rows.
        """
        runs = self.runs.assign(status=self.runs.status.map(_SEVERITY.index), **measures)
        numbers = [name for name in (*OUTCOMES[1:], *measures) if name in runs]
        grouped = self._distinct(runs).groupby(self.settings, dropna=False, sort=False)
        complete = grouped[numbers].count().eq(grouped.size(), axis=0)
        means, errors = (grouped[numbers].agg(how).where(complete) for how in ("mean", "sem"))
        table = means.join(errors.add_suffix("_se"))
        status = np.take(_SEVERITY, grouped.status.max())
        return table.assign(status=status, runs=grouped.size()).reset_index()

    def best(self) -> pd.DataFrame:
        """The best setting of each solver, for each model and setting of the data.

        It has the best held-out score if there is one, and otherwise the highest objective for
        each `l2`; then the fewest steps. A setting with a diverged run comes last.
        """
        table, settings = self.means(), self.settings
        keys = [*settings[: settings.index("model") + 1], "solver"]
        if "test_error" in table:
            # A criterion can be raised by shrinking the parameters, so only its errors count.
            by_error = table.model.isin(self.criteria)
            losses = [
                table.test_error.where(by_error, -table.test_log_likelihood),
                -table.objective,
            ]
        else:
            losses, keys = [-table.objective], [*keys, "l2"]
        ranks = [table.status == "diverged", *(loss.round(9) for loss in losses), table.steps]
        ranked = table.iloc[np.lexsort(ranks[::-1])]
        return ranked.drop_duplicates(keys).sort_index().reset_index(drop=True)

    def compare(self, outcome: str, **pair: tuple[Any, Any]) -> pd.DataFrame:
        """Two values of a setting on the same samples: `compare("test_error", model=(a, b))`.

        Each row has the two means, their difference a − b and their ratio a / b. Pairing the runs
        takes the variation that they share out of the standard errors.
        """
        if len(pair) != 1:
            raise InputError("Name one setting and two of its values, as in l2=(0, 1).")
        ((setting, values),) = pair.items()
        for name, known in (outcome, OUTCOMES[1:]), (setting, self.settings):
            if name not in known or name not in self.runs:
                raise unknown("column", name, set(known) & set(self.runs))
        a, b = (self._distinct(self.runs[self.runs[setting] == value]) for value in values)
        # A setting that only one side has, or that is fixed on each side, cannot pair runs.
        free = [k for k in self.settings if max(a[k].nunique(), b[k].nunique()) > 1]
        shared = [k for k in free if set(a[k].dropna()) & set(b[k].dropna())]
        if a.empty or b.empty or shared != free:
            cause = f"their {listing(sorted(set(free) - set(shared)))} differ"
            raise InputError(
                f"Cannot pair the runs with {setting} = {listing(values)}: "
                f"{'one has no runs' if a.empty or b.empty else cause}."
            )
        on = [*shared, *(name for name in REPEATS if name in a)]
        pairs = a[on].assign(a=a[outcome]).merge(b[on].assign(b=b[outcome]), on=on)
        grouped = pairs.groupby(shared or np.zeros(len(pairs)), dropna=False, sort=False)
        table = grouped[["a", "b"]].apply(_paired).astype({"pairs": int})
        return table.reset_index(drop=not shared)

    @property
    def _sample_keys(self) -> list[str]:
        """A seed that only shuffles or starts a run leaves its problem as it is."""
        split = any(self.config[key] for key in ("folds", "holdout", "train_size"))
        return REPEATS if split or "rows" in self.runs else []

    def _distinct(self, runs: pd.DataFrame) -> pd.DataFrame:
        """A value that an axis repeats is no new evidence."""
        return runs.drop_duplicates([*self.settings, *(name for name in REPEATS if name in runs)])


def _paired(pairs: pd.DataFrame) -> pd.Series:
    """The ratio's standard error is the delta method's."""
    a, b = pairs.a.mean(skipna=False), pairs.b.mean(skipna=False)
    with np.errstate(all="ignore"):
        return pd.Series(
            {
                "a": a,
                "b": b,
                "difference": a - b,
                "difference_se": (pairs.a - pairs.b).sem(skipna=False),
                "ratio": a / b,
                "ratio_se": (pairs.a - a / b * pairs.b).sem(skipna=False) / abs(b),
                "pairs": len(pairs),
            }
        )
