"""Reading a training table while JAX and scikit-learn are still being imported."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from lincls_jax.data.tables import ReadOptions, TrainingTable, read_training
from lincls_jax.workflows.table import Notify
from lincls_jax.workflows.table.family import takes_missing_cells


def read_for(
    models: Sequence[str],
    path: Path,
    target: str,
    options: ReadOptions,
    notify: Notify,
    in_blocks: bool = False,
) -> TrainingTable:
    """The rows that all of these models can use. Parsing releases the GIL, which importing holds."""
    keep_missing = all(map(takes_missing_cells, models))
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(
            read_training, path, target, options, keep_missing=keep_missing, in_blocks=in_blocks
        )
        import_module("lincls_jax.estimators")
    table = reading.result()
    for notice in table.notices:
        notify(notice)
    return table
