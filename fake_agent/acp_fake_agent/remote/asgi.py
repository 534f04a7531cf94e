"""The parts of ASGI that the server uses."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from acp_harness.transport.remote.endpoint import JSON_TYPE
from acp_harness.wire.framing import MAX_LINE_BYTES, encode
from acp_harness.wire.transcript import Message

AsgiEvent = Mapping[str, Any]


class HttpError(Exception):
    """Ends a request with `status`. `body` is a JSON-RPC response, or a sentence with the cause."""

    def __init__(self, status: int, body: Message | str) -> None:
        super().__init__(status, body)
        self.status = status
        self.body = {"error": body} if isinstance(body, str) else body


class Request:
    """One HTTP request or WebSocket handshake."""

    def __init__(
        self,
        scope: AsgiEvent,
        receive: Callable[[], Awaitable[AsgiEvent]],
        send: Callable[[Any], Awaitable[None]],
    ) -> None:
        self.scope = scope
        self.receive = receive
        self.send = send
        self.is_websocket = scope["type"] == "websocket"
        self.headers: dict[str, str] = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]
        }

    async def read_body(self) -> bytes:
        """Return the request's body. Raises `HttpError` if it is too long."""
        body = bytearray()
        while True:
            event = await self.receive()
            body += event.get("body", b"")
            if len(body) > MAX_LINE_BYTES:
                raise HttpError(413, f"the body is longer than {MAX_LINE_BYTES >> 20} MiB")
            if not event.get("more_body"):
                return bytes(body)

    async def send_headers(self, status: int, headers: Mapping[str, str]) -> None:
        """Start the response."""
        await self._send_response_event("start", status=status, headers=encode_headers(headers))

    async def send_body(self, data: bytes, *, is_last: bool = False) -> None:
        """Send a part of the response's body."""
        await self._send_response_event("body", body=data, more_body=not is_last)

    async def send_response(
        self, status: int, body: Message | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        """Send a complete response, with `body` as JSON."""
        data = b"" if body is None else encode(body)
        content_headers = {"content-type": JSON_TYPE, "content-length": str(len(data))}
        await self.send_headers(status, {**content_headers, **(headers or {})})
        await self.send_body(data, is_last=True)

    async def _send_response_event(self, name: str, **fields: Any) -> None:
        prefix = "websocket." if self.is_websocket else ""
        await self.send({"type": f"{prefix}http.response.{name}", **fields})


def encode_headers(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    """Return `headers` in ASGI's format."""
    return [(name.encode(), value.encode()) for name, value in headers.items()]
