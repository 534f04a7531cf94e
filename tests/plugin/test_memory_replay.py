"""`acp_agent` replays without a process, and with the same results as with one."""

import asyncio
import os
import signal

import pytest

from acp_conformance.plugin.memory_client import MemoryReplayClient
from acp_fake_agent.replay import shared_state
from acp_fake_agent.replay.recording_selector import load_raw_processes
from acp_fake_agent.runtime.memory import MemoryProcess
from acp_fake_agent.shims import write_shims
from acp_harness import AgentDiedError, Client, ClientError
from acp_harness.wire.transcript import AGENT, CLIENT, Entry, Eof, Exit, FileRead, Junk, Stderr
from tests.cassette import builders

PROMPT, RESPONSE = builders.build_prompt(3, "Go"), builders.build_prompt_response(3)
TURNS = {
    "long_reply": [PROMPT, *(builders.build_chunk(f"{n} ") for n in range(3000)), RESPONSE],
    "live_values": [PROMPT, builders.build_chunk("/~cwd~ /~home~ [redacted:MY_KEY]"), RESPONSE],
    "file_change": [PROMPT, builders.build_file_change("a", b"new"), RESPONSE],
    "junk": [PROMPT, Entry(AGENT, Junk(b"noise", "not-json")), RESPONSE],
    "crash": [PROMPT, Entry(AGENT, Stderr("panic\n")), Entry(AGENT, Exit(-11))],
    "closed_output": [PROMPT, Entry(AGENT, Eof()), Entry(AGENT, Exit(4))],
    "exit_status": [PROMPT, RESPONSE, Entry(CLIENT, Eof()), Entry(AGENT, Exit(5))],
    "drift_other_prompt": [builders.build_prompt(3, "Stop"), RESPONSE],
    "drift_extra_prompt": [],
    "drift_early_exit": [PROMPT, RESPONSE, *builders.build_turn(4, "More", "Yes")],
    "drift_missing_cancel": [PROMPT, builders.build_cancel(), RESPONSE],
    "drift_changed_file": [PROMPT, Entry(AGENT, FileRead("a", "sha256:00")), RESPONSE],
    "drift_other_answer": [
        PROMPT,
        builders.build_permission_request(0),
        builders.build_permission_response(0, "other"),
        RESPONSE,
    ],
}


def create_client(directory, turn, state_directory, *, in_memory):
    path = builders.write_cassette(directory, [*builders.build_handshake(), *turn])
    arguments = [f"--replay={path}", f"--state={state_directory}", "--ignore=initialize:params"]
    arguments += ["--patience=0"] if builders.build_cancel() in turn else []
    shim = write_shims(directory, [*arguments, "--program=agent"])
    env = {"HOME": "/other/home", "MY_KEY": "dummy-4f9a1c77e2"}
    options = {"cwd": directory, "env": env, "transcript": True, "grace": (60, 5)}
    if in_memory:
        return MemoryReplayClient(shim, load_raw_processes(path), arguments, **options)
    return Client([shim, "acp"], **options)


async def observe_replay(directory, turn, *, in_memory):
    state_directory = directory / f"state-{in_memory}"
    async with create_client(directory, turn, state_directory, in_memory=in_memory) as client:
        assert isinstance(client.process, MemoryProcess) == in_memory
        try:
            outcome = (await (await client.new_session()).prompt("Go")).text
        except ClientError as error:
            outcome = str(error)
            await client.process.wait()
    assert not shared_state.is_running(state_directory)
    has_written = (directory / "a").exists()
    (directory / "a").unlink(missing_ok=True)
    return {
        "outcome": (outcome, has_written, client.process.returncode, client.process.stderr_tail),
        "lines": [e[:2] for e in client.transcript if isinstance(e.message, dict | Junk)],
        "reports": shared_state.read_drift_reports(state_directory, early_exits=True),
        "received": shared_state.read_received_entries(state_directory),
    }


@pytest.mark.parametrize("name", TURNS)
async def test_both_transports_give_the_same_result(tmp_path, name):
    observed = await observe_replay(tmp_path, TURNS[name], in_memory=True)
    assert observed == await observe_replay(tmp_path, TURNS[name], in_memory=False)
    assert bool(observed["reports"]) == name.startswith("drift")


async def test_signal_to_the_process_id_ends_the_replay(tmp_path):
    async with create_client(tmp_path, TURNS["junk"], tmp_path / "state", in_memory=True) as client:
        os.kill(client.process.pid, signal.SIGKILL)
        assert await asyncio.wait_for(client.process.wait(), 60) == -signal.SIGKILL
        with pytest.raises(AgentDiedError, match="SIGKILL"):
            await client.new_session()


@pytest.mark.parametrize("reads_pid_early", [True, False])
async def test_no_process_outlives_the_client(tmp_path, reads_pid_early):
    async with create_client(tmp_path, TURNS["junk"], tmp_path / "state", in_memory=True) as client:
        if reads_pid_early:
            os.kill(client.process.pid, 0)
    with pytest.raises(ProcessLookupError):
        os.kill(client.process.pid, 0)
