"""Agents are recorded and replayed under their own program names."""

import subprocess
import sys

import pytest

from acp_conformance.plugin.programs import select_programs
from acp_fake_agent.record.launchers import build_launcher_script
from acp_harness.cassette.format import load

ASK = """
import asyncio, os, subprocess, sys, pytest
from acp_harness import Client

def ask(command):
    async def run_turn():
        async with Client(command) as client:
            return (await (await client.new_session()).prompt("Hi")).text
    return asyncio.run(run_turn())
"""
SEVERAL_AGENTS = """
def test_a(acp_cassette):
    assert ask("claude-agent-acp") == "known"
    assert ask("my-agent --stdio") == ask("agent acp") == "given"
    assert ask("npx -y @google/gemini-cli@1.2 --acp") == "launched"
    if os.environ.get("EXTRA"):
        ask(os.environ["EXTRA"])
"""


def test_several_agents_replay_without_being_installed(project, monkeypatch):
    replies = {"claude-agent-acp": "known", "my-agent": "given", "npx": "launched"}
    for name, reply in replies.items():
        project.install_agent(name, reply)
    project.write_module(ASK + SEVERAL_AGENTS)
    project.run_pytest("--acp-record", "--acp-agent", "my-agent --fast --stdio", passed=1)
    programs = [argv[0] for argv, _ in load(project.cassettes[0])]
    assert programs == ["claude-agent-acp", "my-agent", "agent", "npx"]
    assert project.starts.read_text().count("my-agent --fast --stdio\n") == 2

    for name in replies:
        (project.bin / name).unlink()
    project.run_pytest(passed=1)

    project.install_agent("codex-acp", "unrecorded")
    monkeypatch.setenv("EXTRA", "codex-acp")
    assert "+ codex-acp" in project.run_pytest(failed=1)


def test_other_uses_of_a_launcher_pass_through(project):
    (project.bin / "npx").write_text('#!/bin/sh\necho "real $*"\n')
    (project.bin / "npx").chmod(0o755)
    project.write_module("from acp_fake_agent.cli import main\nmain(['acp'])", "mine")
    project.write_module(
        ASK
        + """
def test_a(acp_cassette):
    assert subprocess.check_output(["npx", "prettier", "a b"]) == b"real prettier a b\\n"
    assert "Hi" in ask(["python", "mine.py"])
"""
    )
    project.run_pytest("--acp-record", "--acp-agent", f"{sys.executable} mine.py", passed=1)
    assert [argv for argv, _ in load(project.cassettes[0])] == [["python", "mine.py"]]
    (project.path / "mine.py").unlink()
    project.run_pytest(passed=1)


def test_tests_can_be_parametrized_over_agents(project):
    for name in ("one", "two"):
        project.install_agent(name, name)
    project.write_module("""
        import pytest

        @pytest.mark.parametrize("acp_agent", ["one", "two"], indirect=True)
        def test_a(acp_agent, request):
            assert acp_agent.prompt("Hi").text == request.node.callspec.id

        @pytest.mark.acp_cassette(agent="two")
        def test_b(acp_agent):
            assert acp_agent.prompt("Hi").text == "two"
    """)
    project.run_pytest("--acp-record", "--acp-agent", "one", passed=3)
    project.run_pytest(passed=3)


def test_default_agent_is_required_only_if_it_is_started(project):
    (project.bin / "agent").unlink()
    project.install_agent("codex-acp", "Hello")
    project.write_module(
        ASK
        + """
def test_known(acp_cassette): ask("codex-acp")
def test_fixture(acp_agent): pass
def test_started(acp_cassette): ask("agent acp")
"""
    )
    output = project.run_pytest("--acp-record", passed=1, failed=2, errors=1)
    assert output.count("there is no program 'agent'") >= 3


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["/opt/my-agent", "acp"], {"my-agent": []}),
        (["uv", "run", "--quiet", "my-agent==1.0"], {"uv": ["my-agent"]}),
        (["node", "/~project~/dist/agent.js"], {"node": ["agent.js"]}),
        (["pnpm", "dlx", "@me/agent@2"], {"pnpm": ["@me/agent"]}),
        (["python"], {}),
        ([".."], {}),
        (["a;b"], {}),
        ([], {}),
    ],
)
def test_select_programs_maps_a_command_to_its_shims(argv, expected):
    assert select_programs([argv], "/nonexistent") == {"agent": [], "cursor-agent": []} | expected


@pytest.mark.parametrize(
    ("command", "is_agent"),
    [
        ("npm exec --yes -- @google/gemini-cli@1 --acp", True),
        ("npm exec --package=opencode-ai -- opencode acp", True),
        ("pnpm --dir app dlx opencode-ai acp", True),
        ("yarn dlx @github/copilot --acp", True),
        ("bun x opencode-ai acp", True),
        ("bunx --bun opencode-ai acp", True),
        ("npx gemini --acp", True),
        ("uv tool run --python 3.13 kimi-cli==1.0 acp", True),
        ("uvx --from fast-agent-mcp fast-agent-acp", True),
        ("pipx run --spec mistral-vibe vibe-acp", True),
        ("uv run --extra gemini --frozen kimi acp", True),
        ("uv run --extra gemini python app.py", False),
        ("uv run --project=apps/copilot pytest", False),
        ("uv run --no-sync pytest tests/kimi", False),
        ("pnpm exec --filter gemini tsc", False),
        ("npm -g install opencode-ai", False),
        ("npm exec eslint gemini", False),
        ("npx -y promptfoo --provider gemini", False),
        ("uv tool install kimi-cli", False),
        ("uv run pytest tests/kimi", False),
        ("pipx install mistral-vibe", False),
    ],
)
def test_package_runner_is_shimmed_only_to_run_a_known_agent(command, is_agent):
    name, *arguments = command.split()
    script = build_launcher_script(name, [], 'echo agent "$@"; exit', "/bin/echo")
    output = subprocess.check_output(["sh", "-c", script, name, *arguments], text=True)
    assert output.split() == ["agent"] * is_agent + arguments


def test_real_agent_cannot_be_started_past_its_shim(project):
    project.install_agent("codex-acp", "real")
    project.write_module(
        ASK
        + f"""
BIN = {str(project.bin)!r}

def test_absolute_path(acp_agent):
    with pytest.raises(Exception):
        ask([BIN + "/codex-acp"])

def test_own_search_path(acp_agent):
    subprocess.run("agent -v", shell=True, env={{"PATH": BIN}})

def test_other_program_of_that_name(acp_agent, tmp_path):
    (tmp_path / "agent").symlink_to("/bin/sh")
    subprocess.run([tmp_path / "agent", "-c", ":"], check=True)
    (tmp_path / "gemini").write_text("#!/bin/sh")
    (tmp_path / "gemini").chmod(0o755)
    subprocess.run([tmp_path / "gemini"], check=True)
"""
    )
    output = project.run_pytest("--acp-record", failed=2, passed=1)
    assert "codex-acp" not in project.starts.read_text()
    for name in ("codex-acp", "agent"):
        assert f"The test started {project.bin}/{name} without its shim" in output
    project.run_pytest(failed=2, passed=1)
