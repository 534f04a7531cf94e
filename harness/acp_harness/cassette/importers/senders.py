"""Decides which side sent each message of a log."""

from collections.abc import Iterable
from itertools import count
from typing import Any, NamedTuple

from acp_harness.cassette.importers.formats import LogRecord
from acp_harness.protocol import VERSIONS
from acp_harness.wire.json_access import get_object, get_text
from acp_harness.wire.jsonrpc import get_message_kind
from acp_harness.wire.request_tracker import DuplexRequestTracker
from acp_harness.wire.transcript import AGENT, CLIENT, Event, Message, Side, get_other_side

_SIDES: tuple[Side, ...] = (CLIENT, AGENT)
_METHOD_SENDERS = {
    name: method.sender for version in VERSIONS.values() for name, method in version.methods.items()
}
_RESULT_KEYS = {
    AGENT: frozenset({"protocolVersion", "sessionId", "stopReason", "sessions", "configOptions"}),
    CLIENT: frozenset({"outcome", "content", "terminalId", "truncated", "exitCode", "action"}),
}


class _Request(NamedTuple):
    number: int
    """Orders the requests of both sides."""
    method: str


class SenderResolver:
    """Attributes the records of one log, in order.

    `records` is a first pass over the same log. It shows which side wrote the log and whether both
    sides are in it, and is read only as far as necessary.
    """

    def __init__(self, records: Iterable[LogRecord]) -> None:
        self._author: Side = CLIENT
        self._pending: DuplexRequestTracker[_Request] = DuplexRequestTracker()
        self._numbers = count()
        self._marker_senders: set[tuple[str, Side]] = set()
        sides: set[Side] = set()
        directions = set()
        handshake_sides: list[Side] = []
        has_turn = False
        self._is_concatenated = False
        for record in records:
            sender = None if record.response else _infer_sender(record.event)
            if sender and not sides and record.direction in ("sent", "received"):
                self._author = sender if record.direction == "sent" else get_other_side(sender)
            sides.update([sender] if sender else [])
            directions.update([record.direction] if isinstance(record.event, dict) else [])
            if side := _get_handshake_side(record.event):
                handshake_sides.append(side)
                # A turn between the halves of the handshake indicates `cat stdin.log stdout.log`.
                self._is_concatenated = (
                    has_turn and side != handshake_sides[0] and not record.direction
                )
            has_turn |= get_text(record.event, "method") in ("session/prompt", "session/update")
            if len(sides) > 1 or (sides and len(directions) > 1):
                break
        self.only_side = sides.pop() if len(sides) == len(directions) == 1 else None
        if self._is_concatenated:
            self.only_side = handshake_sides[0]

    def starts_connection(self, record: LogRecord) -> bool:
        """Return whether `record` is the first message that the log has of a handshake."""
        if self._is_concatenated:
            self.only_side = _get_handshake_side(record.event) or self.only_side
        if self.only_side == AGENT:
            return is_initialize_result(record.event)
        # In Zed's export, the response also names the method.
        is_from_agent = self._get_stated_sender(record) == AGENT
        return get_text(record.event, "method") == "initialize" and not is_from_agent

    def forget_requests(self) -> None:
        self._pending = DuplexRequestTracker()

    def resolve_record(self, record: LogRecord) -> tuple[Side, Event]:
        """Return the sender and the event of `record`."""
        event = record.event
        sender = self._get_stated_sender(record)
        if not isinstance(event, dict):
            return sender or AGENT, event
        sender = sender or _infer_sender(event)
        if sender and record.marker is not None and len(self._marker_senders) <= len(_SIDES):
            self._marker_senders.add((record.marker, sender))
        sender = sender or self._get_marker_sender(record.marker)
        sender = sender or self.only_side or self._guess_sender(event)
        method = get_text(event, "method")
        if record.response:
            request = self._pending[get_other_side(sender)].get(event["id"])
            is_paired = request is not None and request.method == method
            if is_paired or _METHOD_SENDERS.get(method) == get_other_side(sender):
                event = record.response
        self._pending.track_message(sender, event, _Request(next(self._numbers), method))
        return sender, event

    def _get_stated_sender(self, record: LogRecord) -> Side | None:
        if record.direction == "sent":
            return self._author
        return get_other_side(self._author) if record.direction == "received" else record.direction

    def _get_marker_sender(self, marker: str | None) -> Side | None:
        """Return the sender for `marker`, if so far each side has had exactly one of its own."""
        senders = dict(self._marker_senders)
        is_bijective = len(self._marker_senders) == len(set(senders.values())) == len(_SIDES)
        return senders.get(marker) if is_bijective and marker is not None else None

    def _guess_sender(self, message: Message) -> Side:
        """Attribute an extension message, or a response whose result does not name its sender."""
        kind = get_message_kind(message)
        if kind == "response":
            return get_other_side(self._find_requester(message.get("id")))
        if message.get("method") == "$/cancel_request":
            return self._find_requester(get_object(message, "params").get("requestId"))
        is_agent_working = any(self._pending[CLIENT])
        return CLIENT if kind == "request" and not is_agent_working else AGENT

    def _find_requester(self, request_id: Any) -> Side:
        """Return the side with `request_id` pending; if both, the one that sent it last."""
        return max(_SIDES, key=lambda side: self._pending[side].get(request_id) or (-1, ""))


def is_initialize_result(event: Event) -> bool:
    return "protocolVersion" in get_object(event, "result")


def _get_handshake_side(event: Event) -> Side | None:
    """Return the sender of an `initialize` request or result, or None for another event."""
    if is_initialize_result(event):
        return AGENT
    return CLIENT if get_text(event, "method") == "initialize" else None


def _infer_sender(event: Event) -> Side | None:
    """Return the only side that may send `event`, or None if both may."""
    if method := get_text(event, "method"):
        return _METHOD_SENDERS.get(method)
    keys = get_object(event, "result").keys()
    return next((side for side in (AGENT, CLIENT) if _RESULT_KEYS[side] & keys), None)
