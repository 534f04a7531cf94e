"""Determines the session of each message, for the headers and streams of streamable HTTP."""

from typing import Final, NamedTuple

from acp_harness.wire.json_access import get_nested, get_text
from acp_harness.wire.jsonrpc import get_message_kind
from acp_harness.wire.request_tracker import DuplexRequestTracker
from acp_harness.wire.transcript import CLIENT, Message, Side, get_other_side

CONNECTION_STREAM: Final = ""
"""The session id that stands for the connection's own stream."""
RESTORE_METHODS: Final = ("session/load", "session/resume")
HTTP_STATUS_KEY: Final = "acp-harness/httpStatus"
"""In `error.data` of a response that the transport created for a rejected POST."""

_SESSIONLESS_METHODS: Final = ("session/new", "session/list", "session/options")
_MISSING_SESSION_ID: Final = "missing"
"""Sent for invalid params, which a server would otherwise not pass on to its agent."""


class Route(NamedTuple):
    """The method and session of a message. Those of a response are its request's."""

    method: str = ""
    session_id: str = CONNECTION_STREAM


class SessionRoutes:
    """The routes of one connection's pending requests."""

    def __init__(self) -> None:
        self._pending: DuplexRequestTracker[Route] = DuplexRequestTracker()

    def track_message(self, sender: Side, message: Message, default_session_id: str = "") -> Route:
        """Return the route of `message`. `default_session_id` applies if its params name none."""
        kind = get_message_kind(message)
        if kind == "response":
            return self._pending[get_other_side(sender)].pop(message["id"], coerce=True) or Route()
        method = get_text(message, "method")
        session_id = get_text(message, "params", "sessionId") or default_session_id
        if sender == CLIENT and not session_id and requires_session(method):
            session_id = _MISSING_SESSION_ID
        route = Route(method, session_id)
        if kind == "request":
            self._pending[sender].add(message["id"], route)
        return route

    def awaits_response_on(self, session_id: str) -> bool:
        """Return whether a response of the agent is due on the stream of `session_id`."""
        return any(
            route.session_id == session_id and route.method not in RESTORE_METHODS
            for route in self._pending[CLIENT]
        )


def requires_session(method: str) -> bool:
    """Return whether a POST of the client's `method` needs the `Acp-Session-Id` header."""
    return method.startswith("session/") and method not in _SESSIONLESS_METHODS


def list_opened_sessions(message: Message, route: Route) -> list[str]:
    """Return the sessions that an agent's `message` creates, restores or announces as subagents."""
    session_ids = [get_text(message, "result", "sessionId"), get_announced_subagent(message)]
    if route.method in RESTORE_METHODS and "result" in message:
        session_ids.append(route.session_id)
    return list(filter(None, session_ids))


def get_announced_subagent(message: object) -> str:
    """Return the child's session id if `message` is a `subagent_update`, else the empty string."""
    update = get_nested(message, "params", "update")
    is_announcement = get_text(update, "sessionUpdate") == "subagent_update"
    return get_text(update, "sessionId") if is_announcement else ""


def is_http_rejection(message: object) -> bool:
    """Return whether the transport, and not the agent, created the response `message`."""
    return get_nested(message, "error", "data", HTTP_STATUS_KEY) is not None
