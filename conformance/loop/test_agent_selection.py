"""A dollar cap needs a backend that reports cost, or a price per turn."""

import json

import pytest

from acp_fake_agent.api import FakeAgent
from acp_harness.loop import config
from conformance.loop.fake_backend import fail_turn, send_text, spend_dollars
from conformance.loop.workspace_fixture import KEY, RUN

covers = pytest.mark.covers
EXAMPLE_FLAGS = "--max-turns 40 --turn-timeout 300"


@pytest.fixture
def selected_agents(workspace):
    """The `agent` setting of each backend that the example command creates."""
    agents = []

    def create_backend(settings, directory):
        agents.append(settings.agent)
        return workspace.agent

    workspace.env |= {"CURSOR_API_KEY": KEY, "CURSORLOOP_MAX_DOLLARS": "5"}
    workspace.is_cursor_cli = config._is_cursor_cli
    workspace.create_backend = create_backend
    workspace.agent.set_scripts([send_text("Working."), spend_dollars(2)])
    return agents


@covers("B-9")
def test_cap_selects_the_sdk_and_resume_keeps_it(workspace, selected_agents, snapshot):
    report = json.loads(workspace.invoke_command("doctor", "--json", "--offline").out)
    result = workspace.run_plan(flags=EXAMPLE_FLAGS)
    workspace.directory = workspace.directory.rename(workspace.root / "moved")
    assert workspace.resume_run(flags="--max-dollars 6").reason == "max_dollars"
    assert (report["settings"]["agent"], result, selected_agents) == snapshot


@covers("B-9", "E-3", "C-3")
@pytest.mark.parametrize("cause", ["no key", "no package", "named", "link"])
def test_unenforceable_cap_exits_2(workspace, selected_agents, monkeypatch, snapshot, cause):
    if cause == "no key":
        del workspace.env["CURSOR_API_KEY"]
    elif cause == "no package":
        monkeypatch.setattr("acp_harness.backends.sdk.is_installed", lambda: False)
    else:
        (workspace.root / "link").symlink_to(workspace.write_file("~/cursor-agent", ""))
        workspace.env["CURSORLOOP_AGENT"] = "agent acp" if cause == "named" else "../link acp"
    assert (workspace.run_plan(flags=EXAMPLE_FLAGS), selected_agents) == snapshot
    assert not (workspace.directory / ".cursorloop").exists()
    assert "fail  budget: " in workspace.invoke_command("doctor", "--offline").out


@covers("B-9")
@pytest.mark.parametrize("flags", ["--turn-cost 1", "--agent ./agent"])
def test_price_or_named_agent_is_respected(workspace, selected_agents, snapshot, flags):
    assert (workspace.run_plan(flags=flags).reason, selected_agents) == snapshot


@covers("B-9", "E-3")
@pytest.mark.parametrize("exception", ["NetworkError", "AuthenticationError"])
def test_selected_sdk_that_opens_no_session(workspace, selected_agents, snapshot, exception):
    workspace.agent.handshake_steps = [fail_turn("No session.", exceptions=(exception,))]
    result = workspace.run_plan(flags=EXAMPLE_FLAGS)
    assert (result.code, result.exit_line, workspace.agent.sent) == snapshot


@covers("B-9", "C-3", "E-3")
def test_cursor_behind_a_wrapper_is_identified_by_its_handshake(workspace, snapshot):
    with FakeAgent(profile="2026.10") as fake:
        workspace.env["CURSORLOOP_AGENT"] = f"env {fake.path} acp"
        workspace.env["CURSORLOOP_MAX_DOLLARS"] = "5"
        result = workspace.run_process(*RUN)
        assert (result.code, result.reason, fake.prompts) == (2, "cost_unavailable", [])
        assert result.exit_line == snapshot
        assert "fail  handshake: the agent is Cursor's CLI" in workspace.run_process("doctor").out
        resumed = workspace.run_process("resume", "--turn-cost", 1, "--max-turns", 1)
        assert (resumed.reason, len(fake.prompts)) == ("max_turns", 1)
