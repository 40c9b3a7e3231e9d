"""Settings for the whole process, which a command may choose but a library must leave alone."""

import atexit
import gc
import io
import os
import sys
from pathlib import Path

import click
from platformdirs import user_cache_path

_SMALL_BYTES = 200_000


def write_utf8() -> None:
    """On Windows a redirected stdout has a code page, which lacks most of what a table may hold."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def keep_compiled_code() -> None:
    """Have JAX cache its compiled code in a folder that only this user can write to."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = user_cache_path("lincls_jax")
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
        except OSError:
            return  # A read-only home costs only time.
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def collect_garbage_rarely() -> None:
    """Imports and tracing make many lasting objects, which the collector would keep visiting."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    click.get_current_context().call_on_close(lambda: gc.set_threshold(*usual))
    atexit.register(gc.freeze)


def compile_quickly() -> None:
    """On few rows, optimising the code takes far longer than running it. Call before importing JAX."""
    from importlib.metadata import version

    if "jax" in sys.modules:
        return
    os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    if version("jaxlib").startswith("0.10."):  # XLA has since dropped this flag, and aborts on it.
        own = os.environ.get("XLA_FLAGS", "")
        os.environ["XLA_FLAGS"] = f"--xla_cpu_use_fusion_emitters=false {own}"


def compile_to_suit(data: Path) -> None:
    if data.is_file() and data.stat().st_size < _SMALL_BYTES:
        compile_quickly()
