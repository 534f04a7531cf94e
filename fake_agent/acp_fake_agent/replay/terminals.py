"""Replaces the command of a recorded `terminal/create` with a stub that the cassette cannot name.

The client runs the stub, which prints the recorded output and exits with the recorded status. The
command's file changes are entries of the cassette.
"""

import os
import re
import shlex
import signal
import tempfile

from acp_fake_agent.replay.entry_queue import EntryQueue, Step
from acp_fake_agent.replay.replay_session import ReplaySession
from acp_harness.wire.json_access import get_integer, get_nested, get_object, get_text
from acp_harness.wire.transcript import Message

# `exec`, because a child of the shell would survive the client's kill and keep the pipe open.
_RUN_UNTIL_KILLED = 'exec "$(command -pv sleep)" 3600'
_SHELL_SAFE_PATH = re.compile(r"[\w./@+-]*")


class TerminalStubs:
    """The stub scripts of one replay, in a private directory below `parent`. Always `close` it."""

    def __init__(self, parent: str | None) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix="acp-terminal-", dir=parent)

    def replace_command(
        self, request: Message, response: Step | None, session: ReplaySession
    ) -> Message:
        """Return the live `request` with a stub for the terminal that `response` created."""
        output, exit_command = _read_outcome(response, session.queue)
        output = session.bindings.fill_placeholders(session.bindings.replace_masked(output))
        descriptor, path = tempfile.mkstemp(dir=self._directory.name)
        with open(descriptor, "wb") as file:
            file.write(output.encode(errors="replace"))
        # On a pseudo-terminal the recorded output already has its carriage returns.
        script = f"test -t 1 && command -p stty -opost <&1\ncommand -p cat {shlex.quote(path)}\n"
        with open(f"{path}.sh", "wb") as file:
            file.write(os.fsencode(f"{script}{exit_command}\n"))
        params = {
            "sessionId": get_nested(request, "params", "sessionId"),
            "command": "/bin/sh",
            "args": [f"{path}.sh"],
            "cwd": _select_cwd(get_text(request, "params", "cwd"), session.workspaces),
            "outputByteLimit": get_integer(request, "params", "outputByteLimit"),
        }
        return request | {"params": {k: v for k, v in params.items() if v is not None}}

    def close(self) -> None:
        self._directory.cleanup()


def _select_cwd(cwd: str, workspaces: list[str]) -> str | None:
    """Return the recorded `cwd`, or a workspace if it is missing or contains shell syntax.

    An earlier command may have created it without a file entry, and a client may run `cd CWD`.
    """
    if not cwd:
        return None
    workspace = max(filter(cwd.startswith, workspaces), key=len, default="")
    is_safe = os.path.isabs(cwd) and _SHELL_SAFE_PATH.fullmatch(cwd.removeprefix(workspace))
    return cwd if is_safe and os.path.isdir(cwd) else workspace or next(iter(workspaces), None)


def _read_outcome(creation: Step | None, queue: EntryQueue) -> tuple[str, str]:
    """Return the terminal's last recorded output, and a shell command that ends as it did.

    Marks the responses that depend on the command's speed or on output that was not recorded.
    """
    status: Message = {}
    output, has_exited, is_killed = "", False, False
    terminal_id = get_text(creation.event, "result", "terminalId") if creation else ""
    for step in queue.iter_lane_after(creation) if creation and terminal_id else ():
        if get_text((step.request or step).event, "params", "terminalId") != terminal_id:
            continue
        if step.method == "terminal/release":
            break
        result = get_object(step.event, "result")
        if step.method == "terminal/kill":
            is_killed |= not status
        elif step.method == "terminal/wait_for_exit" and result:
            status, has_exited = result, True
        elif step.method == "terminal/output" and result:
            output, status = get_text(result, "output"), status or get_object(result, "exitStatus")
            step.has_volatile_result = is_killed or not has_exited or bool(result.get("truncated"))
        if is_killed and result:
            step.has_volatile_result = True
    return output, _RUN_UNTIL_KILLED if is_killed or not status else _build_exit_command(status)


def _build_exit_command(status: Message) -> str:
    """Return a shell command that ends with the exit `status`, however it names a signal."""
    exit_code, reported = get_integer(status, "exitCode") or 0, str(status.get("signal"))
    for number in signal.Signals:
        name = number.name.removeprefix("SIG")
        spellings = (number.name, name, str(number.value), signal.strsignal(number))
        if reported in spellings or exit_code == -number:
            return f"kill -s {name} $$"
    return f"exit {exit_code % 256}"
