"""The streamable HTTP transport: a POST for each message, and server-sent events in return.

The connection and each session have one event stream. Messages keep their order only within a
stream. Each POST waits for the status of the previous one, so the agent reads ours in order.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any, Final

import httpx2

from acp_harness.transport.remote.base import DisconnectedError, RemoteTransport, describe_status
from acp_harness.transport.remote.endpoint import (
    CONNECTION_ID_HEADER,
    EVENT_STREAM_TYPE,
    JSON_TYPE,
    SESSION_ID_HEADER,
    Endpoint,
)
from acp_harness.transport.remote.http_client import HttpClient, HttpResponse
from acp_harness.transport.remote.routing import (
    CONNECTION_STREAM,
    HTTP_STATUS_KEY,
    RESTORE_METHODS,
    Route,
    SessionRoutes,
    get_announced_subagent,
    list_opened_sessions,
)
from acp_harness.wire.framing import MAX_LINE_BYTES, decode
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, RpcError, build_error, get_message_kind
from acp_harness.wire.transcript import AGENT, CLIENT, Junk, Message

REPLAY_IDLE_SECONDS = 0.1
"""A replay on another stream than its response counts as complete after this long a pause."""
_MAX_REPLAY_WAIT_SECONDS: Final = 10.0
_STREAM_TIMEOUT_SECONDS: Final = 1.0
"""The wait for a stream's end, or for its headers, which may come only with its first event."""
_CANCEL_INTERVAL_SECONDS: Final = 0.25


@dataclass
class _EventStream:
    has_status: asyncio.Event = field(default_factory=asyncio.Event)
    event_count: int = 0
    is_paused: bool = False
    """Its reader waits for `receive` to be called."""


class StreamableHttpTransport(RemoteTransport):
    """A request that the server rejects with an HTTP status gets a local error response."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._client = HttpClient(endpoint)
        self._connection_id = ""
        self._routes = SessionRoutes()
        self._streams: dict[str, _EventStream] = {}
        self._root_ids: dict[str, str] = {}
        """The top-level session of each subagent."""
        self._tasks: set[asyncio.Task[object]] = set()
        self._session_readers: set[asyncio.Task[object]] = set()
        self._failure: asyncio.Future[BaseException] = asyncio.Future()

    async def _run_connection(self) -> None:
        async with aclosing(self._client):
            self._start_task(self._post_outgoing())
            try:
                raise await self._failure
            finally:
                await self._stop_tasks(0)
                if self._connection_id:
                    self._start_task(self._client.send_request("DELETE", self._build_headers()))
                    await self._stop_tasks(_STREAM_TIMEOUT_SECONDS)

    def _start_task(self, coroutine: Coroutine[Any, Any, object]) -> asyncio.Task[object]:
        """Run `coroutine`. Its exception ends the connection."""

        def reap_task(task: asyncio.Task[object]) -> None:
            self._tasks.discard(task)
            self._session_readers.discard(task)
            if not task.cancelled() and (error := task.exception()) and not self._failure.done():
                self._failure.set_result(error)

        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(reap_task)
        return task

    async def _stop_tasks(self, grace_seconds: float) -> None:
        loop = asyncio.get_running_loop()

        def cancel_tasks(tasks: list[asyncio.Task[object]]) -> None:
            # anyio can swallow a cancellation that arrives while it connects, so it is repeated.
            if running := [task for task in tasks if task.cancel()]:
                loop.call_later(_CANCEL_INTERVAL_SECONDS, cancel_tasks, running)

        while self._tasks:
            loop.call_later(grace_seconds, cancel_tasks, list(self._tasks))
            await asyncio.wait(self._tasks)

    async def _post_outgoing(self) -> None:
        async for payload in self._iter_outgoing():
            await self._post_payload(payload)
        raise DisconnectedError("closed the connection")

    def _build_headers(self, session_id: str = CONNECTION_STREAM) -> dict[str, str]:
        headers = {CONNECTION_ID_HEADER: self._connection_id, SESSION_ID_HEADER: session_id}
        return {name: value for name, value in headers.items() if value}

    async def _post_payload(self, payload: bytes) -> None:
        message = event if isinstance(event := decode(payload), dict) else {}
        route = self._routes.track_message(CLIENT, message)
        if self._connection_id and get_message_kind(message) == "request":
            stream = self._open_stream(route.session_id)
            with suppress(TimeoutError):
                await asyncio.wait_for(stream.has_status.wait(), _STREAM_TIMEOUT_SECONDS)
            stream.has_status.set()
        headers = self._build_headers(route.session_id) | {"content-type": JSON_TYPE}
        response = await self._client.send_request("POST", headers, payload)
        self.is_connected = True
        is_handshake = route.method == "initialize" and not self._connection_id
        if is_handshake:
            self._connection_id = response.headers.get(CONNECTION_ID_HEADER, "")
        body = decode(response.body)
        is_response = isinstance(body, dict) and "jsonrpc" in body and "id" in body
        if isinstance(body, dict) and is_response and body["id"] == message.get("id"):
            if is_handshake and "result" in body and not self._connection_id:
                raise DisconnectedError("answered initialize without an Acp-Connection-Id header")
            await self._handle_event(body, len(response.body), CONNECTION_STREAM)
        elif is_handshake or response.status >= 300:
            await self._handle_rejection(message, route, response)
        if is_handshake and self._connection_id:
            self._open_stream(CONNECTION_STREAM)

    async def _handle_rejection(
        self, message: Message, route: Route, response: HttpResponse
    ) -> None:
        """End the connection, unless the rejection concerns only one request or invalid input."""
        kind, status = get_message_kind(message), describe_status(response.status)
        if route.method == "initialize" and not self._connection_id:
            cause = status if response.status >= 300 else f"{status} without a JSON-RPC response"
            raise DisconnectedError(f"refused the connection at {self.endpoint.address}: {cause}")
        is_connection_lost = response.status in (401, 403) or (
            response.status == 404 and not route.session_id
        )
        is_invalid_input = kind != "response" and response.status in (400, 404)
        if kind == "request" and not is_connection_lost:
            detail = response.body[:200].decode(errors="replace")
            data = {HTTP_STATUS_KEY: response.status, "body": detail}
            error = RpcError(INTERNAL_ERROR, f"the server rejected the POST with {status}", data)
            await self._handle_event(build_error(message["id"], error), 0, route.session_id)
        elif is_connection_lost or not is_invalid_input:
            subject = f"the response to {route.method}" if kind == "response" else route.method
            raise DisconnectedError(f"rejected {subject or 'a message'} with {status}")

    def _open_stream(self, session_id: str) -> _EventStream:
        if session_id not in self._streams:
            self._streams[session_id] = _EventStream()
            reader = self._start_task(self._run_stream(session_id))
            if session_id:
                self._session_readers.add(reader)
        return self._streams[session_id]

    async def _run_stream(self, session_id: str) -> None:
        stream = self._streams[session_id]
        headers = self._build_headers(session_id) | {"accept": EVENT_STREAM_TYPE}
        async with self._client.open_response("GET", headers) as response:
            stream.has_status.set()
            if (status := response.status_code) == 200:
                await self._read_events(response, session_id)
        del self._streams[session_id]
        # A server may not know a session until it has been restored. The next request retries.
        if status != 200 and not (session_id and status == 404):
            raise DisconnectedError(f"refused an event stream with {describe_status(status)}")
        if not session_id:
            self._streams[session_id] = stream  # It must not be opened again.
            if self._session_readers:
                await asyncio.wait(self._session_readers, timeout=_STREAM_TIMEOUT_SECONDS)
            raise DisconnectedError("closed the connection")
        if status == 200 and self._routes.awaits_response_on(session_id):
            await asyncio.sleep(_STREAM_TIMEOUT_SECONDS)  # It may be on the connection's stream.
            if self._routes.awaits_response_on(session_id) and session_id not in self._streams:
                raise DisconnectedError("closed a session's event stream with a request pending")

    async def _read_events(self, response: httpx2.Response, session_id: str) -> None:
        stream = self._streams[session_id]
        async for event in httpx2.EventSource(response, max_event_size=MAX_LINE_BYTES):
            if event.event == "message" and (data := event.data.encode()):
                stream.event_count += 1
                stream.is_paused = True
                await self._handle_event(decode(data), len(data), session_id)
                stream.is_paused = False

    async def _handle_event(self, event: Message | Junk, byte_count: int, stream_id: str) -> None:
        if isinstance(event, dict):
            route = self._routes.track_message(AGENT, event, stream_id)
            for session_id in list_opened_sessions(event, route):
                self._open_stream(session_id)
            if child_id := get_announced_subagent(event):
                self._root_ids[child_id] = self._root_ids.get(route.session_id, route.session_id)
            if route.method in RESTORE_METHODS and "result" in event:
                await self._wait_for_replay(route.session_id, stream_id)
        await self._deliver_event(event, byte_count)

    async def _wait_for_replay(self, root_id: str, response_stream_id: str) -> None:
        """Delay a restore's response until the other streams of the session's tree are idle."""

        def list_streams() -> list[_EventStream]:
            return [
                stream
                for id, stream in self._streams.items()
                if id != response_stream_id and self._root_ids.get(id, id) == root_id
            ]

        with suppress(TimeoutError):
            async with asyncio.timeout(_MAX_REPLAY_WAIT_SECONDS):
                idle_count = 0
                # Several intervals, in case the event loop was blocked during one.
                while idle_count < 4 and (streams := list_streams()):
                    event_counts = [stream.event_count for stream in streams]
                    await asyncio.sleep(REPLAY_IDLE_SECONDS / 4)
                    streams = list_streams()
                    is_idle = event_counts == [stream.event_count for stream in streams] and all(
                        stream.has_status.is_set() and not stream.is_paused for stream in streams
                    )
                    idle_count = idle_count + 1 if is_idle else 0
