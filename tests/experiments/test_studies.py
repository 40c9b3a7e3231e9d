import re
import runpy
import sys
from pathlib import Path

import pytest

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
# Each solver compiles anew, and the test of `lincls notes` runs the whole config.
OVERRIDES = {"solvers": ["solvers={newton: {}, gradient_ascent: {learning_rate: 1}}"]}


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("learning_rates", r"True +7\.815\d* +20\.49"),
        ("solvers", r"newton +NaN +converged +8\.0 +-0\.203498"),
        ("hand_gradients", r"differ by at most \d\.\de-1[4-6]"),
        ("squared_error", r"logistic +0 +40\nsigmoid_squares +[123]\d +40"),
        ("generative", r"gaussian_nb +0\.07"),
    ],
)
def test_each_study_prints_its_finding_and_draws_it(name, finding, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXPERIMENTS)
    monkeypatch.setattr(sys, "argv", [name, *OVERRIDES.get(name, [])])
    runpy.run_path(str(EXPERIMENTS / f"{name}.py"))
    assert re.search(finding, capsys.readouterr().out)
    assert (tmp_path / f"results/{name}.png").stat().st_size > 10_000
