"""Runs a sequence of actions on a client's files, terminals and permission requests.

Each target is one file and one terminal. Their texts are tagged, so that a mix-up is visible.
"""

import itertools
import re
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Final

from acp_conformance.peer import Call, Expect
from acp_conformance.peer.errors import CaseSkippedError, ProcessExitedError, SubjectFailureError
from acp_conformance.suites.client.support.case_context import ClientContext
from acp_conformance.suites.client.support.terminal import Terminal, get_output, run_terminal
from acp_conformance.suites.client.support.turn import Turn
from acp_conformance.suites.sequences import Action, ActionSequence, TransitionTable
from acp_harness.wire.json_access import get_text
from acp_harness.wire.jsonrpc import build_notification

READ_RULE, WRITE_RULE, PERMISSION_RULE = "fs.read-window", "fs.write-creates", "permission.answer"
OUTPUT_RULE, WAIT_RULE = "terminal.output", "terminal.wait"
KILL_RULE, RELEASE_RULE = "terminal.kill", "terminal.release-kills"
WITHDRAW_RULE: Final = "cancel-request.answered"

_ABSENT, _RUNNING, _EXITED = "absent", "running", "exited"
_ANY_STATE: Final = {state: state for state in (_ABSENT, _RUNNING, _EXITED)}

TABLE: Final = TransitionTable(
    targets=("A", "B"),
    initial_state=_ABSENT,
    transitions={
        "write": _ANY_STATE,
        "edit": _ANY_STATE,
        "read": _ANY_STATE,
        "create": {_ABSENT: _RUNNING},
        "print": {_RUNNING: _RUNNING},
        "wait": {_RUNNING: _RUNNING, _EXITED: _EXITED},
        "exit": {_RUNNING: _EXITED},
        "kill": {_RUNNING: _EXITED},
        "release": {_RUNNING: _ABSENT, _EXITED: _ABSENT},
    },
    global_verbs=("ask", "ask-twice", "withdraw", "update"),
    final_verbs={_ABSENT: ("read",), _RUNNING: ("print", "exit", "wait"), _EXITED: ("wait",)},
)

FIXED_SEQUENCES: Final = {
    "files": "write A, write B, read A, write A, read A, read B",
    "terminals": "create A, create B, wait A, print B, print A, kill B, release B, print A, exit A",
    "permissions": "ask-twice, update, ask",
}

_CAPABILITIES: Final = {
    "write": "fs.writeTextFile",
    "edit": "fs.readTextFile",
    "read": "fs.readTextFile",
    "create": "terminal",
}


@dataclass
class _Resources:
    """What has happened to one target's file and terminal."""

    name: str
    file_text: str | None = None
    write: Call | None = None
    """The request that wrote `file_text`; None if we wrote it to the disk."""
    terminal: Terminal | None = None
    output: str = ""
    exit_code: int | None = None
    """None while the command runs, and after it was killed."""
    waits: list[Call] = field(default_factory=list)


async def run_sequence(context: ClientContext, sequence: ActionSequence) -> None:
    """Run `sequence` as the body of a case, inside the client's turn."""
    turn = await context.open_turn()
    async with AsyncExitStack() as stack:
        executor = SequenceExecutor(turn, stack)
        try:
            await executor.run_actions(sequence)
        except ProcessExitedError:
            await turn.process.wait_optional(lambda: turn.process.has_exited)
            if not (executor.has_rejection and turn.is_exit_legal()):
                raise
            turn.findings = [each for each in turn.findings if each not in turn.failure_findings]
            turn.has_ended, turn.failure_findings = True, []
            reason = "the client exits after it has rejected a permission request"
            raise CaseSkippedError(reason, "run it with an option to approve") from None


class SequenceExecutor:
    """Skips an action that the client does not advertise. `stack` holds the terminals' commands."""

    def __init__(self, turn: Turn, stack: AsyncExitStack) -> None:
        self._turn, self._stack = turn, stack
        self.has_rejection = False
        """Whether the client has rejected a permission request, after which it may exit."""
        self._states = TABLE.create_states()
        self._resources = {name: _Resources(name) for name in TABLE.targets}
        self._numbers = itertools.count(1)
        self._start_index = turn.next_index
        self._handlers: dict[str, Callable[[_Resources], Awaitable[None]]] = {
            "write": self._write_file,
            "edit": self._edit_file_on_disk,
            "read": self._read_file,
            "create": self._create_terminal,
            "print": self._print_output,
            "wait": self._send_wait,
            "exit": self._exit_command,
            "kill": lambda resources: self._stop_command(resources, "kill", KILL_RULE),
            "release": self._release_terminal,
        }
        self._global_handlers: dict[str, Callable[[], Awaitable[None]]] = {
            "ask": lambda: self._request_permissions(1),
            "ask-twice": lambda: self._request_permissions(2),
            "withdraw": self._withdraw_permission,
            "update": self._send_updates,
        }

    async def run_actions(self, sequence: ActionSequence) -> None:
        """Run `sequence`, and release its terminals unless the client hangs or exits."""
        try:
            for action in sequence:
                await self._run_action(action)
        except CaseSkippedError as error:
            if not isinstance(error, SubjectFailureError):
                await self._release_terminals()
            raise
        await self._release_terminals()

    async def _run_action(self, action: Action) -> None:
        """Perform `action`, and check every terminal once the client has processed it."""
        turn, capability = self._turn, _CAPABILITIES.get(action.verb)
        if capability and not turn.has_capability(capability):
            return
        if not TABLE.apply_action(action, self._states):
            return
        action_index = turn.next_index
        if action.target:
            await self._handlers[action.verb](self._resources[action.target])
        else:
            await self._global_handlers[action.verb]()
        for resources in self._resources.values():
            if resources.terminal:
                await self._check_terminal(resources, resources.terminal, action_index)

    async def _release_terminals(self) -> None:
        for resources in self._resources.values():
            if resources.terminal:
                await self._release_terminal(resources)

    def _generate_tag(self, resources: _Resources) -> str:
        return f"<{resources.name}{next(self._numbers)}>"

    def _get_path(self, resources: _Resources) -> str:
        return str(self._turn.workspace / f"{resources.name}-{self._start_index}.txt")

    async def _write_file(self, resources: _Resources) -> None:
        """Later texts are shorter, which shows a write that does not truncate."""
        number = next(self._numbers)
        text = f"{resources.name}{number}" + "." * max(0, 100 - 3 * number) + "\n"
        call = await self._turn.call_session_method(
            "fs/write_text_file", path=self._get_path(resources), content=text
        )
        self._turn.require_success(call, WRITE_RULE)
        resources.file_text, resources.write = text, call

    async def _edit_file_on_disk(self, resources: _Resources) -> None:
        """Only if the client has not written the file, because an unsaved buffer has priority."""
        if not resources.write:
            resources.file_text = self._generate_tag(resources) + "\n"
            with open(self._get_path(resources), "w", encoding="utf-8") as file:
                file.write(resources.file_text)

    async def _read_file(self, resources: _Resources) -> None:
        turn, write = self._turn, resources.write
        if resources.file_text is None:
            return
        call = await turn.call_session_method("fs/read_text_file", path=self._get_path(resources))
        turn.require_success(call, READ_RULE)
        rule, clause = (WRITE_RULE, "content") if write else (READ_RULE, "inferred")
        turn.exercised.update((READ_RULE, rule))
        if get_text(call.result, "content").strip() != resources.file_text.strip():
            expected = "the text that was last written to the file"
            turn.report_response(rule, expected, call, write.index if write else -1, clause=clause)

    async def _create_terminal(self, resources: _Resources) -> None:
        resources.terminal = await self._stack.enter_async_context(run_terminal(self._turn))
        resources.output, resources.exit_code = "", None

    async def _print_output(self, resources: _Resources) -> None:
        assert resources.terminal
        tag, expected = self._generate_tag(resources), "the output so far"
        resources.output += tag
        resources.terminal.send_instruction(f"{tag}\n")
        with self._turn.attribute_failure_to(OUTPUT_RULE, expected):
            await resources.terminal.poll_output(
                lambda call: tag in get_output(call) or call.result.get("exitStatus"), expected
            )

    async def _send_wait(self, resources: _Resources) -> None:
        assert resources.terminal
        resources.waits.append(resources.terminal.send_request("wait_for_exit"))

    async def _exit_command(self, resources: _Resources) -> None:
        assert resources.terminal
        resources.exit_code = next(self._numbers) % 100 + 1
        await resources.terminal.exit_with(resources.exit_code)

    async def _stop_command(self, resources: _Resources, verb: str, rule: str) -> None:
        turn, terminal = self._turn, resources.terminal
        assert terminal
        with turn.attribute_failure_to(rule, f"the command to exit after terminal/{verb}"):
            call = await terminal.call_method(verb)
            turn.assert_rule(call.ok, rule, f"terminal/{verb} to succeed", call)
            turn.require_success(call, rule)
            await turn.wait_until(lambda: terminal.has_exited, "the exit of the command")

    async def _release_terminal(self, resources: _Resources) -> None:
        """A wait that is pending at the release may get any response, but it must get one."""
        try:
            await self._stop_command(resources, "release", RELEASE_RULE)
        finally:
            waits, resources.waits, resources.terminal = resources.waits, [], None
        for wait in waits:
            wait.expect = Expect.ANY_RESPONSE
            await self._turn.wait_for_response(wait)

    async def _check_terminal(
        self, resources: _Resources, terminal: Terminal, action_index: int
    ) -> None:
        turn, is_running = self._turn, self._states[resources.name] == _RUNNING
        call = await terminal.call_method("output")
        entries = terminal.creation.index, action_index
        if is_running and (terminal.has_exited or call.result.get("exitStatus")):
            expected = "a command to run until it exits or its own terminal is stopped"
            turn.report_response(OUTPUT_RULE, expected, call, *entries, clause="functional")
            self._states[resources.name], is_running = _EXITED, False
        elif not call.ok or _extract_tags(get_output(call)) != resources.output:
            expected = "all output of the terminal's own command, and no other"
            turn.report_response(OUTPUT_RULE, expected, call, *entries, clause="functional")
        for wait in list(resources.waits):
            if wait.done or not is_running:
                resources.waits.remove(wait)
                await self._check_wait(resources, wait, is_running=is_running)

    async def _check_wait(self, resources: _Resources, wait: Call, *, is_running: bool) -> None:
        turn = self._turn
        if is_running:
            turn.report_response(WAIT_RULE, "no response while the command runs", wait)
            return
        with turn.attribute_failure_to(WAIT_RULE, "a response after the exit", wait.index):
            await turn.wait_for_response(wait)
        turn.assert_rule(wait.ok, WAIT_RULE, "a result after the exit", wait)
        if wait.ok and resources.exit_code is not None:
            is_own = wait.result.get("exitCode") == resources.exit_code
            turn.assert_rule(is_own, WAIT_RULE, "the command's exit code", wait, "exit-status")

    async def _request_permissions(self, request_count: int) -> None:
        """The checker compares each outcome with the option ids, which no two requests share."""
        turn = self._turn
        if request_count > 1:
            await self._request_permissions(1)  # Shows whether the client decides by itself.
        requests = [self._build_permission_request() for _ in range(request_count)]
        with turn.attribute_failure_to(PERMISSION_RULE, "a response to each permission request"):
            if request_count == 1:
                calls = [await turn.request_permission(requests[0])]
            else:
                calls = [
                    await turn.wait_for_response(call) for call in turn.send_messages(*requests)
                ]
        for call in calls:
            turn.require_success(call, PERMISSION_RULE)
            self.has_rejection |= not get_text(call.result, "outcome", "optionId").startswith(
                "allow"
            )

    async def _withdraw_permission(self) -> None:
        """The client may ignore `$/cancel_request`, and leave the request to its user."""
        turn = self._turn
        await self._request_permissions(1)
        request = self._build_permission_request()
        cancel = build_notification("$/cancel_request", {"requestId": request["id"]})
        with turn.attribute_failure_to(WITHDRAW_RULE, "a response to the cancelled request"):
            await turn.wait_for_response(
                *turn.send_messages(request, cancel, expect=Expect.ANY_RESPONSE)
            )

    def _build_permission_request(self) -> dict[str, object]:
        number = next(self._numbers)
        options = [(f"allow-{number}", "allow_once"), (f"reject-{number}", "reject_once")]
        return self._turn.build_permission_request(options)

    async def _send_updates(self) -> None:
        """Report a tool call, which embeds every terminal, and a chunk of text."""
        turn, tool_call_id = self._turn, f"sequence-{self._turn.next_index}"
        terminals = filter(None, (resources.terminal for resources in self._resources.values()))
        content = [{"type": "terminal", "terminalId": terminal.id} for terminal in terminals]
        tool_call = turn.protocol.build_tool_call(tool_call_id, "Think", content=content)
        turn.send_update(tool_call.pop("sessionUpdate"), **tool_call)
        turn.send_update("tool_call_update", toolCallId=tool_call_id, status="completed")
        turn.send_messages(turn.agent.build_chunk(turn.session_id, "Working. "))
        await turn.wait_until_processed()


def _extract_tags(output: str) -> str:
    """Drop what a client may add to the output, such as the command line."""
    return "".join(re.findall(r"<[A-Z]\d+>", output))
