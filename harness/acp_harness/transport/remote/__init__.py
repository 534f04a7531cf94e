"""The client side of WebSocket and streamable HTTP, as the draft of the ACP project defines them.

The HTTP libraries are imported only when a transport is opened.
"""

from importlib.util import find_spec

from acp_harness.transport.errors import MissingExtraError
from acp_harness.transport.remote.base import RemoteTransport
from acp_harness.transport.remote.endpoint import Endpoint


def require_libraries(endpoint: Endpoint) -> None:
    """Raise `MissingExtraError` unless the libraries for `endpoint` are installed."""
    if endpoint.kind == "http" and not (find_spec("httpx2") and find_spec("h2")):
        raise MissingExtraError(
            "streamable HTTP needs an extra: pip install 'acp-harness[http]', or use a ws:// URL"
        )


def open_transport(endpoint: Endpoint) -> RemoteTransport:
    """Start to connect to `endpoint`. A failure ends the transport and sets its `close_reason`."""
    require_libraries(endpoint)
    if endpoint.kind == "websocket":
        from acp_harness.transport.remote.websocket import WebSocketTransport

        return WebSocketTransport(endpoint)
    from acp_harness.transport.remote.streamable_http import StreamableHttpTransport

    return StreamableHttpTransport(endpoint)
