"""What the benchmarks share: a fair environment, a stopwatch and a description of the machine."""

import ctypes
import os
import platform
import re
import time
from importlib.metadata import version
from pathlib import Path

# These force a slow BLAS kernel on the peers. They must go before NumPy is imported.
for _name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
    del os.environ[_name]


def timed(f):
    start = time.perf_counter()
    result = f()
    return time.perf_counter() - start, result


def measure(f, seconds=1.0, least=3):
    """The first call's time, the best of the later calls, and the result."""
    cold, result = timed(f)
    time.sleep(0.05)  # A peer's BLAS threads spin for a while, and would take a core.
    times = []
    while len(times) < least or (sum(times) < seconds and len(times) < 200):
        times.append(timed(f)[0])
    return cold, min(times), result


def machine():
    import jax
    from threadpoolctl import threadpool_info

    kernels = {pool.get("architecture") for pool in threadpool_info()} - {None}
    return (
        f"{os.cpu_count()} cores ({platform.machine()}), {jax.devices()[0].device_kind}, "
        f"BLAS kernel {'/'.join(sorted(kernels))}, Python {platform.python_version()}, "
        f"JAX {version('jax')}, scikit-learn {version('scikit-learn')}"
    )


def extra_memory(f):
    """The bytes by which a call raises the process's peak resident memory. NaN except on Linux."""

    def peak():
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # Otherwise memory freed earlier is reused unseen.
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return float("nan")
    before = peak()
    f()
    return peak() - before
