"""Our client completes turns with v1 and v2 agents on the official SDKs, and with OpenCode."""

import asyncio
import json
import sys
from pathlib import Path

import pytest

from acp_harness import AgentError, Client
from tests.interop import programs


def get_python_v2_command():
    return [sys.executable, str(Path(__file__).with_name("sdk_v2_agent.py"))]


# The agent's command, the offered version and the expected version.
AGENTS = {
    "typescript": (programs.get_typescript_agent_command, 1, 1),
    "typescript-fallback": (programs.get_typescript_agent_command, 2, 1),
    "python": (programs.get_python_agent_command, 1, 1),
    "python-fallback": (programs.get_python_agent_command, 2, 1),
    "python-v2": (get_python_v2_command, 2, 2),
}


@pytest.fixture(params=AGENTS)
async def client(request, tmp_path):
    get_command, offered_version, expected_version = AGENTS[request.param]
    command, env = (
        programs.wrap_in_sandbox(get_command()),
        programs.build_clean_environment(tmp_path),
    )
    async with Client(command, cwd=tmp_path, env=env, protocol_version=offered_version) as client:
        assert client.protocol_version == expected_version
        yield client
    assert [finding for finding in client.findings if finding.side == "client"] == []


async def test_concurrent_turns_follow_their_own_permission_policies(client):
    allowed, rejected = await client.new_session(permissions="allow"), await client.new_session()
    yes, no = await asyncio.gather(
        *(session.prompt("Ask permission.") for session in (allowed, rejected))
    )
    assert (yes.stop_reason, no.stop_reason) == ("end_turn", "end_turn")
    assert yes.text[:5] == no.text[:5] != ""
    assert yes.tool_calls[-1].status == "completed" != no.tool_calls[-1].status


async def test_a_streamed_turn_is_cancelled(client):
    session = await client.new_session()
    async for update in session.stream("Please stall."):
        if update.text:
            session.cancel()
    assert session.last_result.stop_reason == "cancelled"


@pytest.mark.parametrize("client", ["python-v2"], indirect=True)
async def test_v2_client_handles_a_late_response_a_failure_and_a_replay(client):
    session = await client.new_session()
    assert (await session.prompt("inline")).text == "Hello. You said: inline"
    with pytest.raises(AgentError, match="The model is unavailable"):
        await session.prompt("fail")
    await session.close()
    loaded = await client.load_session(session.id)
    replayed = "".join(update.text for update in loaded.history)
    assert replayed == "Hello. You said: inlineHello. You said: fail"
    assert (await loaded.prompt("again")).text == "Hello. You said: again"


CLIENT_PROGRAM = """
import asyncio, json, sys
from acp_fake_agent import cues
from acp_harness import Client

async def main():
    async with Client(sys.argv[1:], protocol_version=2, timeout=120) as client:
        session = await client.new_session()
        reply = await session.prompt(cues.prompt({"stream": [f"é{n} " for n in range(200)]}))
        await session.prompt(cues.prompt({"run": "touch rejected"}))
        session.permissions = "allow"
        await session.prompt(cues.prompt({"run": "touch allowed"}))
        async for update in session.stream(cues.prompt({"say": "Wait."}, "stall")):
            if update.text:
                session.cancel()
        await session.close()
        loaded = await client.load_session(session.id)
        last_reply = await loaded.prompt(cues.prompt({"say": "Done."}))
    print(json.dumps({
        "version": client.protocol_version,
        "texts": [reply.text, last_reply.text],
        "replay_count": "".join(update.text for update in loaded.history).count(reply.text.strip()),
        "stop_reason": session.last_result.stop_reason,
        "findings": [str(finding) for finding in client.findings if finding.side == "client"],
    }))

asyncio.run(main())
"""


@pytest.mark.parametrize(("name", "version"), [("opencode", 1), ("claude", 2), ("codex", 2)])
def test_text_permissions_cancel_and_load_work_with_a_real_agent(name, version, tmp_path):
    project = tmp_path / "my projé"
    project.mkdir()
    command = [sys.executable, "-c", CLIENT_PROGRAM, *programs.build_mocked_command(name)]
    process = programs.run_offline(command, home=tmp_path, cwd=project)
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout) == {
        "version": version,
        "texts": ["".join(f"é{n} " for n in range(200)), "Done."],
        "replay_count": 1,
        "stop_reason": "cancelled",
        "findings": [],
    }
    assert [path.name for path in project.iterdir()] == ["allowed"]
