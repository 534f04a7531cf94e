"""Runs a `run` step in a terminal: the client's in v1, or one that the agent reports in v2."""

from base64 import b64encode

from acp_fake_agent.agent.server import PendingRequest, RequestCancelledError
from acp_fake_agent.agent.turns.base import Turn
from acp_fake_agent.runtime.tasks import TaskGenerator, Wait
from acp_fake_agent.steps.executor import Args, TurnStopped
from acp_fake_agent.steps.side_effects import CommandResult, run_command
from acp_harness.protocol.builders import build_update
from acp_harness.wire.json_access import get_integer, get_string
from acp_harness.wire.jsonrpc import RpcError
from acp_harness.wire.transcript import Message

_KILLED_EXIT_CODE = 137


def run_in_client_terminal(turn: Turn, step: Args, call_id: str) -> TaskGenerator[CommandResult]:
    params = {"command": "/bin/sh", "args": ["-c", step["command"]], "cwd": turn.cwd}
    creation = turn.agent.send_request("terminal/create", {"sessionId": turn.session.id, **params})
    try:
        yield from creation.wait_for_result()
        if (terminal := _get_terminal_params(turn, creation)) is None:
            raise ValueError("The client's result has no terminalId.")
        _embed_terminal(turn, call_id, terminal["terminalId"])
        exit_request = turn.agent.send_request("terminal/wait_for_exit", terminal)
        yield Wait(lambda: exit_request.response, seconds=step["timeout"])
        if exit_request.response is None:
            yield from turn.call_client("terminal/kill", **terminal)
        exit_code = get_integer((yield from exit_request.wait_for_result()), "exitCode")
        output = yield from turn.call_client("terminal/output", **terminal)
    except (TurnStopped, RequestCancelledError, RpcError):
        turn.link.start_task(_release_terminal(turn, creation)).advance_generator()
        raise
    yield from _release_terminal(turn, creation)
    exit_code = _KILLED_EXIT_CODE if exit_code is None else exit_code
    return CommandResult(exit_code, str(output.get("output", "")))


def open_agent_terminal(turn: Turn, step: Args, call_id: str, **fields: Message) -> Message:
    """Announce a terminal for the command of `step`, and return its `terminal_update`."""
    terminal_id = turn.session.generate_id("terminal")
    update = {"terminalId": terminal_id, "command": step["command"], "cwd": turn.cwd, **fields}
    turn.agent.send_update(turn.session.id, "terminal_update", **update)
    _embed_terminal(turn, call_id, terminal_id)
    return build_update("terminal_update", **update)


def run_in_agent_terminal(turn: Turn, step: Args, terminal_id: str) -> TaskGenerator[CommandResult]:
    """Run the command, and report its output and exit status, even if the step is cancelled."""

    def send_update(kind: str, **fields: object) -> None:
        turn.agent.send_update(turn.session.id, kind, terminalId=terminal_id, **fields)

    def report_exit(status: Message) -> None:
        send_update("terminal_update", exitStatus=status, capabilities=None)

    try:
        result = yield from run_command(turn.link, step, turn.cwd)
    except TurnStopped:
        report_exit({"signal": "SIGKILL"})
        raise
    except (OSError, ValueError):
        report_exit({})
        raise
    if output := result.stdout + result.stderr:
        send_update("terminal_output_chunk", data=b64encode(output.encode()).decode())
    report_exit({"exitCode": result.exit_code})
    return result


def _embed_terminal(turn: Turn, call_id: str, terminal_id: str) -> None:
    """This update is not stored in the history, because a replay cannot restore the terminal."""
    content = [{"type": "terminal", "terminalId": terminal_id}]
    turn.agent.send_update(turn.session.id, "tool_call_update", toolCallId=call_id, content=content)


def _release_terminal(turn: Turn, creation: PendingRequest) -> TaskGenerator[None]:
    """Release the terminal, even if `terminal/create` is answered after the turn has ended."""
    yield from creation.wait_for_response()
    if terminal := _get_terminal_params(turn, creation):
        yield from turn.agent.send_request("terminal/release", terminal).wait_for_response()


def _get_terminal_params(turn: Turn, creation: PendingRequest) -> Message | None:
    terminal_id = get_string(creation.response, "result", "terminalId")
    return (
        None if terminal_id is None else {"sessionId": turn.session.id, "terminalId": terminal_id}
    )
