import atexit
import gc
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from lincls_jax.cli.process import compile_quickly

# Most of the time goes on compiling. JAX_DISABLE_MOST_OPTIMIZATIONS=0 tests optimised code instead.
if os.environ.get("JAX_DISABLE_MOST_OPTIMIZATIONS") is None:
    compile_quickly()
# Workers and subprocesses inherit one cache, for this run only.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="lincls-tests-")
    atexit.register(shutil.rmtree, os.environ["JAX_COMPILATION_CACHE_DIR"], ignore_errors=True)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")

import jax  # It reads those settings now.

jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(autouse=True, scope="module")
def room_for_compiled_code():
    """Each compiled function keeps memory mappings, and XLA crashes at Linux's limit of 65,530."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 30_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def x64():
    """For tests of the core, which follows the caller's precision. Other layers enter it themselves."""
    with jax.enable_x64():
        yield


@pytest.fixture(scope="session")
def reference():
    """Values for the exam scores, computed by NumPy, SciPy, statsmodels and scikit-learn."""
    return json.loads((Path(__file__).parent / "data/exam_scores.reference.json").read_text())


@pytest.fixture
def compilations():
    """A list that gains a name whenever JAX lowers a program, whether or not a cache then has it."""
    names = []

    def listen(event, seconds, fun_name="", **_):
        names.extend([fun_name] * event.endswith("jaxpr_to_mlir_module_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)
