"""Running a suite in a pytest of its own."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from acp_conformance.run.config import RunConfig
from acp_conformance.run.suite import Plan, find_start_error, run_suite
from tests.run.sample import build_config, write_suite

PID_CASE = """
@pytest.mark.rules("session.new")
@pytest.mark.prompts(2)
def test_where(result_collector):
    got = f"{os.getpid()} {os.environ.get('FAR_TOKEN')}"
    report_violation(result_collector, "session.new", got)
"""


@pytest.fixture
def run_sample(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def run_sample(settings=None, **options):
        results = run_suite(settings or build_config(), package="sample_suite", **options)
        return {result.name: result for result in results}

    return run_sample


def test_each_case_outcome_is_recorded(run_sample, tmp_path):
    write_suite(
        tmp_path,
        conftest="""
        @pytest.fixture
        def late(result_collector):
            yield
            report_violation(result_collector, "terminal.release")

        @pytest.fixture
        def absent():
            raise CaseSkippedError("no loadSession")
        """,
        ends="""
        @pytest.mark.rules("session.new", "prompt.text")
        def test_well(result_collector, late):
            result_collector.mark_exercised("session.new")

        @pytest.mark.rules("load.replays-all")
        def test_in_a_fixture(absent): ...

        @pytest.mark.rules("list.succeeds")
        def test_skipped(result_collector):
            report_violation(result_collector, "session.new")
            pytest.skip("no list")

        def test_asserts(result_collector):
            assert 1 == 2, "our own bug"
        """,
    )
    results = run_sample()
    assert results["ends.well"].exercised == {"session.new"}
    assert [b.finding.rule for b in results["ends.well"].violations] == ["terminal.release"]
    assert results["ends.in_a_fixture"].unexercised == {
        "load.replays-all": (True, "no loadSession", "")
    }
    assert results["ends.skipped"].unexercised == {"list.succeeds": (True, "no list", "")}
    assert len(results["ends.skipped"].violations) == 1
    assert [name for name, result in results.items() if result.crash] == ["ends.asserts"]
    assert "our own bug" in results["ends.asserts"].crash
    assert not results["ends.asserts"].violations


def test_a_subject_that_is_unavailable_stops_the_run(run_sample, tmp_path):
    body = """
    def test_first(result_collector):
        raise SubjectUnavailableError("not logged in")

    def test_second(result_collector):
        time.sleep(600)
    """
    write_suite(tmp_path, login=body)
    assert [(r.fatal_error, r.crash) for r in run_sample().values()] == [("not logged in", None)]


@pytest.mark.parametrize(
    ("body", "jobs", "cause"),
    [
        ("import no_such_module", 1, "no_such_module"),
        ("def test_dies(result_collector): os._exit(3)", 1, "ended early"),
        ("def test_dies(result_collector): os._exit(3)", 2, "lost the worker"),
        (
            "def test_typo(result_collector): result_collector.mark_exercised('no.such-rule')",
            1,
            "no.such-rule",
        ),
    ],
)
def test_a_broken_suite_gives_no_verdict(run_sample, tmp_path, body, jobs, cause):
    write_suite(tmp_path, broken=body)
    assert any(cause in (r.crash or r.fatal_error or "") for r in run_sample(jobs=jobs).values())


def test_nothing_of_the_users_pytest_reaches_a_run(run_sample, tmp_path, monkeypatch):
    failing_source = "raise SystemExit('loaded from the user')"
    package = write_suite(tmp_path, one=PID_CASE)
    (tmp_path / "conftest.py").write_text(failing_source)
    (tmp_path / "theirs.py").write_text(failing_source)
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -p theirs\npython_functions = no_*")
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1\n")
    (tmp_path / "theirs-1.dist-info/entry_points.txt").write_text("[pytest11]\ntheirs = theirs\n")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-k nothing")
    monkeypatch.setenv("PYTEST_PLUGINS", "theirs")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)
    before = set(tmp_path.rglob("*"))
    package.chmod(0o555)

    for jobs in (1, 2):
        assert [(r.name, r.crash) for r in run_sample(jobs=jobs).values()] == [("one.where", None)]
    assert set(tmp_path.rglob("*")) == before


def test_the_plan_comes_first_and_counts_only_selected_cases(run_sample, tmp_path):
    other = "@pytest.mark.rules('prompt.text')\n@pytest.mark.prompts(5)\ndef test_other(): ..."
    write_suite(tmp_path, one=PID_CASE, two=other)
    events = []
    assert list(run_sample(build_config(rules=("session.new",)), on_event=events.append)) == [
        "one.where"
    ]
    assert events[0] == Plan(cases=1, prompts=2)


def test_files_are_spread_over_workers(run_sample, tmp_path):
    write_suite(tmp_path, one=PID_CASE, two=PID_CASE)
    events = []
    results = run_sample(jobs=2, on_event=events.append)
    assert events[0] == Plan(cases=2, prompts=4)
    assert len({result.violations[0].finding.got for result in results.values()}) == 2


@contextmanager
def serve_gateway(directory):
    """A second machine, as far as xdist can tell: its own directory and environment, over TCP."""
    directory.mkdir()
    code = (
        "import socket, sys; from execnet.script import socketserver as s;"
        "from execnet.gateway_base import get_execmodel;"
        "s.execmodel = get_execmodel('main_thread_only');"
        "s.startserver(socket.socket(fileno=int(sys.argv[1])), loop=False)"
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        server = subprocess.Popen(
            [sys.executable, "-c", code, str(listener.fileno())],
            pass_fds=[listener.fileno()],
            cwd=directory,
            env=environment | {"FAR_TOKEN": "k3J9x0Qm71ZpLw84"},
            stdout=subprocess.DEVNULL,
        )
        try:
            yield server.pid, f"socket=127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.kill()
            server.wait()


def test_two_gateways_share_the_cases_and_keep_their_secrets(run_sample, tmp_path):
    write_suite(tmp_path, one=PID_CASE, two=PID_CASE)
    with ExitStack() as stack:
        servers = dict(stack.enter_context(serve_gateway(tmp_path / name)) for name in "ab")
        results = run_sample(gateways=list(servers.values()))
    assert [result.crash for result in results.values()] == [None, None]
    assert {result.violations[0].finding.got for result in results.values()} == {
        f"{pid} [redacted:FAR_TOKEN]" for pid in servers
    }


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("no-such-agent", "no such program on PATH"),
        ("./missing", "no such program"),
        ("./plain.txt", "it is not an executable file"),
        ("my-agent acp", "no such program on PATH; give the command without quotes around it"),
    ],
)
def test_a_program_that_cannot_start_is_named(tmp_path, program, cause):
    (tmp_path / "plain.txt").touch()
    settings = RunConfig((program,), cwd=str(tmp_path))
    assert find_start_error(settings) == f"cannot start {program}: {cause}"
    assert run_suite(settings)[0].fatal_error.endswith(cause)
