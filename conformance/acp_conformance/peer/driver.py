"""The peer: sends any traffic, valid or not, and records all of it for the checker.

It implements JSON-RPC only. It never repairs, rejects or reorders a message, and it has no
timeouts: callers bound their waits.
"""

import asyncio
import itertools
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from inspect import isawaitable
from typing import Any, Final, Self, TypeAlias

from acp_conformance.peer.timeouts import get_loop_time
from acp_harness.rules import Checker
from acp_harness.transport.base import RawTransport, Transport
from acp_harness.transport.errors import describe_exit, format_tail
from acp_harness.transport.process import STDERR_TAIL, Process
from acp_harness.transport.stdio import ProcessTransport
from acp_harness.wire import jsonrpc
from acp_harness.wire.framing import LimitError, LineSplitter, decode
from acp_harness.wire.json_access import get_nested, get_object
from acp_harness.wire.jsonrpc import METHOD_NOT_FOUND, RequestId, RpcError, get_message_kind
from acp_harness.wire.request_tracker import RequestTracker
from acp_harness.wire.transcript import (
    CLIENT,
    Entry,
    Eof,
    Event,
    Exit,
    Junk,
    Message,
    Side,
    Stderr,
    Transcript,
    get_other_side,
)

HOLD: Final = object()
"""Returned by a handler to leave the request pending, possibly for `Peer.send_response`."""

Handler: TypeAlias = Callable[[Message], Any]
"""Takes a request. Returns its result, `HOLD` or an awaitable of either, or raises `RpcError`."""

MAX_RECORDED_BYTES = 1 << 30
MAX_RECORDED_STDERR = 1 << 20
_ENTRY_OVERHEAD_BYTES = 500
_EXIT_GRACE_SECONDS = 1.0
"""The time allowed between the end of the subject's output and its exit status."""


class PeerDisconnectedError(Exception):
    """The subject's output has ended. The message is a verb phrase: `exited with status 3`."""


class Expect(Enum):
    """The responses that a request may get without a finding from the request accounting."""

    RESULT = auto()
    """A result: the request is valid."""
    RESULT_OR_REFUSAL = auto()
    """A result, or an error that shows a deliberate refusal."""
    ANY_RESPONSE = auto()
    """Any response: the request is meant to fail, and the checker or the case checks the code."""
    NOTHING = auto()
    """Even none: a user may have to decide, or the case checks the response itself."""


@dataclass(eq=False)
class Call:
    """A request that the peer sent. `index` and `response_index` are transcript indexes."""

    request: Message
    index: int
    response: Message | None = None
    response_index: int = -1
    expect: Expect = Expect.RESULT

    @property
    def method(self) -> str:
        """The request's method."""
        return str(self.request["method"])

    @property
    def done(self) -> bool:
        """Whether a response has arrived."""
        return self.response is not None

    @property
    def ok(self) -> bool:
        """Whether a response without an error has arrived."""
        return self.response is not None and self.response.get("error") is None

    @property
    def result(self) -> Message:
        """The result, or an empty object if there is none or it is not an object."""
        return get_object(self.response, "result")

    @property
    def code(self) -> Any:
        """The error code, or None."""
        return get_nested(self.response, "error", "code")


class Peer:
    """Acts as `side` on `transport`. Create it in a running event loop, and always `close` it."""

    def __init__(self, transport: Transport, side: Side = CLIENT) -> None:
        self.transport = transport
        self.side = side
        self.subject_side = get_other_side(side)
        self.transcript: Transcript = []
        self.checker = Checker()
        self.handlers: dict[str, Handler] = {}
        """By method. Any other request gets -32601."""
        self.filter_message: Callable[[Message], Message] = lambda message: message
        """Applied to each message of the subject before it is recorded."""
        self.on_message: Callable[[int, Side, Message], None] = lambda index, sender, message: None
        """Called for each recorded message of either side."""
        self.close_reason: str | None = None
        """How the subject's output ended, once it has."""
        self.stderr_tail = ""
        self.reading = asyncio.Event()
        """Clear it to stop reading the subject's output after the current block."""
        self.last_response_time = 0.0
        """The `get_loop_time` value at the latest response; 0 before the first."""
        self.reading.set()
        self.start_time = get_loop_time()
        self._request_ids = itertools.count(1)
        self._pending_calls: RequestTracker[Call] = RequestTracker()
        self._raw_lines = LineSplitter(sys.maxsize)
        self._raw_writes: list[bytes] = []
        self._sent_eof = self._closed = False
        self._stderr_size = 0
        self._changed = asyncio.Event()
        self._task_error: BaseException | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._start_task(self._read_messages())

    @classmethod
    async def start_process(
        cls, command: Sequence[str], *, cwd: str | None = None, env: Mapping[str, str] | None = None
    ) -> Self:
        """Start an agent and act as its client. Raises `SpawnError`."""
        early_stderr: list[str] = []
        log: Callable[[str], None] = early_stderr.append
        process = await Process.start_process(
            command, cwd=cwd, env=env, on_stderr=lambda text: log(text)
        )
        peer = cls(ProcessTransport(process))
        log = peer.record_stderr
        peer.record_stderr("".join(early_stderr))
        return peer

    def assume_version(self, number: int) -> None:
        """Check the traffic that precedes a handshake as this protocol version. Call it first."""
        self.checker = Checker(default_version=number)
        for entry in self.transcript:
            self.checker.feed(entry)

    def build_request(self, method: str, params: Any = None) -> Message:
        """Return a request with an unused id."""
        return jsonrpc.request(next(self._request_ids), method, params)

    def send_request(self, method: str, params: Any = None) -> Call:
        """Send a request without waiting for its response."""
        return self.send_messages(self.build_request(method, params))[0]

    def send_notification(self, method: str, params: Any = None) -> int:
        """Send a notification, and return its transcript index."""
        self.send_messages(jsonrpc.build_notification(method, params))
        return len(self.transcript) - 1

    def send_response(self, request_id: RequestId, outcome: Any) -> None:
        """Respond to a request of the subject. `outcome` is a result or an `RpcError`."""
        build = jsonrpc.build_error if isinstance(outcome, RpcError) else jsonrpc.build_result
        self.send_messages(build(request_id, outcome))

    def send_messages(self, *messages: Message) -> list[Call]:
        """Send `messages` in one write, and return a call for each request among them."""
        calls = self._record_sent(messages, None)
        self.transport.send(*messages)
        return calls

    def write(self, data: bytes) -> list[Call]:
        """Write raw bytes, and return a call for each request whose line they complete.

        The transcript keeps the exact writes. Send nothing else while a line is incomplete.
        """
        assert isinstance(self.transport, RawTransport)
        self._raw_writes.append(data)
        events = list(map(_decode_sent_line, self._raw_lines.feed(data)))
        calls = self._record_sent(events, self._drain_raw_writes() if events else ())
        self.transport.send_bytes(data)
        return calls

    def send_eof(self) -> None:
        """Close the subject's input. Its output is still read."""
        if not self._sent_eof:
            if remainder := self._raw_lines.close():
                self._record_event(self.side, Junk(remainder, "unended"), self._drain_raw_writes())
            self._sent_eof = True
            self._record_event(self.side, Eof())
            self.transport.send_eof()

    def record_stderr(self, text: str) -> None:
        """Record the subject's stderr. Past `MAX_RECORDED_STDERR`, only `stderr_tail` changes."""
        self.stderr_tail = (self.stderr_tail + text)[-STDERR_TAIL:]
        if text and self._stderr_size < MAX_RECORDED_STDERR:
            self._stderr_size += len(text)
            self._record_event(self.subject_side, Stderr(text))

    async def wait_until(self, condition: Callable[[], object]) -> None:
        """Wait until `condition`, evaluated after each read, is true.

        Raises `PeerDisconnectedError`.
        """
        while not condition():
            if self._task_error:
                raise self._task_error
            if self.close_reason:
                raise PeerDisconnectedError(self.close_reason)
            await self._changed.wait()

    async def wait_optional(self, condition: Callable[[], object], seconds: float) -> bool:
        """Wait until `condition` is true, `seconds` pass or the subject disconnects. Return it."""
        with suppress(TimeoutError, PeerDisconnectedError):
            async with asyncio.timeout(seconds):
                await self.wait_until(condition)
        return bool(condition())

    def notify_waiters(self) -> None:
        """Make each wait re-evaluate its condition, after a change that is not on the wire."""
        self._changed.set()
        self._changed.clear()

    async def wait_for_response(self, call: Call) -> Call:
        """Wait for the response to `call`."""
        await self.wait_until(lambda: call.done)
        return call

    async def close(self, *, eof_grace: float = 0.0) -> None:
        """Send EOF, keep reading for at most `eof_grace` seconds, and terminate the subject."""
        if self._closed:
            return
        try:
            self.send_eof()
            self.reading.set()
            await self.wait_optional(lambda: self._task_error, eof_grace)
        finally:
            self._closed = True
            self._mark_disconnected("was stopped")
            for task in self._tasks:
                task.cancel()
            self.checker.finish()
            await self.transport.close(eof_grace=0)

    def _record_sent(
        self, events: Sequence[Message | Junk], writes: tuple[bytes, ...] | None
    ) -> list[Call]:
        calls = []
        for event in events:
            if isinstance(event, dict) and get_message_kind(event) == "request":
                calls.append(Call(event, len(self.transcript)))
                self._pending_calls.add(event["id"], calls[-1])
            if not self._sent_eof:
                self._record_event(self.side, event, writes)
            writes = writes and ()
        return calls

    def _drain_raw_writes(self) -> tuple[bytes, ...]:
        writes, self._raw_writes = tuple(self._raw_writes), []
        return writes

    def _record_event(
        self, sender: Side, event: Event, writes: tuple[bytes, ...] | None = None
    ) -> None:
        if not self._closed:
            entry = Entry(sender, event, get_loop_time() - self.start_time, writes)
            self.transcript.append(entry)
            self.checker.feed(entry)
            if isinstance(event, dict):
                self.on_message(len(self.transcript) - 1, sender, event)

    async def _read_messages(self) -> None:
        byte_count = 0
        try:
            while await self.reading.wait() and (delivery := await self.transport.receive()):
                byte_count += delivery.byte_count
                if byte_count + _ENTRY_OVERHEAD_BYTES * len(self.transcript) > MAX_RECORDED_BYTES:
                    limit = f"{MAX_RECORDED_BYTES >> 20} MiB"
                    return self._mark_disconnected(f"sent more than the limit of {limit}")
                self._handle_events(delivery)
        except LimitError as error:
            return self._mark_disconnected(f"could not be read: {error}")
        self._record_event(self.subject_side, Eof())
        if (status := await self.transport.wait_for_exit(_EXIT_GRACE_SECONDS)) is not None:
            self._record_event(self.subject_side, Exit(status))
        stderr = format_tail("stderr", self.stderr_tail)
        return self._mark_disconnected(
            self.transport.close_reason or describe_exit(status) + stderr
        )

    def _handle_events(self, events: Iterable[Message | Junk]) -> None:
        # Record the whole block before responding: the subject wrote it without our responses.
        requests = []
        for event in events:
            if isinstance(event, Junk):
                self._record_event(self.subject_side, event)
                continue
            self._record_event(self.subject_side, message := self.filter_message(event))
            kind = get_message_kind(message)
            if kind == "response":
                self._complete_call(message)
            elif kind == "request":
                requests.append(message)
        for request in requests:
            self._dispatch_request(request)
        self.notify_waiters()

    def _complete_call(self, response: Message) -> None:
        """An id of the wrong JSON type still ends the wait, so it is not reported as a timeout."""
        if call := self._pending_calls.pop(response["id"], coerce=True):
            call.response, call.response_index = response, len(self.transcript) - 1
            self.last_response_time = get_loop_time()

    def _dispatch_request(self, request: Message) -> None:
        handler = self.handlers.get(request["method"])
        try:
            outcome = handler(request) if handler else RpcError(METHOD_NOT_FOUND)
        except RpcError as error:
            outcome = error
        if isawaitable(outcome):
            self._start_task(self._await_handler(request, outcome))
        elif outcome is not HOLD:
            self.send_response(request["id"], outcome)

    async def _await_handler(self, request: Message, pending: Awaitable[Any]) -> None:
        try:
            outcome = await pending
        except RpcError as error:
            outcome = error
        if outcome is not HOLD:
            self.send_response(request["id"], outcome)
        self.notify_waiters()

    def _start_task(self, work: Awaitable[None]) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap_task)

    def _reap_task(self, task: "asyncio.Task[None]") -> None:
        """Pass an exception of ours to the waiters, so that it is not reported as a timeout."""
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            self._task_error = task.exception()
            self.notify_waiters()

    def _mark_disconnected(self, reason: str) -> None:
        self.close_reason = self.close_reason or reason
        self.notify_waiters()


def _decode_sent_line(line: bytes) -> Message | Junk:
    try:
        return decode(line)
    except LimitError:
        return Junk(line, "not-json")
