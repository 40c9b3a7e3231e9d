"""The sizes past which a sweep is refused, before any run starts."""

import math

from lincls_jax.errors import InputError

LARGEST_CONFIG = 1_000_000  # In bytes, and in values once YAML's aliases are written out.
MOST_RUNS = 1_000_000
MOST_GROUPS = 10_000
MOST_BYTES = 8 * 2**30  # Of results, and of one run's working memory.
MOST_CELLS = 10**9  # In one sample, after any polynomial features.
HIGHEST_DEGREE = 100


def require_few_runs(runs: int, groups: int) -> None:
    for count, limit, what in (runs, MOST_RUNS, "runs"), (groups, MOST_GROUPS, "looped settings"):
        if count > limit:
            raise InputError(f"The sweep has {count:,} {what}, past the limit of {limit:,}.")


def require_few_cells(rows: int, features: int, degree: int) -> None:
    if degree > HIGHEST_DEGREE or rows * (math.comb(features + degree, degree) - 1) > MOST_CELLS:
        raise InputError(
            f"data: {rows:,} rows of {features:,} columns at degree {degree} exceed the limit of "
            f"{MOST_CELLS:,} cells and degree {HIGHEST_DEGREE}."
        )


def require_few_bytes(what: str, n_bytes: int, way_out: str) -> None:
    if n_bytes > MOST_BYTES:
        raise InputError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB, past the limit of "
            f"{MOST_BYTES // 2**30}. {way_out}"
        )
