"""Turn tracking for ACP v2.

The prompt response only reports that the user message was inserted. The turn ends at the first
completion (a transition to `idle`) after the insertion, and not before the response has arrived.
The response has no fixed order relative to updates, so the insertion is dated by whichever arrives
first: the response, or an update with the `messageId` that the response names.
"""

from collections.abc import Sequence
from typing import Final

from acp_harness.protocol.turns import Turn, TurnTracker
from acp_harness.wire.json_access import get_string
from acp_harness.wire.transcript import Message

MAX_USER_MESSAGES = 1000
"""The number of user messages for which a session stores the completion."""

_USER_MESSAGE_KINDS: Final = frozenset({"user_message", "user_message_chunk"})
_OUTPUT_KINDS: Final = frozenset(
    {"agent_message", "agent_message_chunk", "agent_thought", "agent_thought_chunk"}
)


class _WorkInterval:
    """The current or next interval of foreground work, from `running` to `idle`."""

    def __init__(self) -> None:
        self.has_started = False
        self.cancel_requested = False
        self.next_interval: _WorkInterval | None = None
        """Set on completion, if the client cancelled this interval."""
        self.idle_update: Message | None = None


class _SessionState:
    def __init__(self) -> None:
        self.interval = _WorkInterval()
        self.last_stop_reason: str | None = None
        self.user_messages: dict[str, _WorkInterval] = {}
        """The interval into which each user message was inserted, by `messageId`."""


class V2TurnTracker(TurnTracker):
    """Several turns can end at one `idle`. Work that no prompt started is not a turn."""

    update_kinds = _USER_MESSAGE_KINDS | _OUTPUT_KINDS | {"state_update", "replay_complete"}

    def __init__(self) -> None:
        super().__init__()
        self._sessions: dict[str, _SessionState] = {}
        self._cancelled_before: dict[Turn, _WorkInterval] = {}
        """For a prompt sent while cancelled work was stopping: the interval of that work."""
        self._sole_prompts: dict[Turn, _WorkInterval] = {}
        """For a prompt sent to an idle session with no other open turn: the next interval."""
        self._reports_user_messages = False

    def start_turn(self, session_id: str, request_id: object = None) -> Turn:
        turn = super().start_turn(session_id, request_id)
        interval = self._get_session(session_id).interval
        if interval.cancel_requested:
            self._cancelled_before[turn] = interval
        elif not interval.has_started and len(self._open_turns[session_id]) == 1:
            self._sole_prompts[turn] = interval
        return turn

    def handle_cancel(self, session_id: str) -> None:
        super().handle_cancel(session_id)
        session = self._sessions.get(session_id)
        if session and (session.interval.has_started or self._get_accepted_turns(session_id)):
            session.interval.cancel_requested = True

    def handle_update(self, session_id: str, update: Message) -> Sequence[Turn]:
        kind = get_string(update.get("sessionUpdate"))
        if kind == "state_update":
            return self._handle_state(session_id, update)
        if kind in _OUTPUT_KINDS:
            # Output for an accepted prompt implies `running`, even if the agent omitted that.
            session = self._sessions.get(session_id)
            if session and not session.interval.has_started:
                session.interval.has_started = bool(self._get_accepted_turns(session_id))
        elif kind in _USER_MESSAGE_KINDS:
            if (message_id := get_string(update, "messageId")) is not None:
                self._reports_user_messages = True
                self._record_insertion(session_id, message_id)
        elif kind == "replay_complete":
            # An `idle` snapshot after a replay completes the replayed user messages.
            self._get_session(session_id).interval.has_started = True
        return ()

    def remove_session(self, session_id: str) -> None:
        if session_id not in self._open_turns:
            self._sessions.pop(session_id, None)

    def _handle_result(self, turn: Turn, result: Message) -> Sequence[Turn]:
        if turn.message_id is None and "stopReason" in result:  # A v1 response: no idle follows.
            return (self._end_turn(turn, result),)
        # If the agent's messages do not date the insertion, work since the prompt counts for it.
        is_undated = turn.message_id is None or not self._reports_user_messages
        if is_undated and (initial := self._sole_prompts.get(turn)) and initial.idle_update:
            return (self._complete_turn(turn, initial.idle_update),)
        if turn.message_id is None:
            return ()
        interval = self._record_insertion(turn.session_id, turn.message_id)
        if interval is self._cancelled_before.get(turn) and not turn.cancel_requested:
            interval = interval.next_interval or interval
        if interval.idle_update is not None:
            return (self._complete_turn(turn, interval.idle_update),)
        if turn.cancel_requested:  # The cancel crossed the response, and so did any later prompt.
            interval.cancel_requested = True
            open_turns = self._open_turns[turn.session_id]
            self._cancelled_before |= dict.fromkeys(open_turns, interval)
        return ()

    def _handle_state(self, session_id: str, update: Message) -> Sequence[Turn]:
        session, state = self._get_session(session_id), get_string(update, "state")
        interval = session.interval
        if state != "idle":
            interval.has_started |= state != "unknown"
            return ()
        turns = self._get_accepted_turns(session_id)
        stop_reason = get_string(update, "stopReason")
        # A repeated snapshot may repeat the last stop reason, but a different one is a completion.
        has_new_reason = stop_reason not in (None, session.last_stop_reason)
        confirms_cancel = stop_reason == "cancelled" and interval.cancel_requested
        session.last_stop_reason = stop_reason or session.last_stop_reason
        if not (interval.has_started or confirms_cancel or (turns and has_new_reason)):
            return ()
        interval.idle_update, session.interval = update, _WorkInterval()
        if interval.cancel_requested:
            interval.next_interval = session.interval
        return [
            self._complete_turn(turn, update)
            for turn in turns
            if turn.cancel_requested or self._cancelled_before.get(turn) is not interval
        ]

    def _record_insertion(self, session_id: str, message_id: str) -> _WorkInterval:
        """Return the interval of a user message, which is the current one if the id is new."""
        session = self._get_session(session_id)
        interval = session.user_messages.setdefault(message_id, session.interval)
        if len(session.user_messages) > MAX_USER_MESSAGES:
            del session.user_messages[next(iter(session.user_messages))]
        return interval

    def _complete_turn(self, turn: Turn, idle_update: Message) -> Turn:
        failed = idle_update.get("stopReason") == "error"
        return self._end_turn(turn, idle_update, idle_update.get("error") if failed else None)

    def _end_turn(self, turn: Turn, result: Message, error: object = None) -> Turn:
        self._cancelled_before.pop(turn, None)
        self._sole_prompts.pop(turn, None)
        return super()._end_turn(turn, result, error)

    def _get_accepted_turns(self, session_id: str) -> list[Turn]:
        return [turn for turn in self._open_turns.get(session_id, ()) if turn.response is not None]

    def _get_session(self, session_id: str) -> _SessionState:
        if session_id not in self._sessions:
            self._sessions[session_id] = _SessionState()
        return self._sessions[session_id]
