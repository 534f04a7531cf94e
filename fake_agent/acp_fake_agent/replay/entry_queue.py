"""The remaining entries of one recorded process, parsed lazily.

Each step is in two queues: the recorded order, and its lane. Each session is one lane. Order within
a lane is causal; order between lanes may be incidental, and a client may deviate from it.
"""

from collections import deque
from collections.abc import Iterator
from itertools import dropwhile, takewhile
from typing import Any, Final

from acp_fake_agent.replay.raw_output import may_contain_effect_method
from acp_harness.cassette.placeholders import may_have_placeholders
from acp_harness.wire.json_access import get_string
from acp_harness.wire.jsonrpc import Kind, get_message_kind, make_id_key
from acp_harness.wire.lazy_codec import decode
from acp_harness.wire.request_tracker import DuplexRequestTracker
from acp_harness.wire.transcript import (
    AGENT,
    CLIENT,
    Effect,
    Entry,
    Eof,
    Exit,
    FileChange,
    FileRead,
    get_other_side,
)

CONNECTION: Final = 0
"""The lane of client requests without a `sessionId`, and of their responses."""
_UNASSIGNED: Final = 1  # The lane of entries outside any request, which are never reordered.
_BATCH_SIZE = 1000

Lane = str | int


class Step:
    """One entry and its replay state."""

    __slots__ = (
        *("at", "event", "kind", "lane", "live_id", "played", "entry_index", "received"),
        *("request", "sender", "live_params", "has_volatile_result", "is_terminal_effect"),
    )

    def __init__(self, entry: Entry, entry_index: int) -> None:
        self.sender = entry.sender
        self.event: Any = entry.message
        self.at = entry.at
        self.entry_index = entry_index
        self.kind: Kind = get_message_kind(self.event) if type(self.event) is dict else "other"
        self.lane: Lane = _UNASSIGNED
        self.request: Step | None = None
        self.live_id: Any = None
        self.live_params: Any = None
        self.received = self.played = False
        self.has_volatile_result = False
        """Whether any `result` matches this response of the client's."""
        self.is_terminal_effect = False
        """Whether a command in the client's terminal made this file change or commit."""

    @property
    def is_awaited(self) -> bool:
        return self.sender == CLIENT and not self.received

    @property
    def is_file_event(self) -> bool:
        return isinstance(self.event, FileChange | FileRead)

    @property
    def method(self) -> str:
        """The method of this request or notification, or of the request that it responds to."""
        call = self.request or self
        return str(call.event["method"]) if call.kind in ("request", "notification") else ""


def get_lane(message: Any) -> Lane:
    session_id = get_string(message, "params", "sessionId")
    return CONNECTION if session_id is None else session_id


def _is_git_effect(event: Any) -> bool:
    return type(event) is Effect and event.kind == "git"


class EntryQueue:
    """A queue of steps. `entries` may hold session updates as raw JSON, which is not parsed."""

    def __init__(self, entries: Iterator[Entry | bytes]) -> None:
        self._entries = entries
        self._next_index = 0
        self._order: deque[Step] = deque()
        self._lanes: dict[Lane, deque[Step]] = {}
        self._pending_requests: DuplexRequestTracker[Step] = DuplexRequestTracker()
        self._client_closed = False
        self.exits_unprompted = False
        """Whether the agent exited before the client's EOF. Valid once all entries are read."""

    def peek_step(self) -> Step | None:
        """Return the next step in recorded order, or None at the end."""
        return self._order[0] if self._order or self._read_step() else None

    def mark_played(self, step: Step) -> None:
        step.played = True
        for queue in (self._order, self._lanes[step.lane]):
            while queue and queue[0].played:
                queue.popleft()

    def pop_plain_updates(self) -> list[bytes]:
        """Remove and return, as raw JSON, the next session updates that have no placeholders."""
        lines: list[bytes] = []
        if not self._order:
            for item in self._entries:
                # A duplicate `method` key can turn an update into a request to verify.
                if (
                    type(item) is not bytes
                    or may_have_placeholders(item)
                    or may_contain_effect_method(item)
                ):
                    self._next_index += len(lines)
                    self._read_step(item)
                    return lines
                lines.append(item)
                if len(lines) == _BATCH_SIZE:
                    break
            self._next_index += len(lines)
        return lines

    def list_file_steps(self, first: Step) -> list[Step]:
        """Return the run of file steps that starts with `first`, the head of its lane."""
        return list(takewhile(lambda step: step.is_file_event, self._lanes[first.lane]))

    def find_response(self, request: Step) -> Step | None:
        """Return the recorded response to `request`, reading ahead as far as necessary."""
        steps = self._iter_steps(self._lanes[request.lane])
        return next((step for step in steps if step.request is request), None)

    def iter_lane_after(self, first: Step) -> Iterator[Step]:
        """Yield `first` and the later steps of its lane, reading ahead as far as necessary."""
        return dropwhile(lambda step: step is not first, self._iter_steps(self._lanes[first.lane]))

    def list_remaining(self) -> list[Step]:
        while self._read_step():
            pass
        return [step for step in self._order if not step.played]

    def find_first_awaited(self) -> Step | None:
        """Return the next message that the client must send."""
        lines = (step for step in self._iter_steps(self._order) if not isinstance(step.event, Eof))
        return next((step for step in lines if step.is_awaited), None)

    def iter_candidates(self, item: Any) -> Iterator[Step]:
        """Yield the steps that the client's `item` may match, most likely first."""
        kind = get_message_kind(item) if type(item) is dict else "other"
        if kind == "response":
            key = make_id_key(item["id"])
            responses = (
                s for s in self._iter_steps(self._order) if s.is_awaited and s.kind == kind
            )
            yield from (step for step in responses if make_id_key(step.event["id"]) == key)
            return
        skipped = []
        for step in self._iter_steps(self._lanes.setdefault(get_lane(item), deque())):
            if step.request is not None and step.request in skipped:
                return
            if step.is_awaited and step.kind != "response":
                yield step
                if not kind == step.kind == "request":
                    return
                skipped.append(step)  # Concurrent requests may arrive in any order.

    def find_ready_step(self, lanes: set[Lane]) -> Step | None:
        """Return the earliest step at the head of one of `lanes` that needs no client input."""
        heads = (next(self._iter_steps(self._lanes[lane]), None) for lane in lanes)
        ready = [step for step in heads if step and not step.is_awaited]
        return min(ready, key=lambda step: step.entry_index, default=None)

    def _iter_steps(self, queue: deque[Step]) -> Iterator[Step]:
        """Yield the steps of `queue`, reading more entries on demand."""
        yield from queue
        yielded_count = len(queue)
        while self._read_step():
            yield from (queue[index] for index in range(yielded_count, len(queue)))
            yielded_count = len(queue)

    def _read_step(self, first: Entry | bytes | None = None) -> bool:
        """Enqueue the next step. File and git entries join the lane of the next message."""
        steps: list[Step] = []
        while (item := first or next(self._entries, None)) is not None:
            entry = Entry(AGENT, decode(item)) if isinstance(item, bytes) else item
            steps.append(Step(entry, self._next_index))
            first, self._next_index = None, self._next_index + 1
            if not (steps[-1].is_file_event or _is_git_effect(entry.message)):
                break
        lane = self._assign_lane(steps[-1]) if steps else _UNASSIGNED
        if len(steps) > 1 and steps[-1].sender == CLIENT and steps[-1].method[:9] == "terminal/":
            for step in steps[:-1]:
                step.is_terminal_effect = type(step.event) is not FileRead
        for step in steps:
            step.lane = lane
            self._order.append(step)
            self._lanes.setdefault(lane, deque()).append(step)
        return bool(steps)

    def _assign_lane(self, step: Step) -> Lane:
        if isinstance(step.event, Eof | Exit):
            self._client_closed |= step.sender == CLIENT
            self.exits_unprompted = isinstance(step.event, Exit) and not self._client_closed
            return _UNASSIGNED
        if step.kind == "response":
            step.request = self._pending_requests[get_other_side(step.sender)].pop(step.event["id"])
            return step.request.lane if step.request else _UNASSIGNED
        lane = get_lane({"params": step.event.data} if type(step.event) is Effect else step.event)
        if lane == CONNECTION and step.sender == AGENT:  # Extension requests or logs.
            requests = list(self._pending_requests[CLIENT])
            lane = requests[-1].lane if requests else _UNASSIGNED
        if step.kind == "request":
            self._pending_requests[step.sender].add(step.event["id"], step)
        return lane
