"""What a command sets for its whole process."""

import os
import subprocess
import sys
import zlib

import jaxlib.version
import pytest

from lincls_jax.cli import process

# A command that compiles a function where a fit would, and another where its folds would.
COMMAND = """
from lincls_jax.cli import main

@main.command()
def probe():
    import os, jax
    from lincls_jax.workflows.table import fit, scoring

    with fit._catching_warnings() as caught:
        jax.jit(jax.lax.sin)(1.0)
    with scoring.quietly():
        jax.jit(jax.lax.cos)(1.0)
    print(os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"], caught)

main(["probe"])
"""


def test_damaged_compiled_code_is_replaced_in_silence_and_the_gpu_is_not_preallocated(tmp_path):
    def run():
        env = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
        env.pop("XLA_PYTHON_CLIENT_PREALLOCATE", None)
        done = subprocess.run([sys.executable, "-c", COMMAND], env=env, capture_output=True)
        assert done.stdout.strip() == b"false []" and b"cache" not in done.stderr, done.stderr
        return sorted(tmp_path.iterdir())

    entries, damage = run(), [b"", zlib.compress(b"not compiled code")]
    for path, content in zip(entries, damage, strict=True):
        path.write_bytes(content)
    assert run() == entries
    assert all(path.read_bytes() not in damage for path in entries)


def test_the_users_choice_to_preallocate_stands(monkeypatch):
    monkeypatch.setattr(os, "environ", {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"})
    process.share_the_machine()
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "true"


def test_a_command_trims_its_cache_to_the_entries_used_last(tmp_path, monkeypatch):
    for name, used in {"a-cache": 3, "b-cache": 1, "c-cache": 2, "other": 0}.items():
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (used, 0))
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(process, "user_cache_path", lambda _: tmp_path)
    monkeypatch.setattr(process, "_CACHE_BYTES", 250)
    with process.click.Context(process.click.Command("any")):
        process.keep_compiled_code()
    assert {path.name for path in tmp_path.iterdir()} == {"a-cache", "c-cache", "other"}


@pytest.mark.parametrize("version", ["0.10.3", "0.10.2.dev1", "0.12.0"])
def test_an_unknown_release_of_xla_is_given_no_flag(version, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(jaxlib.version, "__version__", version)
    monkeypatch.delitem(sys.modules, "jax")
    process.compile_quickly()
    assert "XLA_FLAGS" not in os.environ
