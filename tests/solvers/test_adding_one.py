"""CONTRIBUTING.md's two recipes, followed in a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lincls_jax as lc

USE = """
import sys
from click.testing import CliRunner
from lincls_jax.cli import main

assert "twice" in CliRunner().invoke(main, ["fit", "--help"]).output and "jax" not in sys.modules

import numpy as np, lincls_jax as lc

X, y = np.array([[0.0], [0], [0], [1], [1], [1]]), np.array([0, 0, 1, 0, 1, 1])
assert lc.models.twice.model.concave and lc.solvers.Plain().factorizes
fitted = lc.LikelihoodClassifier("twice", solver="plain").fit(X, y)
assert np.isclose(fitted.coef_, np.log(4) / 2)  # Half the log of the odds ratio.
runs = lc.sweep({"data": {"X": X, "y": y}, "model": "twice", "solvers": {"plain": {}}}).runs
assert runs.status[0] == "converged"
np.savetxt("t.csv", np.c_[X, y], "%d", ",", header="x,y", comments="")
ran = CliRunner().invoke(main, "fit t.csv --target y --model twice --solver plain".split())
assert ran.exit_code == 0 and "0.693" in ran.output, ran.output
"""


def test_a_file_and_one_line_make_a_model_or_solver_known_everywhere(tmp_path):
    package = shutil.copytree(Path(lc.__file__).parent, tmp_path / "lincls_jax")

    def edit(source, target, old, new):
        text = (package / source).read_text("utf-8")
        (package / target).write_text(text.replace(old, new), "utf-8")

    edit("models/logistic.py", "models/twice.py", "y == 1, z, -z", "y == 1, 2 * z, -2 * z")
    edit("models/twice.py", "models/twice.py", ", discriminant=discriminant", "")
    edit("models/__init__.py", "models/__init__.py", '"probit",', '"probit", "twice",')
    edit("solvers/newton.py", "solvers/plain.py", "class Newton", "class Plain")
    line = "from lincls_jax.solvers.plain import Plain as Plain\n"
    edit("solvers/__init__.py", "solvers/__init__.py", "__all__", line + "__all__")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", USE], cwd=tmp_path, env=env, check=True)


def test_a_users_solver_that_keeps_a_matrix_is_refused_too_many_parameters():
    class Own(lc.solvers.Solver):
        keeps_matrix = True

    with pytest.raises(lc.InputError, match="a matrix of 20,001 × 20,001"):
        lc.LogisticRegression(solver=Own()).fit(np.eye(2, 20_000), [0, 1])
