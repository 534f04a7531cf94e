"""A reverse proxy for one HTTP MCP server on loopback, which reports each JSON text it forwards."""

import asyncio
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web
from yarl import URL

from acp_fake_agent.record.pipes import start_thread
from acp_harness.cassette.parser import MAX_MESSAGE_BYTES
from acp_harness.wire.framing import LineSplitter

_HOP_HEADERS = frozenset(
    {"host", "connection", "keep-alive", "content-length", "transfer-encoding", "content-encoding"}
    | {"accept-encoding"}
)


def start_http_proxy(
    url: str, observe_request: Callable[[bytes], None], observe_response: Callable[[bytes], None]
) -> str:
    """Serve on a free loopback port until the process exits, and return the proxy's URL."""
    listener = socket.create_server(("127.0.0.1", 0))
    upstream = urlsplit(url)
    address = f"127.0.0.1:{listener.getsockname()[1]}"

    async def forward_request(request: web.BaseRequest) -> web.StreamResponse:
        body = await request.read()
        response = web.StreamResponse(status=502)
        with suppress(aiohttp.ClientError, ConnectionError):
            observe_request(body)
            async with aiohttp.request(
                request.method,
                URL(f"http://{upstream.netloc}{request.raw_path}", encoded=True),
                headers=_filter_headers(request.headers),
                data=body or None,
                timeout=aiohttp.ClientTimeout(),
            ) as reply:
                response = web.StreamResponse(
                    status=reply.status, headers=_filter_headers(reply.headers)
                )
                await _copy_body(reply, request, response, observe_response)
        return response

    async def serve_requests() -> None:
        application = web.Application(client_max_size=MAX_MESSAGE_BYTES)
        application.router.add_route("*", "/{path:.*}", forward_request)
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await asyncio.Event().wait()

    start_thread(asyncio.run, serve_requests())
    return upstream._replace(netloc=address).geturl()


async def _copy_body(
    reply: aiohttp.ClientResponse,
    request: web.BaseRequest,
    response: web.StreamResponse,
    observe_response: Callable[[bytes], None],
) -> None:
    """Report each message before the agent receives it, so that the recorded order is causal."""
    if reply.content_type != "text/event-stream":
        observe_response(body := await reply.read())
        await response.prepare(request)
        await response.write(body)
        return
    await response.prepare(request)
    splitter = LineSplitter(2**62)
    async for block in reply.content.iter_any():
        for line in splitter.feed(block):
            if line.startswith(b"data:"):
                observe_response(line.removeprefix(b"data:"))
        await response.write(block)


def _filter_headers(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _HOP_HEADERS]
