import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import lincls_jax as lc
from lincls_jax.cli import main
from lincls_jax.report import sweep_page


@pytest.fixture
def ascent():
    """A config whose shapes most tests share, and with them its compiled code."""

    def config(rates=(0.1, 1, 5), **changes):
        data = {"source": "exam_scores", "standardize": True}
        solvers = {"gradient_ascent": {"learning_rate": list(rates)}}
        return {"data": data, "steps": 50, "tol": 0, "solvers": solvers} | changes

    return config


@pytest.fixture(scope="session")
def exam():
    return lc.data.exam_scores()


@pytest.fixture
def write(tmp_path):
    def write(name, contents):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(contents if isinstance(contents, str) else json.dumps(contents), "utf-8")
        return path

    return write


@pytest.fixture
def exam_csv(exam):
    """The exam scores as the text of a user's file."""
    outcome = np.where(exam.y == 1, "yes", "no")
    return pd.DataFrame({"u": exam.X[:, 0], "v": exam.X[:, 1], "in": outcome}).to_csv(index=False)


@pytest.fixture
def lincls(tmp_path, monkeypatch):
    """`lincls sweep ARGS`, in a temporary folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    return lambda *args: CliRunner().invoke(
        main, ["sweep", *map(str, args)], catch_exceptions=False
    )


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes longer than the runs do."""
    for name in "_solver_figures", "_score_figures":
        monkeypatch.setattr(sweep_page, name, lambda result: [])


@pytest.fixture
def contents():
    def contents(folder):
        files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

    return contents


@pytest.fixture
def assert_same():
    def assert_same(a, b):
        pd.testing.assert_frame_equal(a.runs, b.runs, check_exact=True)
        np.testing.assert_array_equal(a.steps, b.steps)
        np.testing.assert_array_equal(a.traces, b.traces)
        np.testing.assert_equal([list(a.params), list(a.paths)], [list(b.params), list(b.paths)])
        assert (a.config, a.criteria) == (b.config, b.criteria)

    return assert_same
