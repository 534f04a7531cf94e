from pathlib import Path

import pytest

TESTS = """
import pytest
from hypothesis import given, strategies

@pytest.mark.covers("A-1")
@given(strategies.none())
def test_property(value):
    assert value is None
"""
UNPROVEN = """
@pytest.mark.covers("A-2")
def test_plain(snapshot):
    assert True

@pytest.mark.covers("A-2", "B-9")
@pytest.mark.skip
@given(strategies.none())
def test_skipped(value): ...
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.mkdir("docs")
    plugins = "-ptests.traceability.plugin", "-psyrupy", "-pxdist.plugin", "--assert=plain"
    return lambda *options: pytester.runpytest_subprocess(*plugins, *options)


def test_a_proven_manual_passes_once_its_page_is_written(pytester, run):
    (pytester.path / "docs/loop.md").write_text("| Id | Rule |\n|-|-|\n| A-1 | One |\n")
    pytester.makepyfile(test_a=TESTS)
    assert run("--proof=check").ret == 1
    assert run("--proof=write").ret == 0
    assert (
        "| A-1 | [loop.md](loop.md) | `test_a.py`: property |" in Path("docs/proof.md").read_text()
    )
    assert run("--proof=check", "-n1").ret == 0


def test_an_unproven_or_undocumented_id_fails(pytester, run):
    (pytester.path / "docs/loop.md").write_text("| Id |\n|-|\n| A-1 |\n| A-2 |\n")
    pytester.makepyfile(test_a=TESTS + UNPROVEN)
    result = run("--proof=write")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["A-2 (loop.md) has no passing*", "B-9 is not documented*skipped*"])
