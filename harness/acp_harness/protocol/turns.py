"""Tracks prompt turns without I/O. Each version decides which message ends a turn."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Final

from acp_harness.wire.json_access import get_object, get_string
from acp_harness.wire.jsonrpc import get_message_kind
from acp_harness.wire.request_tracker import RequestTracker
from acp_harness.wire.transcript import CLIENT, Message, Side

_CANCELLING_METHODS: Final = frozenset({"session/cancel", "session/close", "session/delete"})


class Turn:
    """One `session/prompt` and the work that it causes. Compared and hashed by identity."""

    def __init__(self, session_id: str, request_id: Any = None) -> None:
        self.session_id = session_id
        self.request_id = request_id
        self.cancel_requested = False
        """The client cancelled or closed the session while the turn was open."""
        self.response: Message | None = None
        """The response to the prompt request. In v2 it only acknowledges the prompt."""
        self.has_ended = False
        self.result: Message = {}
        """The object that reported the end: the response's result (v1) or the idle update (v2)."""
        self.error: Any = None
        """The JSON-RPC error object of a rejected prompt or failed turn, if the agent sent one."""

    @property
    def stop_reason(self) -> str | None:
        """None while the turn is open, after an error response, or if the agent sent none."""
        return get_string(self.result, "stopReason")

    @property
    def message_id(self) -> str | None:
        """The id of the inserted user message (v2)."""
        return get_string(self.response, "result", "messageId")


class TurnTracker(ABC):
    """The open turns of one connection. It never raises for the content of a message.

    Pass every message to `track_message`. A caller that pairs requests and responses itself can
    call `start_turn` and the `handle_*` methods instead. Those that can end turns return them.
    """

    update_kinds: frozenset[str] = frozenset()
    """The kinds for which `handle_update` has an effect."""

    def __init__(self) -> None:
        self._open_turns: dict[str, list[Turn]] = {}
        self._pending_prompts: RequestTracker[Turn] = RequestTracker()

    def track_message(self, sender: Side, message: Message) -> Sequence[Turn]:
        """Process the next message of the connection, and return the turns that it ends."""
        kind = get_message_kind(message)
        if kind == "response" and sender != CLIENT:
            turn = self._pending_prompts.pop(message["id"], coerce=True)
            return self.handle_response(turn, message) if turn else ()
        session_id = get_string(message, "params", "sessionId")
        if session_id is None or kind not in ("request", "notification"):
            return ()
        method = message["method"]
        if sender != CLIENT:
            if method == "session/update":
                return self.handle_update(session_id, get_object(message, "params", "update"))
        elif method == "session/prompt" and kind == "request":
            self._pending_prompts.add(message["id"], self.start_turn(session_id, message["id"]))
        elif method in _CANCELLING_METHODS:
            self.handle_cancel(session_id)
        return ()

    def get_open_turns(self, session_id: str | None = None) -> list[Turn]:
        """Return the open turns of `session_id`, oldest first, or those of all sessions."""
        if session_id is not None:
            return list(self._open_turns.get(session_id, ()))
        return [turn for turns in self._open_turns.values() for turn in turns]

    def start_turn(self, session_id: str, request_id: Any = None) -> Turn:
        """Process a `session/prompt` request, and return its turn."""
        turn = Turn(session_id, request_id)
        self._open_turns.setdefault(session_id, []).append(turn)
        return turn

    def handle_cancel(self, session_id: str) -> None:
        """Process a `session/cancel`, or a request that implies one."""
        for turn in self._open_turns.get(session_id, ()):
            turn.cancel_requested = True

    def handle_response(self, turn: Turn, response: Message) -> Sequence[Turn]:
        """Process the `response` to the prompt request of `turn`."""
        if turn.has_ended:
            return ()
        turn.response = response
        if response.get("error") is not None:
            return (self._end_turn(turn, {}, response["error"]),)
        return self._handle_result(turn, get_object(response, "result"))

    def handle_update(self, session_id: str, update: Message) -> Sequence[Turn]:
        """Process the `update` of a `session/update`. Repeats of a text chunk may be omitted."""
        return ()

    def remove_session(self, session_id: str) -> None:
        """Free the state of a closed session that has no open turn."""
        return

    @abstractmethod
    def _handle_result(self, turn: Turn, result: Message) -> Sequence[Turn]:
        """Process the `result` of a successful prompt response."""

    def _end_turn(self, turn: Turn, result: Message, error: Any = None) -> Turn:
        turn.has_ended, turn.result, turn.error = True, result, error
        turns = self._open_turns[turn.session_id]
        turns.remove(turn)
        if not turns:
            del self._open_turns[turn.session_id]
        return turn
