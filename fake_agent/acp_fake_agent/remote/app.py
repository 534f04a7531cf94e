"""The ASGI application: WebSocket and streamable HTTP on one path, with an agent per connection."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine
from typing import Any, Final

from acp_fake_agent.remote.access import check_access
from acp_fake_agent.remote.asgi import AsgiEvent, HttpError, Request, encode_headers
from acp_fake_agent.remote.connection import ServerConnection
from acp_harness.transport.base import Transport
from acp_harness.transport.errors import describe_exit
from acp_harness.transport.remote.endpoint import (
    CONNECTION_ID_HEADER,
    EVENT_STREAM_TYPE,
    JSON_TYPE,
    SESSION_ID_HEADER,
)
from acp_harness.transport.remote.routing import CONNECTION_STREAM, requires_session
from acp_harness.wire.framing import LimitError, decode, encode
from acp_harness.wire.json_access import get_text
from acp_harness.wire.jsonrpc import INVALID_REQUEST, PARSE_ERROR, RpcError, build_error
from acp_harness.wire.transcript import Message

PATH: Final = "/acp"
FAULTS: Final = ("remote.connection-id", "remote.frames", "remote.status-codes")
"""The faults of the server itself. All others are those of its agents."""


class AgentApp:
    """Calls `start_agent` for each connection. `faults` are names from `FAULTS`."""

    def __init__(
        self,
        start_agent: Callable[[], Awaitable[Transport]],
        token: str,
        faults: Collection[str] = (),
    ) -> None:
        self.connections: dict[str, ServerConnection] = {}
        self.exit_statuses: set[int | None] = set()
        self._start_agent = start_agent
        self._token = token
        self._faults = faults

    async def __call__(self, scope: AsgiEvent, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            return
        request = Request(scope, receive, send)
        handlers = {
            "POST": self._handle_post,
            "GET": self._handle_get,
            "DELETE": self._handle_delete,
            None: self._handle_websocket,
        }
        try:
            # Read first: an HTTP/2 server may fail on data for a request that it has answered.
            body = b"" if request.is_websocket else await request.read_body()
            check_access(request, self._token)
            if scope["path"] != PATH:
                raise HttpError(404, f"the endpoint is {PATH}")
            if scope.get("method") not in handlers:
                raise HttpError(405, "the method must be POST, GET or DELETE")
            await handlers[scope.get("method")](request, body)
        except HttpError as error:
            is_faulty = "remote.status-codes" in self._faults and error.status in (406, 415)
            await request.send_response(400 if is_faulty else error.status, error.body)

    async def close(self) -> None:
        """End all connections and their agents."""
        connections = list(self.connections.values())
        for connection in connections:
            connection.request_close()
        await asyncio.gather(*(connection.task for connection in connections))

    async def _open_connection(self, *, is_http: bool) -> ServerConnection:
        connection = ServerConnection(await self._start_agent(), is_http=is_http)
        self.connections[connection.id] = connection

        def remove_connection(task: "asyncio.Task[int | None]") -> None:
            del self.connections[connection.id]
            self.exit_statuses.add(None if task.cancelled() else task.result())

        connection.task.add_done_callback(remove_connection)
        return connection

    def _get_connection(self, request: Request) -> ServerConnection:
        if CONNECTION_ID_HEADER not in request.headers:
            raise HttpError(400, "the Acp-Connection-Id header is missing")
        connection = self.connections.get(request.headers[CONNECTION_ID_HEADER])
        if not (connection and connection.is_http):
            raise HttpError(404, "the Acp-Connection-Id is unknown")
        return connection

    async def _handle_post(self, request: Request, body: bytes) -> None:
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != JSON_TYPE:
            raise HttpError(415, f"Content-Type must be {JSON_TYPE}")
        message = _parse_message(body)
        method = get_text(message, "method")
        if (
            method == "initialize"
            and "id" in message
            and CONNECTION_ID_HEADER not in request.headers
        ):
            await self._handle_initialize(request, message)
            return
        connection = self._get_connection(request)
        header, parameter = (
            request.headers.get(SESSION_ID_HEADER, ""),
            get_text(message, "params", "sessionId"),
        )
        if requires_session(method) and not header:
            raise HttpError(400, "the Acp-Session-Id header is missing")
        if header and parameter.isascii() and parameter not in ("", header):
            raise HttpError(400, "the Acp-Session-Id header differs from params.sessionId")
        connection.forward_message(message, header)
        await request.send_response(202)

    async def _handle_initialize(self, request: Request, message: Message) -> None:
        connection = await self._open_connection(is_http=True)
        connection.forward_message(message)
        if (response := await asyncio.shield(connection.initialize_response)) is None:
            raise HttpError(502, f"the agent {describe_exit(await connection.task)}")
        await request.send_response(200, response, {CONNECTION_ID_HEADER: connection.id})

    async def _handle_get(self, request: Request, body: bytes) -> None:
        if EVENT_STREAM_TYPE not in request.headers.get("accept", "").lower():
            raise HttpError(406, f"Accept must include {EVENT_STREAM_TYPE}")
        connection = self._get_connection(request)
        # Any session id is accepted, because clients open the stream before `session/load`.
        stream_id = request.headers.get(SESSION_ID_HEADER, CONNECTION_STREAM)
        if stream_id in connection.open_streams:
            raise HttpError(409, "the stream already has a reader")

        async def send_events() -> None:
            headers = {"content-type": EVENT_STREAM_TYPE, "cache-control": "no-cache"}
            await request.send_headers(200, headers)
            async for payloads in connection.iter_output(stream_id):
                await request.send_body(b"".join(b"data: %b\n\n" % data for data in payloads))
            await request.send_body(b"", is_last=True)

        async def wait_for_disconnect() -> None:
            await request.receive()

        with connection.attach_reader(stream_id):
            await _run_until_first_returns(send_events(), wait_for_disconnect())

    async def _handle_delete(self, request: Request, body: bytes) -> None:
        connection = self._get_connection(request)
        connection.request_close()
        await asyncio.shield(connection.task)
        await request.send_response(202)

    async def _handle_websocket(self, request: Request, body: bytes) -> None:
        await request.receive()
        connection = await self._open_connection(is_http=False)

        async def send_frames() -> None:
            async for payloads in connection.iter_output(CONNECTION_STREAM):
                for payload in payloads:
                    text = payload.decode(errors="replace")
                    await request.send({"type": "websocket.send", "text": text})
            status = await asyncio.shield(connection.task)
            failure = {"code": 1011, "reason": f"the process {describe_exit(status)}"}
            await request.send({"type": "websocket.close", **(failure if status else {})})

        async def receive_frames() -> None:
            while (event := await request.receive())["type"] == "websocket.receive":
                self._handle_frame(connection, event)

        headers = (
            {} if "remote.connection-id" in self._faults else {CONNECTION_ID_HEADER: connection.id}
        )
        try:
            with connection.attach_reader(CONNECTION_STREAM):
                await request.send({"type": "websocket.accept", "headers": encode_headers(headers)})
                await _run_until_first_returns(send_frames(), receive_frames())
        finally:
            connection.request_close()

    def _handle_frame(self, connection: ServerConnection, event: AsgiEvent) -> None:
        if event.get("text") is None and "remote.frames" not in self._faults:
            return
        try:
            connection.forward_message(
                _parse_message(event.get("bytes") or (event.get("text") or "").encode())
            )
        except HttpError as error:
            connection.enqueue_output(encode(error.body)[:-1])


def _parse_message(data: bytes) -> Message:
    """Return the JSON object in `data`. Raises `HttpError` with the JSON-RPC error response."""
    try:
        event = decode(data)
    except LimitError as error:
        raise HttpError(400, build_error(None, RpcError(INVALID_REQUEST, str(error)))) from None
    if isinstance(event, dict):
        return event
    code = INVALID_REQUEST if event.reason in ("batch", "not-object") else PARSE_ERROR
    raise HttpError(400, build_error(None, RpcError(code)))


async def _run_until_first_returns(*coroutines: Coroutine[Any, Any, None]) -> None:
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(coroutine) for coroutine in coroutines]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
