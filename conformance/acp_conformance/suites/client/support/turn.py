"""The open turn, in which a case sends requests and updates to the client."""

import itertools
import os
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Final

from acp_conformance.peer import Call, Expect
from acp_conformance.peer.client_launcher.temp_directory import create_temp_directory
from acp_conformance.peer.connection import PING, CaseConnection
from acp_conformance.peer.errors import CaseSkippedError, SharedProcessConflictError
from acp_conformance.peer.formatting import describe_response
from acp_conformance.suites.client.support.client_process import CANCEL_METHODS, ClientProcess
from acp_conformance.suites.client.support.stub_agent import StubAgent, get_session_id
from acp_harness.protocol.builders import (
    build_permission_option,
    build_update,
    build_update_notification,
)
from acp_harness.wire.jsonrpc import METHOD_NOT_FOUND
from acp_harness.wire.transcript import CLIENT, Eof, Message

PERMISSION: Final = "session/request_permission"
DEFAULT_PERMISSION_OPTIONS: Final = (("allow-once", "allow_once"), ("reject-once", "reject_once"))
AUTOMATIC_DECISION_SECONDS: Final = 1.0
"""The time in which a program decides, and a user does not."""


@dataclass
class ObservedClientBehavior:
    """What earlier turns have shown about the client."""

    ping_method: str | None = None
    """A method to which it responds."""
    waits_for_user: bool = False
    exits_after_turn: bool = False


class Turn(CaseConnection):
    """The agent's side of one session. Its prompt, if any, stays open until `end_turn`."""

    def __init__(
        self,
        process: ClientProcess,
        agent: StubAgent,
        session_id: str,
        behavior: ObservedClientBehavior,
    ) -> None:
        super().__init__(agent.peer, process.timeouts, agent.protocol)
        self.process, self.agent, self.session_id = process, agent, session_id
        self.behavior = behavior
        self.expects_cancel = False
        self.has_ended = False
        self._tool_numbers = itertools.count(1)
        self._search_index = (
            process.prompts[0].request_index if process.prompts else self.next_index
        )
        self._cancel_index: int | None = None

    @property
    def cancel_index(self) -> int | None:
        """The index at which the client cancelled the turn or closed its session."""
        while self._cancel_index is None and self._search_index < self.next_index:
            sender, message, *_ = self.peer.transcript[self._search_index]
            if (
                sender == CLIENT
                and isinstance(message, dict)
                and message.get("method") in CANCEL_METHODS
                and get_session_id(message) == self.session_id
            ):
                self._cancel_index = self._search_index
            self._search_index += 1
        return self._cancel_index

    @property
    def is_reusable(self) -> bool:
        """Whether another case can use the turn, with nothing that this one did interfering."""
        is_over = self.has_ended or self.peer.close_reason or self.cancel_index is not None
        return not (is_over or self.is_warning_only) and all(call.done for call in self.calls)

    @cached_property
    def workspace(self) -> Path:
        """A temporary directory in the session's cwd, where a client lets an agent work."""
        cwd = self.agent.roots.get(self.session_id, [""])[0]
        if not os.path.isabs(cwd):
            raise CaseSkippedError("the session has no absolute cwd")
        try:
            return self.process.resources.enter_context(create_temp_directory("acp-check-", cwd))
        except (OSError, ValueError) as error:
            reason = f"cannot create a directory in the cwd: {getattr(error, 'strerror', error)}"
            raise CaseSkippedError(reason, "open the session in a writable directory") from None

    def reset_findings(self) -> None:
        """Forget the previous case."""
        self.calls, self.findings, self.failure_findings, self.exercised = [], [], [], set()

    def has_capability(self, feature: str) -> bool:
        """Return whether the client advertises a named feature or a capability path."""
        return self.agent.supports_feature(feature)

    def build_request(self, method: str, **params: Any) -> Message:
        """Return a request about the session."""
        return self.peer.build_request(method, {"sessionId": self.session_id} | params)

    def build_permission_request(
        self,
        options: Sequence[tuple[str, str]] = DEFAULT_PERMISSION_OPTIONS,
        title: str = "Think",
        **params: Any,
    ) -> Message:
        """Return a request to run a tool that does nothing. `options` are (id, kind) pairs."""
        tool_call = {"toolCallId": f"call-{next(self._tool_numbers)}", "title": title}
        choices = [build_permission_option(id, kind, kind) for id, kind in options]
        build_params = self.agent.protocol.build_permission_params
        defaults = build_params(self.session_id, tool_call | {"kind": "other"}, choices)
        return self.peer.build_request(PERMISSION, defaults | params)

    def build_ping(self) -> Message:
        if self.behavior.ping_method == PERMISSION:
            return self.build_permission_request()
        return self.build_request(PING)

    def send_update(self, kind: str, /, **fields: Any) -> None:
        """Send a `session/update`."""
        self.send_messages(build_update_notification(self.session_id, build_update(kind) | fields))

    def send_chunk(self, content: Message, **fields: Any) -> None:
        """Send a content block as an `agent_message_chunk` with further `fields`."""
        notification = self.agent.build_chunk(self.session_id, content)
        notification["params"]["update"] |= fields
        self.send_messages(notification)

    async def call_session_method(self, method: str, **params: Any) -> Call:
        """Send a request about the session and wait for its response."""
        return await self.wait_for_response(
            *self.send_messages(self.build_request(method, **params))
        )

    async def request_decision(self, request: Message) -> Call:
        """Send a request that a user may have to decide. End the case if it stays pending."""
        output_offset = self.process.client.output_size
        [call] = self.send_messages(request, expect=Expect.NOTHING)
        if not await self.wait_optional(lambda: call.done, AUTOMATIC_DECISION_SECONDS):
            # A client that prompts its user on the terminal may block until it gets an answer.
            ping, description = self.send_ping(Expect.NOTHING), "a decision"
            timeout = self.timeouts.get_timeout(description)
            if await self.wait_optional(lambda: call.done or ping.done, timeout):
                await self.wait_optional(lambda: call.done)
            elif not (self.peer.close_reason or self.is_interrupted()):
                self.timeouts.record_timeout(description)
        if self.peer.close_reason or self.is_interrupted():
            await self.wait_for_response(call)
        if not call.done:
            self.behavior.waits_for_user |= call.method == PERMISSION
            raise _build_pending_skip(call.method)
        if self.process.has_refused:
            await self._check_exit_after_rejection(call, output_offset)
        return call

    async def _check_exit_after_rejection(self, rejection: Call, output_offset: int) -> None:
        """A cancel or the status 0 shows that an exit is deliberate. Any other may be a crash."""
        process = self.process
        if not self.peer.close_reason:
            ping = self.send_ping(Expect.NOTHING)
            if await self.wait_optional(lambda: ping.done) or not self.peer.close_reason:
                return
        await process.wait_optional(lambda: process.has_exited)
        if process.exit_status in (None, 0, -signal.SIGINT) or self.cancel_index is not None:
            return
        is_crash = process.has_crashed or process.client.has_crash_trace(output_offset)
        self.report_violation(
            "permission.answer",
            "the turn to continue after a rejection, or session/cancel before a failing exit",
            self.describe_exit(),
            *(rejection.index, rejection.response_index),
            clause="" if is_crash else "exit",
        )

    async def request_permission(self, request: Message | None = None) -> Call:
        """Send a permission request and wait for the decision."""
        if self.behavior.waits_for_user:
            raise _build_pending_skip(PERMISSION)
        return await self.request_decision(request or self.build_permission_request())

    def require_success(self, call: Call, rule: str) -> None:
        """End the case if `call` failed. A client may refuse an advertised method, not lack it."""
        if call.code == METHOD_NOT_FOUND:
            self.report_response(rule, f"{call.method} to exist, as advertised", call)
        if not call.ok:
            reason = f"the client refused {call.method} with {describe_response(call)}"
            raise CaseSkippedError(reason, "run the client with an option that allows it")

    async def end_turn(self) -> None:
        """End the prompt's turn, and give the client time for what it does next."""
        if self.has_ended:
            return
        self.has_ended = self.expects_cancel = True
        if self.cancel_index is None:
            self.send_messages(self.agent.build_chunk(self.session_id, "Hello."))
        stop_reason = "end_turn" if self.cancel_index is None else "cancelled"
        self.send_messages(
            self.agent.protocol.build_turn_end(self.process.prompts[0].request, stop_reason)
        )
        if self.behavior.exits_after_turn:
            await self.process.wait_optional(lambda: self.process.has_exited)
        else:
            ping = self.send_ping(Expect.NOTHING)
            await self.wait_optional(lambda: ping.done)

    async def resolve_requests(self) -> None:
        """After a cancel or the end of the turn, a client may exit without responding."""
        if not self.has_ended and self.cancel_index is None:
            await super().resolve_requests()

    def is_interrupted(self) -> bool:
        return self.cancel_index is not None and not self.expects_cancel

    def raise_if_interrupted(self) -> None:
        if self.is_interrupted():
            raise SharedProcessConflictError("the client cancelled the turn")

    def describe_exit(self) -> str:
        if self.process.exit_status is None:
            return f"the client closed the connection{self.quote_output()}"
        return f"the client {self.process.client.describe_status()}"

    def quote_output(self) -> str:
        return self.process.client.quote_output()

    def is_exit_legal(self) -> bool:
        """A client may leave at any time, but not at once in place of a response."""
        if self.process.has_crashed:
            return False
        transcript = self.peer.transcript
        pending = [call for call in self.calls if not call.done and call.index < len(transcript)]
        requests = [call for call in pending if call.method != self.behavior.ping_method]
        if not requests or len(pending) == len(self.calls) or self.process.has_refused:
            return True
        end = next(
            (entry for entry in transcript if isinstance(entry.message, Eof)), transcript[-1]
        )
        return end.at - transcript[requests[-1].index].at > AUTOMATIC_DECISION_SECONDS


def _build_pending_skip(method: str) -> CaseSkippedError:
    reason = f"the client leaves {method} pending, as if it waits for its user"
    return CaseSkippedError(reason, "run the client with an option to respond automatically")
