"""Our recordings of real programs, which `make interop` can renew, still replay."""

from pathlib import Path

import pytest

from acp_fake_agent import cues
from acp_fake_agent.shims import build_fake_command
from acp_harness import Client
from tests.interop.recording_client import run_conversation

CASSETTES = Path(__file__).parents[2] / "cassettes"
AGENTS = ["opencode", "gemini", "claude", "codex"]


async def assert_cassette_replays(cassette, directory):
    directory.mkdir()
    said, ran, stalled = await run_conversation(
        build_fake_command("--replay", str(cassette), "acp"), directory
    )
    assert said.text.endswith("Hello.")
    assert (ran.tool_calls[-1].status, (directory / "done").exists()) == ("completed", True)
    assert stalled.stop_reason == "cancelled"


@pytest.mark.parametrize("name", AGENTS)
async def test_an_agent_replays(name, tmp_path):
    await assert_cassette_replays(CASSETTES / f"{name}.jsonl", tmp_path / "work")


@pytest.mark.parametrize("name", ["claude-v2", "codex-v2"])
async def test_a_v2_tool_turn_replays_with_its_edit(name, tmp_path):
    command = build_fake_command("--replay", str(CASSETTES / f"{name}.jsonl"), "acp")
    async with Client(command, cwd=tmp_path, permissions="allow", protocol_version=2) as client:
        session = await client.new_session()
        result = await session.prompt(cues.prompt({"run": "echo 1 > one.txt"}, {"say": "Done."}))
    assert (result.final_text, (tmp_path / "one.txt").read_text()) == ("Done.", "1\n")
