import json
import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from lincls_jax.cli import main


@pytest.fixture
def lincls(tmp_path, monkeypatch):
    """Run a command in an empty folder, and check its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(*words, code=0):
        # The variables keep the command away from the user's cache, and are restored afterwards.
        env = {"JAX_COMPILATION_CACHE_DIR": "", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
        env |= dict.fromkeys(["XLA_PYTHON_CLIENT_PREALLOCATE", "OPENBLAS_THREAD_TIMEOUT"])
        result = CliRunner().invoke(main, list(map(str, words)), env=env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def refusal(lincls):
    """The one line with which a command refuses its input."""

    def message(*words):
        result = lincls(*words, code=2)
        assert not result.stdout
        assert result.stderr.splitlines()[-1].startswith("Error: ")
        return result.stderr.splitlines()[-1]

    return message


@pytest.fixture
def fit_json(lincls):
    return lambda *words, **kw: json.loads(
        lincls("fit", "birds.csv", "--target", "nests", "--json", *words, **kw).stdout
    )


@pytest.fixture
def birds(lincls):
    """The table in birds.csv. It has two features, so that all tests share their compiled code."""
    rng = np.random.default_rng(0)
    mass, site = rng.normal(40, 6, 60).round(), rng.choice(["bay", "cape"], 60)
    nests = np.where((mass - 40) / 4 + (site == "bay") > rng.logistic(size=60), "Yes", "no")
    table = pd.DataFrame({"ring": [f"R{i}" for i in range(60)], "mass": mass, "site": site})
    table.assign(nests=nests).to_csv("birds.csv", index=False)
    return table.assign(nests=nests)


@pytest.fixture(scope="session")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Open a file with no network. It must load nothing else, and raise no error."""
    context, requests, errors = browser.new_context(offline=True), [], []

    def open_page(path, width=1100):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path.resolve().as_uri())
        requests.remove(path.resolve().as_uri())
        return page

    yield open_page
    context.close()
    assert not errors
    assert all(url.startswith("data:") for url in requests)
