"""Every example in the README, the docs and the docstrings runs."""

import doctest
import importlib
import re
from pathlib import Path

import pytest

import lincls_jax

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def run(page):
    names = {"__name__": "example"}
    for block in examples(page):
        exec(compile(block, str(page), "exec"), names)
    return names


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.stem != "your-own-model" and examples(p)], ids=lambda p: p.stem
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "lincls_jax" in "".join(examples(page))
    run(page)


def test_the_tutorial_finds_the_slip_and_the_flip_rate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs/your-own-model.md"
    names = run(page)
    report = lincls_jax.check(names["f"], names["at"], names["grad"])
    assert not report.ok and "w[0]: formula" in str(report) and "rate" not in str(report)
    low, high = names["fitted"].summary().table.loc["extra", ["2.5%", "97.5%"]]
    assert 0.05 < low < 0.1 < high < 0.15
    assert set(names["result"].best().status) <= {"converged", "max_steps"}
    assert sum(bool(line.strip()) for block in examples(page) for line in block.splitlines()) < 40


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_docstrings_examples_run():
    package = Path(lincls_jax.__file__).parent
    files = [file for file in package.rglob("*.py") if ">>>" in file.read_text(encoding="utf-8")]
    names = [".".join(file.relative_to(package.parent).with_suffix("").parts) for file in files]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0
