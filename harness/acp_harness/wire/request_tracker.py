"""Pairs JSON-RPC responses with pending requests.

Two ids are equal if they have the same JSON type and value: 7 equals 7.0, but not "7" or `true`.
Pending requests that share an id are paired with its responses in the order of sending.
"""

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from acp_harness.wire.jsonrpc import IdKey, get_message_kind, make_id_key
from acp_harness.wire.transcript import AGENT, CLIENT, Message, Side, get_other_side

T = TypeVar("T")


class RequestTracker(Generic[T]):
    """The pending requests of one sender, each stored as a value of the caller's choice."""

    def __init__(self) -> None:
        self._pending: dict[IdKey, list[T]] = {}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __contains__(self, request_id: Any) -> bool:
        return make_id_key(request_id) in self._pending

    def __iter__(self) -> Iterator[T]:
        """Iterate over a snapshot of the values, oldest id first."""
        return iter([value for values in self._pending.values() for value in values])

    def add(self, request_id: Any, value: T) -> None:
        """Register a request. `request_id` may be any JSON value, and may already be pending."""
        self._pending.setdefault(make_id_key(request_id), []).append(value)
        self._count += 1

    def get(self, request_id: Any) -> T | None:
        """Return the oldest pending request with `request_id`, or None."""
        values = self._pending.get(make_id_key(request_id))
        return values[0] if values else None

    def get_all(self, request_id: Any) -> list[T]:
        """Return every pending request with `request_id`, oldest first."""
        return list(self._pending.get(make_id_key(request_id), ()))

    def pop(self, request_id: Any, *, coerce: bool = False) -> T | None:
        """Remove and return the oldest pending request with `request_id`, or return None.

        With `coerce`, an id that matches nothing is retried in the other JSON type ("7" for 7, or 7
        for "7"). Use it where a peer that converts ids must not leave the caller waiting.
        """
        key = make_id_key(request_id)
        if coerce and key not in self._pending:
            key = _make_coerced_key(request_id)
        if not (values := self._pending.get(key)):
            return None
        if len(values) == 1:
            del self._pending[key]
        self._count -= 1
        return values.pop(0)

    def remove(self, request_id: Any, value: T) -> bool:
        """Remove the request that is stored as `value` (by identity). Return whether it was."""
        key = make_id_key(request_id)
        values = self._pending.get(key, [])
        for index, candidate in enumerate(values):
            if candidate is value:
                del values[index]
                if not values:
                    del self._pending[key]
                self._count -= 1
                return True
        return False

    def clear(self) -> None:
        """Remove all pending requests."""
        self._pending.clear()
        self._count = 0


class DuplexRequestTracker(Generic[T]):
    """One `RequestTracker` for each side of a connection: `tracker[CLIENT]`, `tracker[AGENT]`."""

    def __init__(self) -> None:
        self._trackers: dict[Side, RequestTracker[T]] = {
            CLIENT: RequestTracker(),
            AGENT: RequestTracker(),
        }

    def __getitem__(self, requester: Side) -> RequestTracker[T]:
        return self._trackers[requester]

    def track_message(self, sender: Side, message: Message, value: T) -> T | None:
        """Store `value` if `message` is a request. For a response, pop its request's value."""
        kind = get_message_kind(message)
        if kind == "request":
            self._trackers[sender].add(message["id"], value)
        elif kind == "response":
            return self._trackers[get_other_side(sender)].pop(message["id"])
        return None


def _make_coerced_key(request_id: Any) -> IdKey:
    """Return the key of a numeric string as a number, or of a number as a string."""
    if type(request_id) in (int, float):
        return make_id_key(str(request_id).removesuffix(".0"))
    if type(request_id) is str:
        for convert in (int, float):
            try:
                number = convert(request_id)
            except ValueError:
                continue
            if str(number) == request_id:
                return make_id_key(number)
    return make_id_key(request_id)
