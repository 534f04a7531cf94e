"""A session that a case has opened, and what the agent sends during one of its requests."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from acp_conformance.peer import HOLD, Call, Expect, Handler
from acp_conformance.peer.connection import Condition
from acp_conformance.peer.formatting import describe_error, describe_response
from acp_conformance.peer.permission_policy import (
    CANCELLED_OUTCOME,
    add_directory_prefixes,
    is_allowed_command,
    is_harmless,
    select_option,
)
from acp_conformance.suites.agent.support.case_connection import PROMPT, AgentConnection
from acp_conformance.suites.agent.support.process import PERMISSION
from acp_fake_agent import cues
from acp_harness import protocol
from acp_harness.client.cursor.notice import find_failure_notice
from acp_harness.protocol.builders import build_prompt_params
from acp_harness.wire.json_access import get_array, get_nested, get_object, get_string, get_text
from acp_harness.wire.jsonrpc import INVALID_PARAMS, RpcError, build_notification
from acp_harness.wire.transcript import AGENT, Message

Step: TypeAlias = str | Mapping[str, Any]

TOOL_UPDATES = ("tool_call", "tool_call_update")


class Session:
    """Its handlers reject every request until a case replaces them."""

    def __init__(self, agent: AgentConnection, id: str, roots: Sequence[Path], setup: Call) -> None:
        self.agent = agent
        self.id = id
        self.roots = roots
        self.cwd = roots[0]
        self.setup = setup
        self.on_permission: Handler = self.reject_permission
        self.on_elicitation: Handler = lambda request: {"action": "decline"}
        self.is_cancelled = False
        """Whether the latest turn has been cancelled."""
        self.sent_methods: set[str] = set()
        self.held_requests: list[Message] = []
        self.turns: list[Turn] = []
        self._allowed_commands: list[str] = []
        agent.session_ids.append(id)
        agent.cleanups.append(self.clean_up)
        agent.process.sessions[id] = self

    @cached_property
    def workspace(self) -> Path:
        """An empty directory in the cwd, for this session's files only."""
        self.agent.pool.require_shared_files()
        return Path(tempfile.mkdtemp(prefix="", dir=self.cwd))

    def build_params(self, **params: Any) -> Message:
        """Return `params` with this session's id."""
        return {"sessionId": self.id, **params}

    def get_command_names(self) -> list[str]:
        """Return the names of the slash commands that the agent has advertised."""
        updates = Exchange(self, self.setup).get_updates("available_commands_update", late=True)
        sources = (self.setup.result, *updates.values())
        lists = (get_array(source, "availableCommands") for source in sources)
        return [get_text(command, "name") for commands in lists for command in commands]

    def send_request(self, method: str, expect: Expect = Expect.RESULT, **params: Any) -> Call:
        """Send a request about this session without waiting for its response."""
        self.sent_methods.add(method)
        return self.agent.send_request(method, self.build_params(**params), expect)

    async def call_method(self, method: str, expect: Expect = Expect.RESULT, **params: Any) -> Call:
        """Send a request about this session and wait for its response."""
        return await self.agent.wait_for_response(self.send_request(method, expect, **params))

    async def start_turn(
        self,
        *steps: Step,
        text: str | None = None,
        blocks: Sequence[Message] = (),
        cancel: bool = False,
        expect: Expect = Expect.RESULT,
        **params: Any,
    ) -> "Turn":
        """Prompt with the cue for `steps`, or with `text`. `cancel` cancels in the same write."""
        agent = self.agent
        await agent.require_working_model()
        commands = (get_text(step, "run") or get_text(step, "run", "command") for step in steps)
        self._allowed_commands += filter(None, commands)
        prompt = build_prompt_params(self.id, *blocks, text or cues.prompt(*steps))
        messages = [agent.peer.build_request(PROMPT, prompt | params)]
        if cancel:
            messages.append(build_notification("session/cancel", self.build_params()))
        self.is_cancelled = cancel
        self.turns.append(Turn(self, agent.send_messages(*messages, expect=expect)[0]))
        return self.turns[-1]

    async def send_unchecked_prompt(self, *steps: Step, **options: Any) -> Call:
        """Send a prompt that starts no work if the agent conforms, and wait for its response.

        If the agent reports work after all, that is cancelled.
        """
        turn = await self.start_turn(*steps, expect=Expect.ANY_RESPONSE, **options)
        self.turns.remove(turn)
        await self.agent.wait_for_response(turn.call)
        await self.agent.wait_until_processed()
        if turn.call.ok and turn.message_id not in [other.message_id for other in self.turns]:
            self.cancel_turn()
            await self.agent.wait_optional(lambda: turn.has_ended)
        return turn.call

    async def run_turn(self, *steps: Step, **options: Any) -> "Turn":
        """Start a turn and wait for its end."""
        return await (await self.start_turn(*steps, **options)).wait_for_end()

    def cancel_turn(self, *, keep_requests: bool = False) -> int:
        """Cancel the open turn as a client must, and return the index of the notification.

        With `keep_requests`, the held requests stay pending where the agent has to withdraw them.
        """
        index = self.agent.send_notification("session/cancel", self.build_params())
        self.is_cancelled = True
        if not (keep_requests and self.agent.protocol.agent_cancels_requests):
            self.cancel_permission_requests()
        return index

    def cancel_permission_requests(self) -> None:
        """Respond `cancelled` to the held permission requests, and to all further ones."""
        self.is_cancelled = True
        while self.held_requests:
            self.agent.peer.send_response(self.held_requests.pop(0)["id"], CANCELLED_OUTCOME)

    def allow_permission(self, request: Message) -> Message:
        """Allow once the commands that a cue named, and file tools confined to the roots."""
        tool_call = self.agent.protocol.get_permission_tool_call(request.get("params"))
        if self.turns:
            tool_call = self.turns[-1].tool_calls.get(get_text(tool_call, "toolCallId"), tool_call)
        if command := get_text(request, "params", "subject", "command"):
            tool_call = {"rawInput": {"command": command}}
        is_allowed = is_harmless(tool_call, self.roots, self._allowed_commands)
        return select_option(request, "allow_once" if is_allowed else "reject_once")

    def reject_permission(self, request: Message) -> Message:
        """Reject once."""
        return select_option(request, "reject_once")

    def hold_permission(self, request: Message) -> object:
        """Leave a permission request pending until the turn is cancelled."""
        self.held_requests.append(request)
        return HOLD

    def get_allowed_roots(self, request: Message) -> Sequence[Path]:
        """Return the directories that `request` may access. A terminal runs only cued commands."""
        if request["method"] == "terminal/create":
            command = get_nested(request, "params", "command")
            args = get_array(request, "params", "args")
            commands = add_directory_prefixes(self._allowed_commands, self.cwd)
            if not is_allowed_command([command, *args] if args else command, commands):
                raise RpcError(
                    INVALID_PARAMS, "This client runs only the command that it asked for"
                )
        return self.roots

    async def clean_up(self, is_required: bool) -> None:
        """Cancel the open turn, and close and delete the session if the agent supports that.

        Unless `is_required`, the agent has already hung, and a missing response is not reported.
        """
        agent = self.agent
        open_turns = [turn for turn in self.turns if not turn.has_ended]
        if open_turns and not self.is_cancelled:
            self.cancel_turn()
        self.cancel_permission_requests()
        for turn in open_turns:
            if turn.call.expect is Expect.RESULT:  # The cancellation cases check this response.
                turn.call.expect = Expect.RESULT_OR_REFUSAL
            if is_required:
                await turn.wait_for_end()
            elif not await agent.wait_optional(lambda: turn.has_ended):  # noqa: B023
                return
        for method in ("session/close", "session/delete"):
            is_needed = method not in self.sent_methods and agent.process.sessions[self.id] is self
            if is_needed and agent.supports_feature(method):
                call = self.send_request(method, Expect.RESULT_OR_REFUSAL)
                if is_required:
                    await agent.wait_for_response(call)
                elif not await agent.wait_optional(lambda: call.done):  # noqa: B023
                    return


class Exchange:
    """A request about a session, with the agent's messages about that session until it ends.

    With `late`, the getters also include the messages after the end.
    """

    def __init__(self, session: Session, call: Call) -> None:
        self.session = session
        self.agent = session.agent
        self.call = call

    @property
    def end_index(self) -> int:
        """The index of the message that ended the exchange, or -1."""
        return self.call.response_index

    def iter_messages(self, *, late: bool = False) -> Iterator[tuple[int, Message]]:
        """Yield the agent's requests and notifications with their indexes."""
        transcript = self.agent.peer.transcript
        end = len(transcript) if late or self.end_index < 0 else self.end_index
        for index in self.agent.process.get_session_indexes(self.session.id):
            sender, message, *_ = transcript[index]
            if self.call.index < index < end and sender == AGENT and isinstance(message, dict):
                yield index, message

    def get_requests(self, method: str) -> dict[int, Message]:
        """Return the params of the agent's requests for `method`, by index."""
        messages = self.iter_messages()
        return {
            i: get_object(each, "params") for i, each in messages if each.get("method") == method
        }

    def get_updates(self, *kinds: str, late: bool = False) -> dict[int, Message]:
        """Return the updates of `kinds`, by index."""
        return {
            index: get_object(message, "params", "update")
            for index, message in self.iter_messages(late=late)
            if get_text(message, "params", "update", "sessionUpdate") in kinds
        }

    def get_text(self, kind: str = "agent_message_chunk", *, late: bool = False) -> str:
        """Return the concatenated text of the chunks of `kind`, and of its whole messages."""
        updates = self.get_updates(kind, kind.removesuffix("_chunk"), late=late).values()
        contents = (get_array(each, "content") or [each.get("content")] for each in updates)
        return "".join(get_text(block, "text") for blocks in contents for block in blocks)

    @property
    def tool_calls(self) -> dict[str, Message]:
        """Each tool call by id, merged from its updates and permission requests."""
        reports = self.get_updates(*TOOL_UPDATES)
        for index, params in self.get_requests(PERMISSION).items():
            reports[index] = self.agent.protocol.get_permission_tool_call(params)
        tool_calls: dict[str, Message] = {}
        for _, report in sorted(reports.items()):
            tool_call = tool_calls.setdefault(get_text(report, "toolCallId"), {})
            tool_call.update((key, value) for key, value in report.items() if value)
        return tool_calls

    @property
    def has_completed_tool_call(self) -> bool:
        """Whether any tool call has the status `completed`."""
        return any(tool.get("status") == "completed" for tool in self.tool_calls.values())


class Turn(Exchange):
    """A prompt. The protocol version's turn tracker decides when it ends."""

    def __init__(self, session: Session, call: Call) -> None:
        super().__init__(session, call)
        open_turns = self.agent.process.turn_tracker.get_open_turns(session.id)
        # The tracker does not see a prompt to a process that has been closed.
        self._state = open_turns[-1] if open_turns else protocol.Turn(session.id)
        self.agent.turns[call] = self._state

    @property
    def _outcome(self) -> tuple[Message, Any]:
        return self.agent.protocol.get_turn_outcome(self._state)

    @property
    def message_id(self) -> str | None:
        """The id of the inserted user message (v2)."""
        return self._state.message_id

    @property
    def end_index(self) -> int:
        return self.agent.process.turn_end_indexes.get(self._state, -1)

    @property
    def has_ended(self) -> bool:
        """Whether the turn has ended, with a stop reason or an error."""
        return self._state.has_ended

    @property
    def has_succeeded(self) -> bool:
        """Whether the turn has ended without an error."""
        return self.has_ended and self._outcome[1] is None

    @property
    def stop_reason(self) -> str | None:
        """None while the turn is open, and after an error response."""
        return get_string(self._outcome[0], "stopReason")

    @property
    def error_code(self) -> Any:
        """The code of the error with which the turn ended, or None."""
        return get_nested(self._outcome[1], "code")

    @property
    def failure_notice(self) -> str | None:
        """The failure that Cursor reports in the last chunk of a turn, if any."""
        chunks = list(self.get_updates("agent_message_chunk").values())
        return find_failure_notice(get_text(chunks[-1], "content", "text")) if chunks else None

    def describe_end(self) -> str:
        """Return a noun phrase for the error or result that ended the turn."""
        if (error := self._outcome[1]) is not None:
            return describe_error(error)
        if self.agent.protocol.requires_stop_reason or not self.call.ok:
            return describe_response(self.call)
        return f"the stop reason {self.stop_reason!r}"

    def report_end(self, rule: str, expected: str, *entries: int, clause: str = "") -> None:
        """Record that the way in which the turn ended violates `rule`."""
        entries = (self.call.index, *entries, self.end_index)
        self.agent.report_violation(rule, expected, self.describe_end(), *entries, clause=clause)

    async def wait_for_end(self) -> "Turn":
        """Wait until the turn has ended."""
        await self.wait_until(lambda: False)
        return self

    async def wait_until(self, condition: Condition) -> bool:
        """Wait for `condition` or the end of the turn. Return whether the turn is still open."""
        is_ended_by_response = self.agent.protocol.requires_stop_reason
        description = f"a response to {PROMPT}" if is_ended_by_response else "the end of a turn"
        await self.agent.wait_until(lambda: self.has_ended or condition(), description, self.call)
        return not self.has_ended
