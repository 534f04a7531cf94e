"""JSON-RPC with one agent over a `Transport`: the reader task, requests, turns and shutdown."""

import asyncio
import copy
import itertools
import re
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any, Final, NamedTuple, Protocol

from acp_harness.client.errors import (
    AgentDiedError,
    AgentError,
    AgentTimeoutError,
    AuthRequiredError,
    ClientClosedError,
    ConnectionLostError,
    ProtocolError,
)
from acp_harness.client.flow_control import CallbackQueue, FlowController
from acp_harness.client.pending_requests import (
    IncomingRequest,
    OutgoingRequest,
    RequestHandler,
    fail_future,
)
from acp_harness.client.transcript_recorder import TranscriptRecorder, log
from acp_harness.protocol import V1, ProtocolVersion, Turn
from acp_harness.protocol.builders import build_permission_result
from acp_harness.transport.base import Delivery, Transport
from acp_harness.transport.chunk_batches import ChunkBatch
from acp_harness.transport.errors import ClientError, format_tail
from acp_harness.transport.process import STDERR_TAIL
from acp_harness.wire import jsonrpc
from acp_harness.wire.framing import LimitError, encode
from acp_harness.wire.json_access import get_nested, get_object, get_text
from acp_harness.wire.jsonrpc import AUTH_REQUIRED, INTERNAL_ERROR, REQUEST_CANCELLED, RpcError
from acp_harness.wire.request_tracker import RequestTracker
from acp_harness.wire.transcript import AGENT, CLIENT, Eof, Exit, Junk, Message

CANCELLED_RESULTS: Final[dict[str, Message]] = {
    "session/request_permission": build_permission_result(None),
    "elicitation/create": {"action": "cancel"},
}
"""The results that dismiss a request for user input, by method."""

_EXIT_TIMEOUT_SECONDS = 1.0
_LEADING_TOKEN = re.compile(r"^\S{0,2048}")

ResultConverter = Callable[[Any], Any]


class NotificationReceiver(Protocol):
    """Receives the agent's notifications from the reader task. No method may block."""

    def handle_notification(self, message: Message) -> None:
        """Process one notification."""

    def handle_update(self, message: Message) -> None:
        """Like `handle_notification`, for a `session/update` that is valid by the schema."""

    def handle_chunk_batch(self, batch: ChunkBatch) -> None:
        """Process updates that differ from the previous one only in their text."""

    def finish_read(self, byte_count: int, *, had_request_or_response: bool) -> None:
        """Process the end of one read from the transport."""


class TurnObserver(Protocol):
    """Is told of the end of one turn, in two steps. No method may block."""

    def set_outcome(self, outcome: Turn | ClientError) -> None:
        """Called before the next message is processed."""

    def finish_turn(self) -> None:
        """Called once the callbacks for the read that ended the turn are queued."""


class GracePeriods(NamedTuple):
    """The seconds that an agent has to exit after EOF, and then after SIGTERM."""

    eof: float = 2.0
    term: float = 2.0


class Connection:
    """Created before its transport, so others can refer to it. `attach_transport` starts it."""

    def __init__(
        self,
        recorder: TranscriptRecorder,
        grace: GracePeriods,
        on_junk: Callable[[bytes], object] | None,
    ) -> None:
        self.flow = FlowController()
        self.should_pause = self.flow.should_pause
        self.wait_for_capacity = self.flow.wait_for_capacity
        self.incoming: RequestTracker[IncomingRequest] = RequestTracker()
        self.transport: Transport | None = None
        self._recorder = recorder
        self._grace = grace
        self._on_junk = on_junk
        self._outgoing: RequestTracker[OutgoingRequest] = RequestTracker()
        self._turn_observers: dict[Turn, TurnObserver] = {}
        self._ended_observers: list[TurnObserver] = []
        self._close_reason: ClientError | None = ClientClosedError(
            "the client has not been started"
        )
        self._reader: asyncio.Task[None] | None = None
        self._had_request_or_response = False
        self.set_version(V1)

    @property
    def alive(self) -> bool:
        """Whether requests can be sent."""
        transport = self.transport
        return self._close_reason is None and bool(transport and transport.exit_status is None)

    def attach_transport(
        self, transport: Transport, receiver: NotificationReceiver, handler: RequestHandler
    ) -> None:
        """Start reading from `transport`. After `close` it may be called again with another."""
        self.transport, self._receiver, self._request_handler = transport, receiver, handler
        self._close_reason, self._is_closing = None, False
        self._request_ids = itertools.count(1)
        self._last_junk = ""
        self.flow.context = copy_context()
        self.flow.set_backpressure(enabled=True)
        self._reader = asyncio.create_task(self._run_reader(transport))

    def set_version(self, version: ProtocolVersion) -> None:
        """Use the negotiated `version` from now on."""
        self.version = version
        self.turn_tracker = version.create_turn_tracker()

    def require_open(self) -> None:
        """Raise the error that ended the connection, if there is one."""
        if self._close_reason:
            raise copy.copy(self._close_reason)

    def send_notification(self, method: str, params: Any = None) -> None:
        """Send a notification. It is dropped if the connection has ended."""
        if method == "session/cancel":
            self.turn_tracker.handle_cancel(get_text(params, "sessionId"))
        self._send_message(jsonrpc.build_notification(method, params))

    async def send_request(
        self,
        method: str,
        params: Any,
        timeout: float | None,
        convert_result: ResultConverter | None = None,
        queue: CallbackQueue | None = None,
    ) -> Any:
        """Send a request and return its result. A timeout or cancellation cancels the request.

        `convert_result` runs before the next message is processed. While `queue` is busy, the
        reader may pause although the response is outstanding.
        """
        future = asyncio.get_running_loop().create_future()

        def resolve_future(response: Message) -> None:
            try:
                if response.get("error") is not None:
                    raise self.build_agent_error(method, response["error"])
                result = response.get("result")
                future.set_result(convert_result(result) if convert_result else result)
            except Exception as error:
                fail_future(future, error)

        request_id = self._start_request(method, params, OutgoingRequest(future, resolve_future))
        waiter = self.flow.add_waiter(queue)
        try:
            await asyncio.wait([future], timeout=timeout)
            if not future.done():
                raise self.build_timeout_error(f"answer {method}", timeout)
            return future.result()
        finally:
            self.flow.remove_waiter(waiter)
            if future.cancel():
                self._outgoing.pop(request_id)
                if method not in ("initialize", "session/prompt"):
                    self.send_notification("$/cancel_request", {"requestId": request_id})

    def start_turn(self, params: Message, observer: TurnObserver) -> Turn:
        """Send `session/prompt`, and return its turn."""

        def track_response(response: Message) -> None:
            self._resolve_turns(self.turn_tracker.handle_response(turn, response))

        request_id = self._start_request(
            "session/prompt", params, OutgoingRequest(None, track_response)
        )
        turn = self.turn_tracker.start_turn(params["sessionId"], request_id)
        self._turn_observers[turn] = observer
        return turn

    def process_arrived_messages(self) -> None:
        """Process what the transport has already received, even while the reader is paused.

        None of it can be a reaction to the next message that is sent.
        """
        if not self.transport or self._close_reason:
            return
        try:
            if delivery := self.transport.poll():
                self.flow.context.copy().run(self.handle_delivery, delivery)
        except Exception as error:
            self._fail_pending(_build_read_error(error))
            self.transport.abort()

    def handle_delivery(self, delivery: Delivery) -> None:
        """Record and dispatch the messages of one read. Each stage is faster in its own loop."""
        events: list[Message | Junk | ChunkBatch] = []
        self._had_request_or_response = False
        try:
            events += delivery.iter_batched()
        finally:  # The messages before a `LimitError` are processed too.
            self._dispatch_events(events, self._recorder.record_events(AGENT, events))
            self._receiver.finish_read(
                delivery.byte_count, had_request_or_response=self._had_request_or_response
            )
            if self._ended_observers:
                self._finish_turns()

    def track_update(self, session_id: str, update: Message) -> None:
        """End the turns that `update` ends. Call it after the session has processed `update`."""
        if turns := self.turn_tracker.handle_update(session_id, update):
            self._resolve_turns(turns)

    def build_agent_error(self, method: str, error: Any) -> AgentError:
        """Return the redacted exception for the JSON-RPC `error`, which may be malformed."""
        redacted = self._recorder.redactor.redact_json(error)
        fields = get_object(redacted) or {"data": redacted}
        code = fields["code"] if type(fields.get("code")) is int else INTERNAL_ERROR
        message = get_text(fields, "message") or RpcError(code).message
        error_class = AuthRequiredError if code == AUTH_REQUIRED else AgentError
        return error_class(code, message, fields.get("data"), method)

    def build_timeout_error(self, action: str, timeout: float | None) -> AgentTimeoutError:
        """Return the error for an agent that did not complete `action`, with its last output."""
        stderr_tail = self.transport.stderr_tail if self.transport else ""
        details = format_tail("stray output", self._redact_tail(self._last_junk), 200)
        details += format_tail("stderr", self._redact_tail(stderr_tail))
        return AgentTimeoutError(f"the agent did not {action} within {timeout:g} s{details}")

    async def close(self) -> None:
        """Fail all pending requests and turns, and close the transport."""
        transport, reader = self.transport, self._reader
        if not (transport and reader):
            return
        if not self._close_reason:
            for request in self.incoming:
                request.send_error(RpcError(REQUEST_CANCELLED))
            self._recorder.record_event(CLIENT, Eof())
        self._is_closing = True
        self._fail_pending(ClientClosedError("the client is closed"))
        self.flow.discard_jobs()
        try:
            transport.send_eof()
            await asyncio.wait([reader], timeout=self._grace.eof)
            await transport.close(term_grace=self._grace.term)
            await asyncio.wait([reader])
        finally:
            transport.abort()

    def _start_request(self, method: str, params: Any, request: OutgoingRequest) -> int:
        self.require_open()
        request_id = next(self._request_ids)
        self._send_message(jsonrpc.request(request_id, method, params))
        self._outgoing.add(request_id, request)
        return request_id

    def _resolve_turns(self, turns: Sequence[Turn]) -> None:
        for turn in turns:
            self._set_turn_outcome(turn, turn)

    def _set_turn_outcome(self, turn: Turn, outcome: Turn | ClientError) -> None:
        if observer := self._turn_observers.pop(turn, None):
            observer.set_outcome(outcome)
            self._ended_observers.append(observer)

    def _finish_turns(self) -> None:
        while self._ended_observers:
            self._ended_observers.pop(0).finish_turn()

    def _redact_tail(self, tail: str) -> str:
        """Redact `tail`. If it was truncated, drop its first token: it may be part of a secret."""
        if len(tail) >= STDERR_TAIL:
            tail = _LEADING_TOKEN.sub("", tail)
        return self._recorder.redactor.redact_text(tail)

    def _send_message(self, message: Message) -> None:
        if self.transport and not self._close_reason:
            self.transport.send(message)  # First, so that the agent runs while the checker does.
            self._recorder.record_event(CLIENT, message)

    def _fail_pending(self, error: ClientError) -> None:
        self._close_reason = self._close_reason or error
        self.flow.set_backpressure(enabled=False)
        for future, _ in self._outgoing:
            if future:
                fail_future(future, copy.copy(self._close_reason))
        self._outgoing.clear()
        for turn in list(self._turn_observers):
            self._set_turn_outcome(turn, copy.copy(self._close_reason))
        self._finish_turns()
        for request in self.incoming:
            request.cancel_handler()

    async def _run_reader(self, transport: Transport) -> None:
        exit_watcher = asyncio.create_task(self._watch_exit(transport))
        try:
            await transport.forward(self)
            self._recorder.record_event(AGENT, Eof())
            timeout = self._grace.eof if self._is_closing else _EXIT_TIMEOUT_SECONDS
            status = await transport.wait_for_exit(timeout)
            if transport.close_reason:
                self._fail_pending(ConnectionLostError(transport.close_reason))
            self._fail_pending(AgentDiedError(status, self._redact_tail(transport.stderr_tail)))
        except Exception as error:
            self._fail_pending(_build_read_error(error))
        finally:
            self._fail_pending(ClientClosedError("the client has stopped reading"))
            exit_watcher.cancel()
            status = await transport.close(term_grace=self._grace.term)
        if status is not None:
            self._recorder.record_event(AGENT, Exit(status))
        self._recorder.run_final_checks()

    async def _watch_exit(self, transport: Transport) -> None:
        await transport.wait_for_exit()
        self.flow.set_backpressure(enabled=False)

    def _dispatch_events(
        self, events: list[Message | Junk | ChunkBatch], are_valid_updates: list[bool]
    ) -> None:
        for event, is_valid_update in zip(events, are_valid_updates, strict=True):
            if isinstance(event, dict):
                if self._is_closing:
                    continue
                if is_valid_update:
                    self._receiver.handle_update(event)
                else:
                    self._dispatch_message(event)
            elif isinstance(event, Junk):
                self._report_junk(event.data)
            elif self._is_closing:
                continue
            elif is_valid_update or _is_update(event.first):
                self._receiver.handle_chunk_batch(event)
            else:
                for message in event.iter_messages():
                    self._dispatch_message(message)

    def _dispatch_message(self, message: Message) -> None:
        kind = jsonrpc.get_message_kind(message)
        if kind == "other" or message.get("jsonrpc") != jsonrpc.VERSION:
            self._report_junk(encode(message)[:-1])
        elif kind == "notification":
            if message["method"] == "$/cancel_request":
                self._cancel_incoming(get_nested(message, "params", "requestId"))
            self._receiver.handle_notification(message)
        else:
            self._had_request_or_response = True
            if kind == "request":
                IncomingRequest(message, self._request_handler, self._send_message, self.incoming)
            elif request := self._outgoing.pop(message["id"], coerce=True):
                request.on_response(message)

    def _cancel_incoming(self, request_id: Any) -> None:
        for request in self.incoming.get_all(request_id):
            if self.version.agent_cancels_requests and request.method in CANCELLED_RESULTS:
                request.send_result(CANCELLED_RESULTS[request.method])
            else:
                request.send_error(RpcError(REQUEST_CANCELLED))

    def _report_junk(self, line: bytes) -> None:
        text = line.strip()[-4 * STDERR_TAIL :].decode(errors="replace")
        self._last_junk = text or self._last_junk
        if self._on_junk:
            try:
                self._on_junk(line)
            except Exception:
                log.exception("on_junk failed")


def _is_update(message: Message) -> bool:
    is_notification = message.get("jsonrpc") == jsonrpc.VERSION and "id" not in message
    return is_notification and message.get("method") == "session/update"


def _build_read_error(error: Exception) -> ClientError:
    if isinstance(error, LimitError):
        return ProtocolError(f"the agent's output is refused: {error}")
    log.error("reading from the agent failed", exc_info=error)  # For example MemoryError.
    return ClientError(f"reading from the agent failed: {type(error).__name__}")
