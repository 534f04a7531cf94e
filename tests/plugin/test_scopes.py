"""An agent that module- or session-scoped fixtures share between tests."""

import pytest

CONFTEST = """
import pytest
from acp_conformance.plugin.blocking import BlockingClient

@pytest.fixture(scope="{scope}")
def client(acp_{scope}_cassette, tmp_path_factory):
    options = dict(cwd=tmp_path_factory.mktemp("shared"), permissions="allow")
    with BlockingClient(["agent", "acp"], **options) as client:
        client.start()
        client.session
        yield client
        client.list_sessions(cwd="/none")
"""
TESTS = """
import os, subprocess, pytest
from acp_fake_agent.cues import prompt

@pytest.mark.parametrize("word", "abc")
def test_own_session(client, tmp_path, word):
    word = os.environ.get(word, word)
    (tmp_path / "file").write_text("old")
    session = client.new_session(cwd=tmp_path)
    session.prompt(prompt({"write": {"path": str(tmp_path / "file"), "content": word}}))
    assert (tmp_path / "file").read_text() == word

def test_shared_session(client, tmp_path):
    assert str(tmp_path) in client.prompt(f"Repeat {tmp_path}").text

def test_own_process(client):
    assert subprocess.check_output(["agent", "-v"]).startswith(b"2026")

def test_own_cassette(client, acp_agent):
    assert "one" in acp_agent.prompt("one").text and "two" in client.prompt("two").text
"""


@pytest.fixture
def shared_project(project, request):
    project.write_module(CONFTEST.format(scope=getattr(request, "param", "module")), "conftest")
    project.write_module(TESTS)
    return project


@pytest.mark.parametrize("shared_project", ["module", "session"], indirect=True)
def test_any_subset_records_and_replays(shared_project):
    project = shared_project
    project.run_pytest("--acp-record", "-k", "not own_session or c]", passed=4, deselected=2)
    assert "  warning  " not in project.run_pytest(
        "--acp-record", "-n2", plugins=["xdist"], passed=6
    )
    assert "8 replayed" in project.run_pytest(passed=6)
    project.run_pytest(
        "test_it.py::test_shared_session", "test_it.py::test_own_session[b]", passed=2
    )


def test_drift_fails_only_its_own_test(shared_project, monkeypatch):
    project = shared_project
    project.run_pytest("--acp-record", passed=6)
    next(path for path in project.cassettes if "session-b" in path.name).unlink()
    monkeypatch.setenv("a", "changed")

    output = project.run_pytest(passed=4, failed=2)

    assert "Drift from cassettes/test_it/_module/test_own_session-a.jsonl" in output
    assert "There is no cassette cassettes/test_it/_module/test_own_session-b.jsonl" in output


def test_dependence_between_tests_is_reported_when_recording(shared_project):
    shared_project.write_module("""
        SESSIONS = []
        def test_a(client): SESSIONS.append(client.new_session())
        def test_b(client): SESSIONS[0].prompt("Hi")
    """)
    output = shared_project.run_pytest("--acp-record", passed=2, errors=1)
    assert "test_it.py::test_b uses a session that test_it.py::test_a created" in output
    assert not shared_project.cassettes


def test_recording_warns_of_fixture_traffic_that_will_not_replay(shared_project):
    source = """
        import pytest
        @pytest.fixture(scope="module")
        def first(client): client.prompt({!r})
        @pytest.fixture(scope="module")
        def second(client): client.prompt("Two")
        def test_a(first): pass
        def test_{}(second): pass
    """
    shared_project.write_module(source.format("One", "b"))
    output = shared_project.run_pytest("--acp-record", passed=2)
    assert "a test that requests only second cannot replay alone" in output
    assert "only first" not in output
    shared_project.write_module(source.format("Changed", "new"))
    assert 'lacks session/prompt #3  "Changed"' in shared_project.run_pytest(
        "--acp-record", passed=2
    )


def test_fixture_that_stops_early_is_drift_if_all_recorded_tests_ran(shared_project):
    project = shared_project
    project.write_module("def test_a(client): client.prompt('A')\ndef test_b(client): pass")
    project.run_pytest("--acp-record", passed=2)
    source = CONFTEST.format(scope="module").replace('client.list_sessions(cwd="/none")', "")
    project.write_module(source, "conftest")

    output = project.run_pytest(passed=2, errors=1)

    assert "_fixtures.jsonl\nThe client never sent this recorded message:\n  session/list" in output
    project.run_pytest("test_it.py::test_a", passed=1)
