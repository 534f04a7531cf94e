"""HTTP requests to one endpoint, over HTTP/2 where the server has it.

It uses httpx's transports directly, because httpx's client logs each URL with its token.
"""

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Final, NamedTuple

import httpx2

from acp_harness.transport.remote.base import CONNECT_TIMEOUT_SECONDS
from acp_harness.transport.remote.endpoint import Endpoint
from acp_harness.wire.framing import MAX_LINE_BYTES, LimitError

_KEEPALIVE_SECONDS: Final = 2.0
"""Below the usual 5 s of servers, so that no POST is sent on a connection that is being closed."""


class HttpResponse(NamedTuple):
    """A response that has been read completely."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    http_version: str


class HttpClient:
    """Adds the endpoint's headers and cookies to each request, and follows no redirect."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._proxy = endpoint.find_proxy()
        # TLS negotiates the version. In cleartext, the first request tries HTTP/2.
        self._allows_http1 = endpoint.uses_tls or self._proxy is not None
        self._has_response = False
        self._shared_pool: httpx2.AsyncHTTPTransport | None = None

    async def aclose(self) -> None:
        """Close the connections of all requests but GET."""
        if pool := self._shared_pool:
            self._shared_pool = None
            await pool.aclose()

    async def send_request(
        self, method: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> HttpResponse:
        """Return the complete response. Raises `LimitError` if its body is too long."""
        content = bytearray()
        async with self.open_response(method, headers, body) as response:
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > MAX_LINE_BYTES:
                    limit = f"{MAX_LINE_BYTES >> 20} MiB"
                    raise LimitError(f"a response is longer than the limit of {limit}")
        status, version = response.status_code, response.http_version
        return HttpResponse(status, response.headers, bytes(content), version)

    @asynccontextmanager
    async def open_response(
        self, method: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[httpx2.Response]:
        """Yield the response as soon as its headers have arrived."""
        all_headers = {"user-agent": "acp-harness", **self._endpoint.build_headers(), **headers}
        request = httpx2.Request(
            method,
            self._endpoint.http_url,
            headers={
                name.encode(): value.encode("latin-1", "replace")
                for name, value in all_headers.items()
            },
            content=body,
            extensions={"timeout": {"connect": CONNECT_TIMEOUT_SECONDS}},
        )
        # httpcore can leave the data of one HTTP/2 stream unread while it waits for that of an idle
        # one. Each event stream therefore has its own connection, which also isolates backpressure.
        async with AsyncExitStack() as stack:
            try:
                response = await self._get_pool(method, stack).handle_async_request(request)
            except Exception as error:  # h2's own exceptions are not always converted.
                is_unreachable = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
                if self._allows_http1 or self._has_response or is_unreachable:
                    raise
                response = None
            if response is None:  # An HTTP/1.1 server rejects the preface, before the request.
                await self.aclose()
                self._allows_http1 = True
                response = await self._get_pool(method, stack).handle_async_request(request)
            stack.push_async_callback(response.aclose)
            response.request, self._has_response = request, True
            self._endpoint.store_cookies(response.headers.get_list("set-cookie"))
            yield response

    def _get_pool(self, method: str, stack: AsyncExitStack) -> httpx2.AsyncHTTPTransport:
        """Return the shared pool, or for a GET a new one that `stack` closes."""
        if method == "GET":
            stack.push_async_callback((pool := self._create_pool()).aclose)
            return pool
        self._shared_pool = self._shared_pool or self._create_pool()
        return self._shared_pool

    def _create_pool(self) -> httpx2.AsyncHTTPTransport:
        return httpx2.AsyncHTTPTransport(
            # In cleartext the context is unused, and the default one would load every CA.
            verify=self._endpoint.ssl_context or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            http1=self._allows_http1,
            http2=True,
            proxy=self._proxy,
            limits=httpx2.Limits(keepalive_expiry=_KEEPALIVE_SECONDS),
        )
