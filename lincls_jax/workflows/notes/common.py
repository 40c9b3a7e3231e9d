"""The exam scores, and the configs that are run on them."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from lincls_jax.data import FeatureMap, exam_scores
from lincls_jax.report.boundaries import Rule
from lincls_jax.sweeps.result import Result
from lincls_jax.workflows.sweep import sweep

EXAM = replace(exam_scores(), features=("exam 1", "exam 2"), classes=("rejected", "admitted"))
STANDARDIZE = FeatureMap.fit(EXAM.X, standardize=True)


@cache  # Some serve two sections.
def run(name: str) -> Result:
    """Sweep a file of `configs/notes/`. A wheel holds that folder inside the package."""
    package = Path(__file__).parents[2]
    root = package if (package / "configs").is_dir() else package.parent
    return sweep(root / "configs" / "notes" / f"{name}.yaml")


def linear_rule(params: dict[str, Any], features: FeatureMap) -> Rule:
    return lambda X: features(X) @ params["coef"] + params["intercept"]
