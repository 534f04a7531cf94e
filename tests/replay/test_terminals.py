"""A replay gives the client's terminal a stub, and applies the command's file changes as data."""

import asyncio
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from acp_fake_agent.shims import build_fake_command
from acp_harness import AgentError, Client
from acp_harness.wire.transcript import AGENT, CLIENT, Entry
from tests.cassette import builders
from tests.replay.file_helpers import RecordedTurn

EXITED = {"exitCode": 3, "signal": None}
KILLED = {"exitCode": None, "signal": "SIGKILL"}


def build_exchanges(workspace, *exchanges):
    """Return the actions of a terminal whose command appends to `log.txt` and writes outside."""
    command = f"echo line >> log.txt; echo x > {workspace.parent}/ran; echo out; exit 3"
    params = {"sessionId": "s", "command": "/bin/sh", "args": ["-c", command]}
    actions = [
        builders.build_request(0, "terminal/create", params, AGENT),
        {"log.txt": "line\n"},
        builders.build_response(0, {"terminalId": "t"}, CLIENT),
    ]
    for request_id, (method, result) in enumerate([*exchanges, ("release", {})], 1):
        params = {"sessionId": "s", "terminalId": "t"}
        actions += [
            builders.build_request(request_id, f"terminal/{method}", params, AGENT),
            builders.build_response(request_id, result, CLIENT),
        ]
    return actions


def build_output(text, status=None, truncated=False):
    result = {"output": text, "truncated": truncated}
    return "output", result | {"exitStatus": status} if status else result


def replay_turn(workspace, exchanges, *options, **client_options):
    turn = RecordedTurn(workspace, *build_exchanges(workspace, *exchanges))
    (workspace / "log.txt").unlink()

    async def run_turn():
        command = build_fake_command("--replay", turn.path, "--ignore=initialize:params", *options)
        async with Client([*command, "acp"], cwd=workspace, terminals=True, **client_options) as c:
            await (await c.new_session()).prompt("Go")

    asyncio.run(run_turn())
    return turn


@pytest.mark.parametrize(
    "exchanges",
    [
        [("wait_for_exit", EXITED), build_output("'$(touch ran)' é\n", EXITED)],
        [("wait_for_exit", KILLED), build_output("", KILLED)],
        [("wait_for_exit", EXITED), build_output("tail", EXITED, truncated=True)],
        [
            build_output("par"),
            ("kill", {}),
            ("wait_for_exit", KILLED),
            build_output("part", KILLED),
        ],
    ],
    ids=["exited", "signalled", "truncated", "polled_and_killed"],
)
def test_command_does_not_run_but_its_changes_are_applied(workspace, tmp_path, exchanges):
    turn = replay_turn(workspace, exchanges)
    assert [path.name for path in tmp_path.rglob("ran")] == []
    assert (workspace / "log.txt").read_text() == "line\n"
    assert "a stub that prints the recorded output" in turn.warnings[0]


def test_trusted_command_runs_and_its_changes_are_not_applied_twice(workspace, tmp_path):
    replay_turn(workspace, [("wait_for_exit", EXITED), build_output("out\n", EXITED)], "--trusted")
    assert (tmp_path / "ran").exists()
    assert (workspace / "log.txt").read_text() == "line\n"


def test_wrong_output_of_the_client_is_drift(workspace):
    exchanges = [("wait_for_exit", EXITED), build_output("out\n", EXITED)]
    handlers = {"terminal/output": lambda _: build_output("wrong\n", EXITED)[1]}
    with pytest.raises(AgentError, match=r"\+ wrong"):
        replay_turn(workspace, exchanges, handlers=handlers)


@contextmanager
def receive_stub(workspace, params, *exchanges):
    """Replay a handwritten `terminal/create` with `params`, and yield the params that are sent."""
    creation, _, *rest = build_exchanges(workspace, *exchanges)
    creation.message["params"] |= params
    opening = [*builders.build_handshake(workspace), builders.build_prompt(3, "Go")]
    path = builders.write_cassette(workspace.parent, [*opening, creation, *rest])
    with builders.start_replay(path) as fake:
        fake.play_transcript(opening)
        yield fake.read()["params"]


@pytest.mark.parametrize(
    ("cwd", "expected"),
    [("src", "src"), ("build", ""), ("$(touch ran)", ""), ("$(touch ran)/../src", "")],
)
def test_stub_gets_only_an_existing_cwd_without_shell_syntax(workspace, cwd, expected):
    for name in ("src", "$(touch ran)"):
        (workspace / name).mkdir()
    recorded = {"cwd": f"{workspace}/{cwd}", "outputByteLimit": "1; touch ran"}
    with receive_stub(workspace, recorded) as params:
        assert params.keys() == {"sessionId", "command", "args", "cwd"}
        assert params["cwd"] == str(workspace / expected)


@pytest.mark.parametrize(
    "status",
    [{"signal": "TERM"}, {"signal": "15"}, {"signal": signal.strsignal(15)}, {"exitCode": -15}],
)
def test_stub_ends_with_a_signal_in_any_spelling(workspace, status):
    with receive_stub(workspace, {}, ("wait_for_exit", status)) as params:
        assert subprocess.call([params["command"], *params["args"]]) == -signal.SIGTERM


def test_running_stub_has_no_child_that_would_survive_a_kill(workspace, tmp_path):
    with receive_stub(workspace, {}, ("kill", {})) as params:
        script = Path(params["args"][0]).read_text()
    (tmp_path / "sleep").write_text("#!/bin/sh\necho $$\n")
    (tmp_path / "sleep").chmod(0o755)
    script = script.replace("command -pv sleep", f"echo {tmp_path}/sleep").splitlines()[-1]
    command = ["/bin/sh", "-c", f"echo $$\n{script}\n:"]
    shell_pid, sleep_pid = subprocess.check_output(command, timeout=60).split()
    assert shell_pid == sleep_pid


def test_recording_warns_of_a_rejected_command(workspace):
    rejection = Entry(CLIENT, {"id": 0, "error": {"code": 1, "message": "no"}})
    turn = RecordedTurn(workspace, build_exchanges(workspace)[0], rejection)
    assert "replay will fail without `trusted=True`" in turn.warnings[0]
