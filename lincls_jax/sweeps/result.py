"""What a sweep gives back."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

REPEATS = ["seed", "fold"]
OUTCOMES = [
    "status",
    "steps",
    "objective",
    "log_likelihood",
    "error",
    "test_log_likelihood",
    "test_error",
    "excess_error",
]


class ByRun(Sequence[dict[str, np.ndarray]]):
    """Named arrays for each run. Runs of different models have different names and shapes."""

    def __init__(self, groups: list[dict[str, np.ndarray]], sizes: list[int]) -> None:
        self.groups, self._starts = groups, [0, *accumulate(sizes)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, run: Any) -> Any:
        run = range(len(self))[run]
        if isinstance(run, range):
            return [self[i] for i in run]
        group = bisect_right(self._starts, run) - 1
        return {
            name: array[run - self._starts[group]] for name, array in self.groups[group].items()
        }

    def stack(self, name: str, runs: Any = None) -> np.ndarray:
        """One parameter of several runs: all of them, or those in a selection from `runs`."""
        index = range(len(self)) if runs is None else runs.index if hasattr(runs, "loc") else runs
        return np.stack([self[run][name] for run in index])


@dataclass(frozen=True, repr=False)
class Result:
    """A sweep's runs. Row i of `runs` goes with `traces[i]`, `params[i]` and `paths[i]`."""

    runs: pd.DataFrame
    steps: np.ndarray  # The steps that were recorded.
    traces: np.ndarray  # (runs, recorded steps): the objective. A stopped run repeats its last.
    params: ByRun  # The final parameters, by name.
    paths: ByRun  # The parameters at each recorded step, if `trace.params` asked for them.
    config: dict[str, Any]
    sizes: list[int]  # How many runs each group of compiled code had.
    find_limits: Callable[[], pd.DataFrame] = field(compare=False)

    def __repr__(self) -> str:
        counts = ", ".join(f"{n} {status}" for status, n in self.runs.status.value_counts().items())
        return f"<Sweep of {len(self.runs)} runs: {counts}>"

    @cached_property
    def limits(self) -> pd.DataFrame:
        """Gradient ascent's stability limit 2/L, with L the largest curvature.

        `at_start` takes L at the model's starting point, and `at_optimum` at the maximum.
        """
        return self.find_limits()

    @property
    def settings(self) -> list[str]:
        """The columns of `runs` that say what was run, apart from the seed and the fold."""
        return [name for name in self.runs if name not in (*OUTCOMES, *REPEATS)]

    def means(self) -> pd.DataFrame:
        """One row per setting: the mean of each outcome over seeds and folds, and its standard error.

        A standard error is NaN for a single run, and too small for folds, which share rows.
        """
        numbers = [name for name in OUTCOMES[1:] if name in self.runs]
        grouped = self.runs.groupby(self.settings, dropna=False, sort=False)
        table = grouped[numbers].mean(skipna=False).join(grouped[numbers].sem().add_suffix("_se"))
        failed = self.runs.status.map(_SEVERITY.index).groupby(grouped.ngroup()).max()
        return table.assign(status=np.take(_SEVERITY, failed), runs=grouped.size()).reset_index()

    def best(self) -> pd.DataFrame:
        """The best setting of each solver, for each model and setting of the data.

        It has the best held-out score if there is one, and otherwise the highest objective for
        each `l2`; then the fewest steps. A setting with a diverged run comes last.
        """
        table = self.means()
        held_out = "test_error" in table
        score = table.test_log_likelihood if held_out else table.objective
        if held_out:
            # A criterion can be raised by shrinking the parameters, so only its errors count.
            score = score.where(~table.model.isin(self.config["criteria"]), -table.test_error)
        columns = self.settings
        keys = [*columns[: columns.index("model") + 1], "solver", *([] if held_out else ["l2"])]
        ranks = pd.DataFrame(
            {"failed": table.status == "diverged", "loss": -score.round(9), "steps": table.steps}
        )
        ranked = table.loc[ranks.sort_values(list(ranks), kind="stable").index]
        return ranked.drop_duplicates(keys).sort_index().reset_index(drop=True)


_SEVERITY = ["converged", "max_steps", "separated", "saddle", "singular", "diverged"]
