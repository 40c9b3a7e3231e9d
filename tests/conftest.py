import json
from pathlib import Path

import jax
import pytest

jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture
def x64():
    """For tests of the core, which follows the caller's precision. Other layers enter it themselves."""
    with jax.enable_x64():
        yield


@pytest.fixture(scope="session")
def reference():
    """Values for the exam scores, computed by NumPy, SciPy, statsmodels and scikit-learn."""
    return json.loads((Path(__file__).parent / "data/exam_scores.reference.json").read_text())
