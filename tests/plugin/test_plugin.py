"""Each test writes a user's test module, runs pytest on it, and checks outcomes and files."""

import os
import re
import subprocess
import sys
from pathlib import Path

from acp_conformance.plugin.cassette_paths import build_file_name
from acp_harness.cassette.format import load
from tests.cassette.builders import join_chunk_text

ROOT = Path(__file__).parents[2]
MY_APP = """
import asyncio
from acp_harness import CursorAcpClient

def review(directory, question="Review this."):
    async def ask():
        async with CursorAcpClient(api_key="dummy-4f9a1c77e2", cwd=directory) as client:
            return (await client.prompt(question)).text
    return asyncio.run(ask())
"""


def extract_examples(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return [block for block in blocks if re.search(r"def \w+\(acp_(agent|\w*cassette)", block)]


def test_documented_examples_record_and_replay(project):
    pages = ("docs/replay.md", "docs/replay-recipes.md")
    blocks = [block for page in pages for block in extract_examples(page)]
    assert len(blocks[0].splitlines()) <= 10
    for number, block in enumerate(blocks):
        project.write_module(block, f"test_{number}")
    project.write_module(MY_APP, "myapp")
    project.set_agent_steps({"say": "It divides by zero."})
    for name in ("opencode", "gemini"):
        project.install_agent(name, "Hello.")
    test_count = len(blocks) + 2  # Two examples have two parameters each.
    options = {"plugins": ["pytest_asyncio.plugin"], "passed": test_count}

    assert f"{test_count + 1} recorded" in project.run_pytest("--acp-record", ".", **options)
    starts = set(project.starts.read_text().splitlines())
    assert starts == {os.environ["HOME"], "opencode acp", "gemini --acp"}
    assert f"{test_count + 1} replayed" in project.run_pytest(**options)


def test_missing_cassette_error_names_the_path_and_command(project):
    project.write_module("def test_a(acp_agent): acp_agent.prompt('Hi')")
    output = project.run_pytest(failed=1)
    assert "There is no cassette cassettes/test_it/test_a.jsonl" in output
    assert "pytest --acp-record test_it.py::test_a" in output
    assert not project.cassettes


def test_record_modes_decide_what_is_saved(project):
    def load_reply():
        return join_chunk_text(load(project.cassettes[-1])[0].transcript)

    project.write_module("def test_a(acp_agent): acp_agent.prompt('Hi')")
    project.set_agent_steps({"say": "old"})
    project.run_pytest("--acp-record", "test_it.py", passed=1)
    project.set_agent_steps({"say": "new"})
    assert "1 replayed" in project.run_pytest("--acp-record=missing", passed=1)
    assert load_reply() == "old"
    project.run_pytest("--acp-record=all", passed=1)
    assert "1 unchanged" in project.run_pytest("--acp-record=all", passed=1)

    project.set_agent_steps({"say": "bro"}, {"crash": 3})
    assert "1 not saved" in project.run_pytest("--acp-record=all", failed=1)
    project.write_module("""
        import pytest
        def test_a(acp_agent):
            with pytest.raises(Exception):
                acp_agent.prompt("Hi")
    """)
    assert "Did not overwrite" in project.run_pytest("--acp-record=all", passed=1, errors=1)
    assert load_reply() == "new"


def test_parameters_give_distinct_portable_names_under_xdist(project):
    project.write_module("""
        import pytest
        @pytest.mark.parametrize("word", ["a/b", "a:b", "../up", "x" * 300, "A", "a"])
        def test_a(acp_agent, word):
            assert word in acp_agent.prompt(word).text
    """)
    assert "6 recorded" in project.run_pytest("--acp-record", "-n2", plugins=["xdist"], passed=6)
    assert {path.parent.name for path in project.cassettes} == {"test_it"}
    assert len({path.name.lower() for path in project.cassettes}) == 6
    assert all(re.fullmatch(r"[\w.-]{1,90}", path.name) for path in project.cassettes)
    (project.cassettes[0].parent / "test_gone.jsonl").touch()
    output = project.run_pytest("-n2", "-k", "not up", plugins=["xdist"], passed=5)
    assert "5 replayed, 1 unused\n  unused    cassettes/test_it/test_gone.jsonl" in output
    assert "unused" not in project.run_pytest("test_it.py::test_a[a]", passed=1)


def test_names_do_not_change_between_releases():
    assert build_file_name("TestA.test_b[x-1]") == "TestA.test_b-x-1"
    assert build_file_name("test_b[a/b]") == "test_b-a-b-f3ab8fa7"


DRIFTS = """
    import contextlib, os, subprocess, pytest
    from myapp import review
    NEW = os.environ.get("NEW")

    def test_stops_early(acp_agent):
        acp_agent.prompt("One")
        NEW or acp_agent.prompt("Two")

    def test_killed_early(acp_agent):
        acp_agent.prompt("One")
        os.kill(acp_agent.process.pid, 9) if NEW else acp_agent.prompt("Three")

    def test_swallows(acp_cassette, tmp_path):
        with contextlib.suppress(Exception):
            review(tmp_path, "New words" if NEW else "Old words")

    def test_raises(acp_cassette, tmp_path):
        review(tmp_path, "Newer" if NEW else "Older")

    @pytest.mark.acp_cassette
    def test_skips_a_process():
        NEW or subprocess.run(["cursor-agent", "models"])

    @pytest.mark.acp_cassette(partial=True, mask="Mon|Tue", ignore=["session/new:mcpServers"])
    def test_loosened(acp_agent):
        servers = [{"name": "m", "command": "/bin/true", "args": [], "env": []}] if NEW else []
        acp_agent.new_session(mcp_servers=servers).prompt("Tue" if NEW else "Mon")
        NEW or acp_agent.prompt("Two")
"""


def test_every_kind_of_drift_fails_the_test(project, monkeypatch):
    project.write_module(DRIFTS)
    project.write_module(MY_APP, "myapp")
    project.run_pytest("--acp-record", passed=6)
    monkeypatch.setenv("NEW", "1")

    output = project.run_pytest(passed=1, failed=5)

    for part in (
        'never sent this recorded message:\n  session/prompt #4  "Two"',
        'never sent this recorded message:\n  session/prompt #4  "Three"',
        "  - Old words\n  + New words\n",
        "  - Older\n  + Newer\n",
        "never started this recorded process:\n  agent models",
        "pytest --acp-record=all test_it.py::test_swallows",
        "1 replayed, 5 drifted",
    ):
        assert part in output


def test_processes_files_secrets_async_and_snapshots_replay(project, monkeypatch):
    project.pytester.makeini("""
        [pytest]
        asyncio_mode = auto
        acp_cassette_dir = cassettes/acp
        acp_redact_env = CUSTOMER
        acp_redact_patterns = ACME-\\d+
    """)
    project.write_module("""
        import asyncio, os, subprocess, sys, pytest
        from acp_harness import Client

        @pytest.fixture
        async def client(acp_cassette, tmp_path):
            async with Client(["agent", "acp"], cwd=tmp_path) as client:
                yield client
                await client.list_sessions()

        async def test_load(client, acp_cassette, tmp_path):
            acp_cassette.redact("sesame")
            session = await client.new_session()
            await session.prompt(f"{os.environ['CUSTOMER']} ACME-1 sesame {sys.executable}")
            assert (tmp_path / "made.txt").read_text() == "x"
            async with Client(["agent", "acp"], cwd=tmp_path) as second:
                assert (await second.load_session(session.id)).history

        async def test_side_by_side(acp_cassette, tmp_path):
            async def ask(word):
                async with Client(["agent", "acp"], cwd=tmp_path) as client:
                    await (await client.new_session()).prompt(word)
            await asyncio.gather(*map(ask, os.environ["WORDS"]))

        def test_snapshot(acp_agent, acp_snapshot, tmp_path):
            assert list(acp_agent.stream(f"Look in {tmp_path}"))
            assert acp_agent == acp_snapshot
            with pytest.raises(TypeError):
                acp_snapshot.extension.serialize("text")

        LEFT = []
        def test_left_running(acp_cassette):
            LEFT.append(subprocess.Popen(["agent", "acp"], stdin=-1, stdout=-1, bufsize=0))
            LEFT[0].stdin.write(b'{"id":1,"method":"initialize","params":{"protocolVersion":1}}\\n')
            assert b"result" in LEFT[0].stdout.readline()
    """)
    project.set_agent_steps({"edit": {"path": "made.txt", "content": "x"}}, {"say": "Done"})
    plugins = ["pytest_asyncio.plugin", "syrupy"]
    monkeypatch.setenv("CUSTOMER", "Initech")
    monkeypatch.setenv("WORDS", "abc")
    project.run_pytest("--acp-record", "--snapshot-update", plugins=plugins, passed=4)
    stored = "".join(path.read_text() for path in project.cassettes)
    assert not re.search(f"Initech|ACME|sesame|{sys.executable}|pytest-", stored)

    monkeypatch.setenv("CUSTOMER", "Hooli")
    monkeypatch.setenv("WORDS", "cab")
    assert "1 snapshot passed" in project.run_pytest(plugins=plugins, passed=4)


def test_fault_applies_to_another_tests_cassette(project):
    project.write_module("""
        import pytest
        pytestmark = pytest.mark.acp_cassette("hello")
        def test_clean(acp_agent):
            acp_agent.prompt("Hi")
            assert "stdio.stdout-clean" not in [f.rule for f in acp_agent.findings]
        @pytest.mark.acp_cassette(faults=["stdio.stdout-clean"])
        def test_noisy(acp_agent):
            acp_agent.prompt("Hi")
            assert "stdio.stdout-clean" in [f.rule for f in acp_agent.findings]
    """)
    assert "only replays" in project.run_pytest(
        "--acp-record", "-k", "noisy", failed=1, deselected=1
    )
    assert "1 replayed, 1 recorded" in project.run_pytest("--acp-record", passed=2)


def test_usage_errors_name_their_cause(project):
    project.write_module("""
        import pytest
        @pytest.mark.acp_cassette(ignor=["a"])
        def test_typo(): pass
        @pytest.mark.acp_cassette(mask="(")
        def test_pattern(): pass
        @pytest.mark.acp_cassette("damaged.jsonl")
        def test_damaged(): pass
        def test_both(acp_cassette, fake_agent): pass
        def test_idle(acp_cassette): pass
    """)
    (project.path / "damaged.jsonl").write_text('{"acp-cassette":1}\n<<<<<<< HEAD\n')
    output = project.run_pytest("--acp-record", failed=3, errors=2, passed=1)
    for cause in ("did you mean 'ignore'", "no regular expression", "damaged.jsonl:2: an unres"):
        assert cause in output
    assert "not both" in output
    assert "did not start `agent`" in output
    for agent, cause in (("no-such acp", "no program 'no-such'"), ("'", "takes a command line")):
        options = ["--acp-record", "test_it.py::test_idle", "--acp-agent", agent]
        assert cause in project.run_pytest(*options, failed=1)


def test_agent_script_in_the_project_is_recorded_without_acp_argument(project):
    project.write_module("from acp_fake_agent.cli import main\nmain(['acp'])", "mine")
    project.write_module("def test_a(acp_agent): assert 'Hi' in acp_agent.prompt('Hi').text")
    project.run_pytest("--acp-record", "--acp-agent", f"{sys.executable} mine.py", passed=1)
    assert load(project.cassettes[0])[0].argv == ["agent", "acp"]
    assert not project.starts.exists()


def test_fake_agent_shadows_the_real_agent(project):
    project.write_module(MY_APP, "myapp")
    project.write_module("""
        from myapp import review
        def test_a(fake_agent, tmp_path):
            fake_agent.script(profile="2026.10").turn({"say": "Fine"})
            assert review(tmp_path) == "Fine"
            assert fake_agent.argv == ["acp"]
            assert fake_agent.environment["CURSOR_API_KEY"].startswith("dummy")
            assert fake_agent.transcript[0].message["method"] == "initialize"
    """)
    assert "ACP cassettes" not in project.run_pytest(passed=1)


def test_the_plugin_imports_nothing_more_than_pytest_does():
    module = "acp_conformance.plugin"
    # The coverage hook imports mmap.
    code = (
        f"import mmap,pytest,sys;old=set(sys.modules);import {module};print(*set(sys.modules)-old)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert set(loaded) <= {"acp_conformance", module}


def test_no_fixture_or_variable_leads_to_the_real_agent(project, monkeypatch):
    monkeypatch.setenv("CURSOR_AGENT_EXECUTABLE", os.path.expanduser("~/.local/bin/agent"))
    project.write_module("""
        import os, subprocess, pytest
        PATH = os.environ["PATH"]

        def version():
            return subprocess.run(["agent", "-v"], capture_output=True, text=True)

        early, wide = pytest.fixture(version), pytest.fixture(scope="session")(version)

        @pytest.fixture(autouse=True)
        def more_tools(monkeypatch):
            monkeypatch.setenv("PATH", "/tools", prepend=":")

        def test_early(wide, early, fake_agent):
            assert "request acp_cassette or fake_agent" in early.stderr == wide.stderr
            assert version().stdout.startswith("2026")
            assert "CURSOR_AGENT_EXECUTABLE" not in os.environ

        def test_nothing_is_left():
            assert os.environ["PATH"] == "/tools:" + PATH

        def test_asked_for_late(request):
            request.getfixturevalue("acp_cassette")
            version()
    """)
    output = project.run_pytest(passed=2, failed=1)
    assert "There is no cassette cassettes/test_it/test_asked_for_late.jsonl" in output


def test_marker_covers_fixtures_and_other_cassettes_are_not_recorded(project):
    project.write_module("""
        import subprocess, pytest

        @pytest.fixture
        def version():
            return subprocess.check_output(["agent", "-v"])

        @pytest.mark.acp_cassette
        def test_a(tmp_path_factory, version):
            with subprocess.Popen(["agent", "-p", "--trust"], stdin=-1) as agent:
                agent.communicate(b"Go")
            assert version.startswith(b"2026")
    """)
    written = {"other.jsonl": '{"acp-cassette":1}\n', ".coverage.1": "x", "work.txt": "x"}
    project.set_agent_steps(*({"edit": {"path": k, "content": v}} for k, v in written.items()))
    project.run_pytest("--acp-record", passed=1)
    assert re.findall(r'"file":"(.*?)"', project.cassettes[0].read_text()) == ["work.txt"]
    project.run_pytest(passed=1)


def test_recording_again_with_another_masked_value_changes_nothing(project, monkeypatch):
    project.write_module("""
        import os, uuid, pytest
        from acp_fake_agent import cues

        @pytest.mark.acp_cassette(mask=r"run-[0-9a-f]{32}")
        @pytest.mark.acp_agent(permissions="allow")
        def test_a(acp_agent, tmp_path):
            run_id = f"run-{uuid.uuid4().hex}"
            (tmp_path / "id.txt").write_text(f"{run_id} {os.environ.get('EXTRA')}\\n")
            acp_agent.prompt(cues.prompt({"run": f"echo {run_id} >> id.txt"}, {"say": run_id}))
    """)
    project.run_pytest("--acp-record", passed=1)
    first = project.cassettes[0].read_text()
    assert '"before":"sha256:' in first
    assert "1 unchanged" in project.run_pytest("--acp-record=all", passed=1)
    assert project.cassettes[0].read_text() == first
    monkeypatch.setenv("EXTRA", "another input file")
    assert "1 recorded" in project.run_pytest("--acp-record=all", passed=1)


def test_plugin_adds_no_fixture_to_a_test_that_does_not_use_it(project):
    project.write_module("def test_a(request): assert request.fixturenames == ['request']")
    assert "_acp" not in project.run_pytest("--setup-show", passed=1)
