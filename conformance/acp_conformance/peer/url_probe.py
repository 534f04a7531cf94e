"""A URL on loopback that records whether it was fetched."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass

from acp_conformance.peer.errors import CaseSkippedError


@dataclass
class UrlProbe:
    """`is_fetched` becomes true when a request names the path of `url`."""

    url: str = ""
    is_fetched: bool = False


@asynccontextmanager
async def serve_url_probe() -> AsyncIterator[UrlProbe]:
    """Serve an empty page for the duration of the block."""
    probe, path = UrlProbe(), f"/acp-check-{secrets.token_hex(4)}"

    async def handle_request(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError):
            line = await reader.readline()
            probe.is_fetched |= path.encode() in line
            writer.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")

    try:
        server = await asyncio.start_server(handle_request, "127.0.0.1", 0)
    except OSError as error:
        raise CaseSkippedError(f"cannot listen on loopback: {error.strerror}") from None
    with closing(server):
        probe.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}{path}"
        yield probe
