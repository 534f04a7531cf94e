"""Relates the entries of a transcript: responses to requests, and both to sessions and turns."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from acp_harness.cassette.packed import iter_times
from acp_harness.protocol import V1, V2, VERSIONS, ProtocolVersion, Turn
from acp_harness.wire.json_access import get_integer, get_text
from acp_harness.wire.request_tracker import DuplexRequestTracker
from acp_harness.wire.transcript import CLIENT, Entry, Event, Message

_OUTPUT_KINDS = frozenset(
    {"agent_message_chunk", "agent_thought_chunk", "agent_message", "agent_thought"}
)


@dataclass
class TurnIndexes:
    """The transcript indexes of a turn's prompt, first output and end."""

    prompt: int
    first_chunk: int | None = None
    end: int | None = None


class Exchanges:
    """A transcript with its request-response pairs, sessions and turns, all by entry index."""

    def __init__(self, transcript: Sequence[Entry]) -> None:
        self.transcript = transcript
        self.version = _detect_version(transcript)
        self.has_times = any(iter_times(transcript))
        self.requests: dict[int, int] = {}
        """The index of each response's request."""
        self.sessions: list[str] = [""] * len(transcript)
        self.turns: list[TurnIndexes] = []
        self._pair_requests()
        self.responses = {request: response for response, request in self.requests.items()}
        self._track_turns()

    def get_method(self, index: int) -> str:
        """Return the method of the entry at `index`, or of the request that it answers."""
        return get_text(self.transcript[self.requests.get(index, index)].message, "method")

    def get_response(self, index: int) -> Event | None:
        return self.transcript[self.responses[index]].message if index in self.responses else None

    def get_elapsed_seconds(self, start_index: int, end_index: int) -> float:
        return self.transcript[end_index].at - self.transcript[start_index].at

    def _pair_requests(self) -> None:
        pending = DuplexRequestTracker[int]()
        for index, (sender, message, *_) in enumerate(self.transcript):
            if not isinstance(message, dict):
                continue
            session = get_text(message, "params", "sessionId")
            session = session or get_text(message, "result", "sessionId")
            if (request := pending.track_message(sender, message, index)) is not None:
                self.requests[index] = request
                self.sessions[request] = self.sessions[request] or session
                session = session or self.sessions[request]
            self.sessions[index] = sys.intern(session)

    def _track_turns(self) -> None:
        tracker = self.version.create_turn_tracker()
        open_turns: dict[Turn, TurnIndexes] = {}
        without_output: dict[str, list[TurnIndexes]] = defaultdict(list)
        for index, (sender, message, *_) in enumerate(self.transcript):
            if not isinstance(message, dict):
                continue
            for turn in tracker.track_message(sender, message):
                open_turns.pop(turn, TurnIndexes(index)).end = index
            session = self.sessions[index]
            if sender == CLIENT and message.get("method") == "session/prompt":
                for turn in tracker.get_open_turns(session)[-1:]:
                    if turn not in open_turns:
                        open_turns[turn] = indexes = TurnIndexes(index)
                        self.turns.append(indexes)
                        without_output[session].append(indexes)
            elif get_update_kind(message) in _OUTPUT_KINDS:
                for indexes in without_output.pop(session, ()):
                    indexes.first_chunk = index if indexes.end is None else None


def get_update_kind(message: Message) -> str:
    return get_text(message, "params", "update", "sessionUpdate")


def _detect_version(transcript: Sequence[Entry]) -> ProtocolVersion:
    """Return the negotiated version. Without a handshake, a `state_update` indicates v2."""
    version = V1
    for _, message, *_ in transcript:
        if isinstance(message, dict):
            if (number := get_integer(message, "result", "protocolVersion")) in VERSIONS:
                version = VERSIONS[number]
            elif get_update_kind(message) == "state_update":
                return V2
    return version
