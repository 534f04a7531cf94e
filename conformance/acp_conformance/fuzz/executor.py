"""Sends one case to a process, write by write, and waits for every response that is due."""

import asyncio
import time
from collections.abc import Callable
from typing import Final, Literal, NamedTuple, TypeAlias

from acp_conformance.fuzz import messages
from acp_conformance.fuzz.case import PAUSE_SECONDS, Case, Line, Pacing, get_params, merge_params
from acp_conformance.fuzz.connection import TargetConnection, get_new_sessions
from acp_conformance.fuzz.input_errors import BAD_PARAMS, UNTERMINATED, classify_input_error
from acp_conformance.fuzz.input_features import is_large_string_id
from acp_conformance.fuzz.pipe import has_unread_bytes
from acp_conformance.fuzz.timeouts import FULL_DROP_SECONDS
from acp_conformance.peer import Call
from acp_conformance.peer.formatting import describe_response
from acp_harness.rules.values import format_value
from acp_harness.wire.jsonrpc import get_message_kind, make_id_key
from acp_harness.wire.transcript import Message

SPIN_COUNT: Final = 20
"""The number of polls for a write to be read, before yielding to the event loop."""
FENCE_DELAY_SECONDS: Final = 0.02
PIPE_CAPACITY: Final = 4096
"""The smallest capacity of a pipe, in bytes."""

_EXCLUSIVE_METHODS: Final = ("session/load", "session/resume", "session/close")

FailureType: TypeAlias = Literal["exit", "timeout", "wrong-id", "endless-turn"]


class TargetFailure(Exception):
    """The subject exited, timed out or responded with a wrong id. `call` or its turn is pending."""

    def __init__(self, type: FailureType, got: str, call: Call | None = None) -> None:
        super().__init__(got)
        self.type, self.got, self.call = type, got, call


class SentLine(NamedTuple):
    """A line of the case, with its call if a response is due, and its input error if any."""

    line: Line
    call: Call | None
    input_error: str | None

    @property
    def is_malformed(self) -> bool:
        """Whether it is not even a valid JSON-RPC request or notification."""
        return self.input_error not in (None, BAD_PARAMS)


class CaseExecutor:
    """Executes one case on one process. With `full_timeout`, every timeout is evidence."""

    def __init__(self, connection: TargetConnection, *, full_timeout: bool) -> None:
        self.connection = connection
        self.full_timeout = full_timeout
        self.sent: list[SentLine] = []
        self.fences: list[Call] = []
        self.start_index = connection.next_index
        self._peer = connection.peer
        self._timeouts = connection.timeouts
        self._calls: list[Call] = []
        self._buffered_lines: list[tuple[Line, str | None]] = []
        self._buffer = b""
        self._byte_count = 0
        self._delayed_subject = False
        """True after an optional wait expired, which makes the case's latencies meaningless."""
        self._last_id: object = None

    @property
    def new_sessions(self) -> list[str]:
        """The ids of the sessions that the case has created."""
        return get_new_sessions(self._calls)

    async def execute_case(self, case: Case) -> None:
        """Raises `TargetFailure`."""
        reader_pause = None
        if any(is_large_string_id(line.message.get("id")) for line in case):
            self._peer.reading.clear()
            reader_pause = asyncio.create_task(self._insert_pause())
            reader_pause.add_done_callback(lambda _: self._peer.reading.set())
        try:
            for line in case:
                if self.connection.supports_method(line.method) and await self._prepare_line(line):
                    await self._send_line(line)
            await self._wait_for_responses()
            if self.sent and self.sent[-1].input_error == UNTERMINATED:
                await self._wait_for_disconnect()
            elif self.full_timeout or not (self.sent and self.sent[-1].call):
                await self._send_fence()
        finally:
            if reader_pause:
                reader_pause.cancel()
        self._record_latencies()

    async def clean_up_sessions(self, session_ids: list[str]) -> None:
        """Raises `TargetFailure` if a request to close or delete a session gets no response."""
        if self.connection.has_sent_eof:
            return
        timeout = self._timeouts.response if self.full_timeout else self._timeouts.optional
        if call := await self.connection.clean_up_sessions(session_ids, timeout):
            raise self._build_failure(f"none within {timeout:.3g} s", call)

    async def _insert_pause(self) -> None:
        """The pause lasts at least `PAUSE_SECONDS`, by which `load_case` recognizes it."""
        await asyncio.sleep(PAUSE_SECONDS)
        if self._timeouts.pause > PAUSE_SECONDS:
            await self._peer.transport.wait_for_exit(self._timeouts.pause - PAUSE_SECONDS)

    async def _prepare_line(self, line: Line) -> bool:
        """Wait for the responses that must precede `line`. Return False if it has no session."""
        index = messages.get_session_index(line.message)
        if index is not None and index >= len(self._get_sessions()):
            await self._wait_for_responses()
            if index >= len(self._get_sessions()):
                return False
        session = None if index is None else self._get_sessions()[index]
        pending = [call.request for call in self._get_pending_calls()]
        pending += [buffered.message for buffered, _ in self._buffered_lines]
        if any(_conflicts_with(line, session, request) for request in pending):
            await self._wait_for_responses()
        return True

    def _get_sessions(self) -> list[str]:
        return self.connection.sessions + self.new_sessions

    def _get_pending_calls(self) -> list[Call]:
        return list(filter(self._is_pending, self._calls))

    def _is_pending(self, call: Call) -> bool:
        """In v2 a turn outlasts the response to its prompt."""
        turn = self.connection.get_turn(call)
        return not call.done or (turn is not None and not turn.has_ended)

    def _get_pending_methods(self) -> list[str]:
        return [call.method for call in self._get_pending_calls()]

    def _fill_placeholders(self, line: Line) -> Line:
        if isinstance(line.content, bytes):
            return line
        message = self.connection.fill_placeholders(line.content, self._get_sessions())
        if messages.is_plain_id(message.get("id")):
            message = message | {"id": self._peer.build_request("")["id"]}
        if "id" in message:
            self._last_id = message["id"]
        elif (
            messages.is_plain_id(get_params(message).get("requestId")) and self._last_id is not None
        ):
            message = merge_params(message, requestId=self._last_id)
        return line._replace(content=message)

    async def _send_line(self, line: Line) -> None:
        connection, filled = self.connection, self._fill_placeholders(line)
        session = str(get_params(filled.message).get("sessionId"))
        if line.method in messages.TURN_ENDING_METHODS:
            connection.cancelled_sessions.add(session)
        elif line.method == messages.PROMPT:
            connection.cancelled_sessions.discard(session)
        connection.holds_requests |= line.pacing == "request"
        input_error = classify_input_error(line, connection.protocol)
        connection.has_sent_invalid_input |= input_error is not None
        *parts, last = filled.writes()
        for index, part in enumerate(parts):
            self._buffer += part
            await self._flush_buffer()
            if line.paused and not index:
                await self._wait_until_read()
                await self._insert_pause()
        self._buffer += last
        self._buffered_lines.append((filled, input_error))
        if line.pacing == "wait":
            await self._wait_for_responses()
        elif line.pacing != "merge":
            await self._flush_buffer()
            await self._wait_for_message(line.pacing)

    async def _flush_buffer(self) -> None:
        data, self._buffer = self._buffer, b""
        if not data:
            return
        await self._wait_until_read()
        self._byte_count += len(data)
        self.connection.sent_byte_count += len(data)
        calls = {call.index: call for call in self.connection.write(data)}
        complete_count = sum(bool(line.terminator) for line, _ in self._buffered_lines)
        first_index = self.connection.next_index - complete_count
        for index, (line, input_error) in enumerate(self._buffered_lines, first_index):
            call = calls.get(index) if input_error in (None, BAD_PARAMS) else None
            self.sent.append(SentLine(line, call, input_error))
            self._calls += [call] if call else []
        self._buffered_lines = []
        self.connection.is_mid_line = not data.endswith(b"\n")

    async def _wait_until_read(self) -> None:
        """Without this wait, the kernel would join consecutive writes into one read."""
        spin_count, deadline = 0, None
        while has_unread_bytes(self.connection.input_descriptor) or not await self._drain_queue():
            spin_count += 1
            if spin_count < SPIN_COUNT:
                time.sleep(1e-6)  # The event loop cannot sleep for less than a millisecond.
                continue
            timeout = self._get_silence_timeout(self.full_timeout)
            deadline = deadline or time.monotonic() + timeout
            if self._peer.close_reason or time.monotonic() > deadline:
                raise self._build_failure(f"its input was not read for {timeout:.3g} s")
            await asyncio.sleep(0.001)

    async def _drain_queue(self) -> bool:
        """Return whether nothing is queued on our side, as a write larger than the pipe can be."""
        if self._byte_count < PIPE_CAPACITY:
            return True
        try:
            async with asyncio.timeout(0.001):
                await self._peer.transport.drain()
        except TimeoutError:
            return False
        return not has_unread_bytes(self.connection.input_descriptor)

    async def _wait_for_message(self, pacing: Pacing) -> None:
        self.connection.release_responses()
        start_index = self.connection.next_index

        def has_arrived() -> bool:
            kinds = list(map(get_message_kind, self._get_subject_messages(start_index)))
            return self._is_complete() or (
                "request" in kinds if pacing == "request" else bool(kinds)
            )

        if pacing != "send":
            timeout = self._get_silence_timeout(full_timeout=False)
            self._delayed_subject |= not await self.connection.wait_optional(has_arrived, timeout)

    async def _wait_for_responses(self) -> None:
        """Wait for all pending calls. A fence distinguishes a dropped request from a hang."""
        await self._flush_buffer()
        connection = self.connection
        connection.holds_requests = False
        connection.release_responses()
        latency = self._timeouts.estimate_latency(self._get_pending_methods())

        def is_decided() -> bool:
            return self._is_complete() or self._find_stray_response() is not None

        await connection.wait_optional(
            is_decided, min(FENCE_DELAY_SECONDS + latency, FULL_DROP_SECONDS)
        )
        if self._is_complete():
            return
        await self._send_fence(self._is_complete)
        timeout = self._timeouts.get_drop_timeout(
            latency,
            full_timeout=self.full_timeout,
            is_overtaken=all(map(self._is_like_probe, self._get_pending_methods())),
        )
        await connection.wait_optional(is_decided, timeout)
        if not self._is_complete():
            await self._send_fence(self._is_complete)
        if pending := self._get_pending_calls():
            if stray := self._find_stray_response():
                response = describe_response(Call(pending[0].request, 0, stray))
                got = f"{response} with the id {format_value(stray['id'])}"
                raise TargetFailure("wrong-id", got, pending[0])
            raise self._build_failure(
                f"none within {timeout:.3g} s, although later requests got one"
            )

    def _is_complete(self) -> bool:
        return not any(map(self._is_pending, self._calls))

    def _is_like_probe(self, method: str) -> bool:
        return (
            method.startswith(messages.EXTENSION_PREFIX)
            or method == self.connection.probe["method"]
        )

    async def _send_fence(self, is_unneeded: Callable[[], bool] = lambda: False) -> None:
        """Send the probe and wait for its response, which shows that earlier input was read."""
        await self._wait_until_read()
        fence = self.connection.send_template(self.connection.probe)
        self.fences.append(fence)
        timeout = self._get_silence_timeout(self.full_timeout)
        if not await self.connection.wait_optional(lambda: fence.done or is_unneeded(), timeout):
            raise self._build_failure(f"no response to any request for {timeout:.3g} s")
        await self.clean_up_sessions(get_new_sessions([fence]))

    async def _wait_for_disconnect(self) -> None:
        self._peer.send_eof()
        self.connection.has_sent_eof = True
        timeout = min(FULL_DROP_SECONDS * (2 if self.full_timeout else 1), self._timeouts.response)
        if not await self.connection.wait_optional(lambda: self._peer.close_reason, timeout):
            raise TargetFailure("timeout", f"the connection was still open after {timeout:g} s")

    def _build_failure(self, timeout_text: str, call: Call | None = None) -> TargetFailure:
        call = call or next(iter(self._get_pending_calls()), None)
        if self._peer.close_reason:
            return TargetFailure("exit", self.connection.describe_exit(), call)
        return TargetFailure(
            "endless-turn" if call and call.done else "timeout", timeout_text, call
        )

    def _get_silence_timeout(self, full_timeout: bool) -> float:
        latency = self._timeouts.estimate_latency(self._get_pending_methods(), self._byte_count)
        return self._timeouts.get_silence_timeout(latency, full_timeout=full_timeout)

    def _record_latencies(self) -> None:
        if self._byte_count < PIPE_CAPACITY and not self._delayed_subject:
            transcript = self._peer.transcript
            for call in self._calls:
                seconds = (
                    transcript[self.connection.get_end_index(call)].at - transcript[call.index].at
                )
                self._timeouts.record_method_latency(call.method, seconds)

    def _get_subject_messages(self, start_index: int) -> list[Message]:
        return [
            message
            for sender, message, *_ in self._peer.transcript[start_index:]
            if sender != self._peer.side and isinstance(message, dict)
        ]

    def _find_stray_response(self) -> Message | None:
        """Return the first response in this case to an id that the case did not send."""
        if any(sent.is_malformed for sent in self.sent):
            return None
        sent_ids = {
            make_id_key(message["id"])
            for sender, message, *_ in self._peer.transcript[self.start_index :]
            if sender == self._peer.side and isinstance(message, dict) and "id" in message
        }
        for message in self._get_subject_messages(self.start_index):
            if (
                get_message_kind(message) == "response"
                and make_id_key(message["id"]) not in sent_ids
            ):
                return message
        return None


def _conflicts_with(line: Line, session: str | None, request: Message) -> bool:
    """Return whether the protocol leaves `line` undefined while `request` is pending."""
    line_id = line.message.get("id", 1)
    if "id" in request and not messages.is_plain_id(line_id) and str(line_id) == str(request["id"]):
        return True
    if session is None or get_params(request).get("sessionId") != session or "id" not in request:
        return False
    if request.get("method") == messages.PROMPT:
        return line.method not in messages.TURN_ENDING_METHODS
    return request.get("method") in _EXCLUSIVE_METHODS
