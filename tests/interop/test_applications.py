"""Applications that give real agents tools record, and replay elsewhere without those agents."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest

from acp_fake_agent import cues
from tests.interop import programs
from tests.interop.test_replay import PYTEST, run_checked
from tests.interop.test_results import check_and_renew_cassette

APPLICATIONS = Path(__file__).with_name("applications")
EXEC = ["acp-harness", "exec", "--cassette"]


def install_program(home, name, command):
    """Write the program `name`, which runs `command`. Return the variables that put it on PATH."""
    path = home / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n")
    path.chmod(0o755)
    return {"PATH": f"{path.parent}:{programs.build_clean_environment(home)['PATH']}"}


def create_directories(parent, *names):
    for name in names:
        (parent / name).mkdir()
    return [parent / name for name in names]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("agent", ["claude", "codex", "opencode"])
def test_review_bot_replays_from_another_directory(tmp_path, agent):
    first, second = create_directories(tmp_path, "first", "second")
    shutil.copy(APPLICATIONS / "review_tools.py", first)
    shutil.copy(APPLICATIONS / "review_bot_tests.py", first / "test_bot.py")
    install_program(first, "agent", programs.build_mocked_command(agent))
    env = install_program(first, "claude-agent-acp", programs.build_mocked_command("claude"))

    assert "15 passed" in run_checked([*PYTEST, "--acp-record"], home=first, env=env, timeout=800)

    shutil.rmtree(first / "bin")
    project = first.rename(second / "project")
    assert "15 passed" in run_checked(PYTEST, home=second, cwd=project)
    drifted = programs.run_offline(
        [*PYTEST, "-k", "http"], home=second, cwd=project, env={"EARLIER_COMMENTS": "old\n"}
    )
    assert "+ posted comment 2" in drifted.stdout


def test_acp_ai_provider_runs_its_host_tool_in_a_replay(tmp_path):
    first, second = create_directories(tmp_path, "first", "second")
    (tmp_path / "node_modules").symlink_to(programs.install_node_package("ai-provider"))
    script = shutil.copy(APPLICATIONS / "host_tools.mjs", tmp_path)
    prompt = cues.prompt({"mcp": {"tool": "greet", "arguments": {"name": "Ada"}}}, {"say": "Done."})
    env = install_program(tmp_path, "claude-agent-acp", programs.build_mocked_command("claude"))
    record, replay = (
        [*EXEC, tmp_path / "c.jsonl", *options, "--", "node", script, prompt]
        for options in (["--record"], [])
    )

    live = run_checked(record, home=tmp_path, cwd=first, env=env)

    assert "greeted Ada" in live
    assert run_checked(replay, home=tmp_path, cwd=second) == live
    drifted = programs.run_offline(replay, home=tmp_path, cwd=second, env={"GREETING": "Hi"})
    assert (drifted.returncode, "+ Hi, Ada!" in drifted.stderr) == (1, True)


def test_openhands_replays_an_edit_and_a_tool_call(tmp_path):
    first, second = create_directories(tmp_path, "first", "second")
    comment = {"mcp": {"tool": "post_comment", "arguments": {"body": "fine"}}}
    client = [
        *programs.get_python_command("openhands", "python", APPLICATIONS / "openhands_client.py"),
        cues.prompt({"run": "echo 1 > one.txt"}, comment, {"say": "Done."}),
        *(sys.executable, APPLICATIONS / "review_tools.py", "comments"),
    ]
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    env = install_program(tmp_path, "npx", programs.build_mocked_command("claude")) | offline
    command = [*EXEC, tmp_path / "c.jsonl"]

    run_checked([*command, "--record", "--", *client], home=tmp_path, cwd=first, env=env)
    run_checked([*command, "--", *client], home=tmp_path, cwd=second, env=offline)

    assert (second / "one.txt").read_text() == "1\n"
    assert (second / "comments").read_text() == "fine\n"


V2_TEST = """
import pytest
from acp_fake_agent import cues

@pytest.mark.acp_cassette("recording.jsonl")
@pytest.mark.acp_agent(protocol_version=2, permissions="allow", timeout=120)
def test_it(acp_agent, acp_snapshot, tmp_path):
    result = acp_agent.prompt(cues.prompt({"run": "echo 1 > one.txt"}, {"say": "Done."}))
    assert (acp_agent.protocol_version, result.final_text) == (2, "Done.")
    assert (tmp_path / "one.txt").read_text() == "1\\n"
    assert acp_agent.transcript[:1] == acp_snapshot
"""


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_v2_tool_turn_replays_with_its_edit(tmp_path, agent):
    (tmp_path / "test_it.py").write_text(V2_TEST)
    env = install_program(tmp_path, "agent", programs.build_mocked_command(agent))

    run_checked([*PYTEST, "--acp-record", "--snapshot-update"], home=tmp_path, env=env)

    assert "1 replayed" in run_checked(PYTEST, home=tmp_path)
    check_and_renew_cassette(tmp_path / "recording.jsonl", f"{agent}-v2")


RUN_ID_TEST = """
import pytest, uuid
from acp_fake_agent import cues

def drop_title(entry):  # Codex sends one in only some runs, and a new title is a change.
    return None if "session_info_update', 'title" in str(entry.message) else entry

@pytest.mark.acp_cassette(mask=r"run-[0-9a-f]{32}", before_record=drop_title)
def test_it(acp_agent):
    assert acp_agent.prompt(cues.prompt({"say": f"Hello from run-{uuid.uuid4().hex}"})).ok
"""


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode"])
def test_recording_again_changes_no_line(tmp_path, agent):
    (tmp_path / "test_it.py").write_text(RUN_ID_TEST)
    env = install_program(tmp_path, "agent", programs.build_mocked_command(agent))
    run_checked([*PYTEST, "--acp-record"], home=tmp_path, env=env)

    assert "1 unchanged" in run_checked([*PYTEST, "--acp-record=all"], home=tmp_path, env=env)
