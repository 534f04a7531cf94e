"""The names of the transports, for code that depends on their guarantees."""

from typing import Final, Literal, TypeAlias

TransportKind: TypeAlias = Literal["stdio", "websocket", "http"]

_KINDS_BY_SCHEME: Final[dict[str, TransportKind]] = {
    "ws": "websocket",
    "wss": "websocket",
    "http": "http",
    "https": "http",
}


def get_transport_kind(program: str) -> TransportKind:
    """Return the transport to `program`, which is a URL or the first word of a command."""
    scheme, separator, _ = program.strip().partition("://")
    return _KINDS_BY_SCHEME.get(scheme.lower(), "stdio") if separator else "stdio"
