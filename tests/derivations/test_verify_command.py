import json

import pytest
from click.testing import CliRunner

from lincls_jax.cli.verify import verify
from lincls_jax.derivations import notes
from lincls_jax.derivations.notes import identities, logistic
from lincls_jax.errors import InputError

SCRIPT = """
import jax.numpy as jnp
from jax import hessian
print("chatter")
a = jnp.array([0.1, 0.2])
at = {"[bold]w": [1, 2]}
def f(p): return (a * p["[bold]w"] ** 2).sum()
"""


def run(*arguments):
    return CliRunner().invoke(verify, list(map(str, arguments)), catch_exceptions=False)


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.fixture
def script(tmp_path):
    def write(text):
        (tmp_path / "mine.py").write_text(text)
        return tmp_path / "mine.py"

    return write


@pytest.fixture
def few_claims(monkeypatch):
    monkeypatch.setattr(
        notes, "TOPICS", {"Sigmoid": logistic.SIGMOID, "Matrices": identities.IDENTITIES}
    )


def with_factor(factor):
    return SCRIPT + f'def grad(p): return {{"[bold]w": {factor} * a * p["[bold]w"]}}'


def test_a_right_file_exits_0_and_is_loaded_in_float64(script):
    result = run(script(with_factor(2)), "--json")
    data = strict(result.stdout)
    assert (result.exit_code, data["ok"], data["precision"]) == (0, True, "float64")
    assert result.stderr == "chatter\n"


def test_a_wrong_file_exits_1_and_its_names_stay_text(script):
    result = run(script(with_factor(-2)))
    assert result.exit_code == 1
    assert "[bold]w[" in result.stdout
    assert "The sign is flipped" in result.stdout


def test_a_file_may_claim_an_estimate(script):
    assert run(script(SCRIPT + 'estimate = {"[bold]w": [0, 0]}; goal = "minimum"')).exit_code == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [("x = 1", "does not define 'f' and 'at'"), (SCRIPT, "nothing to check"), ("1 / 0", "line 1")],
)
def test_an_unusable_file_is_bad_input(script, text, words):
    with pytest.raises(InputError, match=words):
        run(script(text))


def test_the_notes_are_listed_with_their_corrections(few_claims):
    result = run()
    assert result.exit_code == 0
    assert "→ −Σ⁻¹SΣ⁻¹" in result.stdout


def test_an_infinite_error_is_null_in_json(few_claims):
    findings = {finding["id"]: finding for finding in strict(run("--json").stdout)["findings"]}
    assert (findings["A-link"]["error"], findings["A-link"]["verdict"]) == (None, "conditional")


def test_a_broken_formula_of_the_notes_exits_1_and_is_named(few_claims, monkeypatch):
    monkeypatch.setattr(identities, "inv", lambda A: A)
    result = run()
    assert result.exit_code == 1
    assert "'A-dlogdet'" in result.stdout.splitlines()[-1]
