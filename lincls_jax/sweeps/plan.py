"""A sweep that has been checked and laid out, and is ready to run."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from lincls_jax.fitting.core import nothing_to_penalize
from lincls_jax.sweeps import layout, limits
from lincls_jax.sweeps.config import Config
from lincls_jax.sweeps.groups import Group, count, groups_of
from lincls_jax.sweeps.layout import Chunk, Shape
from lincls_jax.sweeps.sources import Source, sources_of


@dataclass(frozen=True)
class Plan:
    config: Config
    sources: list[Source]
    groups: list[Group]
    shapes: list[Shape]  # One for each group.

    @property
    def n_runs(self) -> int:
        return sum(group.n_runs for group in self.groups)

    @property
    def result_bytes(self) -> int:
        return sum(group.n_runs * layout.kept_bytes(group) for group in self.groups)

    @property
    def working_bytes(self) -> int:
        """Roughly what the chunks in flight need, beyond the results and JAX itself."""
        return max(map(layout.bytes_in_flight, self.groups, self.shapes))

    def chunks(self) -> list[Chunk]:
        return list(chain.from_iterable(map(layout.chunks_of, self.groups, self.shapes)))


def make_plan(config: Config, folder: Path, notify: Callable[[str], None]) -> Plan:
    """Paths in the config are relative to `folder`, and `notify` hears how files were read."""
    sources = sources_of(config.data, folder, notify)
    limits.require_few_runs(*count(config, sources))
    groups = [group for source in sources for group in groups_of(config, source)]
    if max(config.l2) > 0 and not any(group.model.penalize for group in groups):
        raise nothing_to_penalize()
    plan = Plan(config, sources, groups, [layout.shape_of(group) for group in groups])
    _require_room(plan)
    return plan


def _require_room(plan: Plan) -> None:
    thin = "Thin the traces with trace: {log: 100} or trace: {every: 100}."
    limits.require_few_bytes("The results", plan.result_bytes, thin)
    for group in plan.groups:
        if group.solver != "auto":  # It does without a Hessian when that is large.
            run = f"solvers: One run of {group.solver} on {group.n_params:,} parameters"
            limits.require_few_bytes(run, layout.working_bytes(group), "lbfgs keeps no matrix.")
