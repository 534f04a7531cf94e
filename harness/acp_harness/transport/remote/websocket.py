"""The WebSocket transport: one message in each text frame."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

import aiohttp

from acp_harness.transport.remote.base import (
    CONNECT_TIMEOUT_SECONDS,
    DisconnectedError,
    RemoteTransport,
    describe_status,
)
from acp_harness.transport.remote.endpoint import Endpoint
from acp_harness.wire.framing import MAX_LINE_BYTES, LimitError, decode

_NORMAL_CLOSE_CODES = (0, aiohttp.WSCloseCode.OK, aiohttp.WSCloseCode.GOING_AWAY)


class WebSocketConnection(NamedTuple):
    """An open WebSocket, and the headers of the server's handshake response."""

    socket: aiohttp.ClientWebSocketResponse
    headers: Mapping[str, str]


@asynccontextmanager
async def connect_websocket(endpoint: Endpoint) -> AsyncIterator[WebSocketConnection]:
    """Perform the handshake. Raises `DisconnectedError` if the server refuses it."""
    responses: list[aiohttp.ClientResponse] = []

    async def inspect_response(session: Any, context: Any, params: Any) -> None:
        responses.append(response := params.response)
        endpoint.store_cookies(response.headers.getall("set-cookie", ()))
        if response.status != 101:  # This also keeps the headers from a redirect's target.
            response.close()
            status = describe_status(response.status)
            raise DisconnectedError(f"refused the WebSocket at {endpoint.address}: {status}")

    trace = aiohttp.TraceConfig()
    trace.on_request_redirect.append(inspect_response)
    trace.on_request_end.append(inspect_response)
    async with aiohttp.ClientSession(trace_configs=[trace]) as session:
        async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
            socket = await session.ws_connect(
                endpoint.http_url,
                headers=endpoint.build_headers(),
                proxy=endpoint.find_proxy(),
                ssl=endpoint.ssl_context or True,
                max_msg_size=MAX_LINE_BYTES,
            )
        yield WebSocketConnection(socket, responses[-1].headers)


class WebSocketTransport(RemoteTransport):
    """Binary frames are ignored, as the draft requires."""

    async def _run_connection(self) -> None:
        async with connect_websocket(self.endpoint) as (socket, _), asyncio.TaskGroup() as group:
            self.is_connected = True
            reader = group.create_task(self._read_frames(socket))
            with suppress(ConnectionError):  # The reader reports the cause.
                async for payload in self._iter_outgoing():
                    await socket.send_str(payload.decode(errors="replace"))
                reader.cancel()
                await socket.close()

    async def _read_frames(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        while True:
            frame = await socket.receive()
            if frame.type is aiohttp.WSMsgType.TEXT:
                await self._deliver_event(decode(data := frame.data.encode()), len(data))
            elif frame.type is not aiohttp.WSMsgType.BINARY:
                raise _build_close_error(frame)


def _build_close_error(frame: aiohttp.WSMessage) -> Exception:
    if frame.type is aiohttp.WSMsgType.CLOSE:
        code = "" if frame.data in _NORMAL_CLOSE_CODES else f" with code {frame.data}"
        reason = f": {frame.extra}" if frame.extra else ""
        return DisconnectedError(f"closed the connection{code}{reason}")
    if getattr(frame.data, "code", None) == aiohttp.WSCloseCode.MESSAGE_TOO_BIG:
        return LimitError(f"a frame is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
    if isinstance(frame.data, Exception):
        return frame.data
    return DisconnectedError("dropped the connection without a close frame")
