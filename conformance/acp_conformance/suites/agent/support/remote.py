"""What differs when the agent is at a URL: the connection, the cases and the client's services."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NoReturn, TypeVar

from acp_conformance.peer import Peer
from acp_conformance.peer.errors import CaseSkippedError, NotApplicableError
from acp_conformance.run.transport_limits import find_transport_skip
from acp_harness.protocol.transports import TransportKind
from acp_harness.wire.jsonrpc import NOT_FOUND, RpcError

Body = TypeVar("Body", bound=Callable[[Any], Awaitable[None]])


def select_case_body(
    body: Body, rules: Sequence[str], transport: TransportKind
) -> Body | Callable[[Any], Awaitable[None]]:
    """Return `body`, or a body that skips if `transport` can show none of `rules`."""
    skips = [find_transport_skip(rule, transport) for rule in rules]
    if not (skips and all(skips) and (skip := skips[0])):
        return body

    async def skip_case(context: Any) -> None:
        raise (CaseSkippedError if skip.applicable else NotApplicableError)(*skip[1:])

    return skip_case


def deny_local_access(peer: Peer) -> None:
    """Refuse file and terminal requests, whose paths are those of another machine."""

    def refuse_request(request: Any) -> NoReturn:
        raise RpcError(NOT_FOUND, "This client shares no file system with the agent")

    for method in peer.handlers:
        if method.startswith(("fs/", "terminal/")):
            peer.handlers[method] = refuse_request
