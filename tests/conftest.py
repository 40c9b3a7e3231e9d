import atexit
import json
import os
import shutil
import tempfile
from pathlib import Path

import jax
import pytest

# Most of the time goes on compiling. Workers and subprocesses inherit one cache, for this run only.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="lincls-tests-")
    atexit.register(shutil.rmtree, os.environ["JAX_COMPILATION_CACHE_DIR"], ignore_errors=True)
jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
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
