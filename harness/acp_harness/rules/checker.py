"""The checker: turns transcript entries into findings, for both sides at once.

A message passes through stages: framing, envelope, schema, then the checks of its method. A stage
that fails suppresses the findings of later ones, so that one fault gives one finding. In a protocol
version without rules, only the first two stages and version negotiation are checked.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from acp_harness.protocol import VERSIONS, Turn
from acp_harness.rules import state_transitions
from acp_harness.rules.common import (
    errors,
    extensibility,
    initialization,
    jsonrpc,
    responses,
    schema,
    transports,
)
from acp_harness.rules.dispatch import CHECKS
from acp_harness.rules.model import Finding
from acp_harness.rules.state import (
    AGENT_CHUNK_KINDS,
    INITIALIZE_METHODS,
    PERMISSION_METHOD,
    TOOL_UPDATE_KINDS,
    Call,
    Connection,
    Response,
    Session,
)
from acp_harness.wire.json_access import get_object, get_text
from acp_harness.wire.jsonrpc import VERSION
from acp_harness.wire.transcript import AGENT, Entry, Eof, Event, Exit, Junk, Message, Side


class Checker:
    """Checks one connection. Feed it every entry of the transcript, in order.

    It retains no entries, and never raises for the content of a message.
    """

    def __init__(self, default_version: int = 1) -> None:
        """`default_version` applies until a handshake names a protocol version."""
        self._conn = conn = Connection(VERSIONS[default_version])
        self.findings: list[Finding] = conn.findings
        """The violations, with repeats merged and at most ten for each rule, side and level."""
        self.exercised: set[tuple[str, Side]] = conn.exercised
        """The rules for which a side gave evidence, of either compliance or a violation."""
        self.unstable: set[str] = conn.unstable
        """The methods, update kinds and types that required the unstable schema."""
        self._checks = CHECKS[conn.protocol.number]
        self._lines = transports.JunkLineChecker(conn, self._check_recovered_message)
        self._validate_update: Callable[[Any], bool] | None = None
        """Validates update params. Set once an update has passed every stage since the handshake,
        after which the stages before the checks exercise nothing new for a valid one."""
        self._cached_chunk: Message | None = None
        """A copy of the last entry, if that was a valid text chunk."""
        self._cached_content: Message = {}

    @property
    def version(self) -> int:
        """The protocol version whose rules apply."""
        return self._conn.protocol.number

    @property
    def unsupported_version(self) -> int | None:
        """The negotiated protocol version, if there are no rules for it."""
        return None if self._conn.is_version_checked else self._conn.version

    def feed(self, entry: Entry) -> None:
        """Checks the next entry."""
        self.feed_event(entry.sender, entry.message, entry.at)

    def feed_event(self, sender: Side, event: Event, at: float = 0.0) -> bool:
        """Like `feed`, for a caller that keeps no transcript and so has no `Entry`.

        Returns True only for a `session/update` of the agent that is valid by the schema, so that
        the caller need not check its shape again.
        """
        conn = self._conn
        conn.index += 1
        message: Any = event
        if self._cached_chunk is not None:
            try:
                self._cached_content["text"] = text = message["params"]["update"]["content"]["text"]
                if message == self._cached_chunk and type(text) is str and sender == AGENT:
                    return True
            except (KeyError, TypeError):
                pass
            self._cached_chunk = None
        conn.checks_suppressed = conn.is_entry_invalid = False
        if self._validate_update and sender == AGENT and not self._lines.buffered_lines:
            try:
                is_valid = (
                    len(message) == 3
                    and message["method"] == "session/update"
                    and message["jsonrpc"] == VERSION
                    and self._validate_update(params := message["params"])
                )
            except (KeyError, TypeError, ValueError):  # ValueError: a value that is not JSON.
                is_valid = False
            if (
                is_valid
                and (kind := params["update"]["sessionUpdate"]) in conn.protocol.update_kinds
            ):
                conn.last_notification_index[AGENT] = conn.index
                session_id = params["sessionId"]
                session = conn.sessions.get(session_id) or conn.get_session(session_id)
                self._check_update(session, message, kind, params["update"])
                return True
        self._check_event(sender, event, at)
        return False

    def skip_repeated_chunks(self, count: int) -> bool:
        """Counts `count` entries that differ from the last one only in `content.text`, in O(1).

        Returns False, and counts nothing, if they have to be fed individually.
        """
        if self._cached_chunk is None:
            return False
        self._conn.index += count
        return True

    def get_pending_requests(self, sender: Side) -> list[Call]:
        """Returns the valid requests of `sender` that have no response yet."""
        return responses.get_valid_pending_requests(self._conn, sender)

    def finish(self) -> None:
        """Runs the checks that need the end of the transcript."""
        for sender in tuple(self._lines.buffered_lines):
            self._lines.flush(sender)
        self._conn.checks_suppressed = False
        for check_connection in self._checks.finish.for_every_key:
            check_connection(self._conn)

    def check_request_outcomes(self) -> None:
        """Reports the unanswered requests and failed prompts of a recording, after `finish`.

        A caller that drives the subject confirms these on a new process and reports them itself.
        """
        for check_connection in self._checks.recording_end.for_every_key:
            check_connection(self._conn)

    def _check_event(self, sender: Side, event: Event, at: float) -> None:
        conn = self._conn
        if isinstance(event, dict):
            if self._lines.buffered_lines:
                self._lines.flush(sender)
            self._check_message(sender, event, at)
        elif isinstance(event, Junk):
            self._lines.check_junk(sender, event)
        elif isinstance(event, Eof | Exit):
            self._lines.flush(sender)
            initialization.check_disconnect(conn, sender)
            state_transitions.apply_disconnect(conn, sender, event)

    def _cache_chunk(self, message: Message, update: Message) -> Message:
        """Caches a text chunk, and returns the `update` to pass to the checks.

        That update has an empty text, so a chunk that differs only in its text cannot change a
        verdict and need not be checked.
        """
        content = update.get("content")
        # Annotations contain a number, and `==` does not distinguish `true` from 1.
        if type(content) is not dict or content.get("type") != "text" or content.get("annotations"):
            return update
        self._cached_chunk = message = message.copy()
        params = message["params"] = message["params"].copy()
        update = params["update"] = update.copy()
        self._cached_content = content = update["content"] = content.copy()
        content["text"] = ""
        return update

    def _check_recovered_message(self, sender: Side, message: Message) -> None:
        self._conn.checks_suppressed = self._conn.is_entry_invalid = True
        self._check_message(sender, message, 0.0)

    def _check_message(self, sender: Side, message: Message, at: float) -> None:
        conn = self._conn
        if not transports.is_message(conn, sender, message):
            return
        jsonrpc.check_envelope(conn, sender, message)
        if isinstance(message.get("method"), str):
            self._check_call(Call(conn.index, at, sender, message), message)
        elif "method" not in message:
            response = Response(message)
            if call := responses.match_response(conn, sender, message, response):
                self._check_response(call, response)

    def _check_call(self, call: Call, message: Message) -> None:
        conn = self._conn
        call.envelope_invalid = conn.checks_suppressed
        if call.method in INITIALIZE_METHODS and call.sender != AGENT:
            state_transitions.select_offered_version(conn, call)
            self._checks = CHECKS[conn.protocol.number]
        jsonrpc.register_call(conn, call)
        initialization.check_call_version(conn, call)
        if not conn.is_version_checked or not jsonrpc.check_method_kind(conn, call):
            call.is_invalid = conn.is_entry_invalid
            return
        schema.check_params(conn, call, message.get("params"))
        if isinstance(session_id := call.params.get("sessionId"), str):
            call.session = conn.get_session(session_id)
        if call.method != "session/update":
            self._dispatch_call(call)
        elif call.session:
            initialization.check_agent_silent(conn, call)
            if conn.initialize_result is not None and not conn.checks_suppressed:
                type_name = conn.protocol.methods[call.method].params
                stable_schema = conn.protocol.stable_schema
                self._validate_update = stable_schema.get_validator(type_name, closed=True)
            update = get_object(call.params, "update")
            self._check_update(call.session, message, get_text(update, "sessionUpdate"), update)

    def _dispatch_call(self, call: Call) -> None:
        conn, session, checks = self._conn, call.session, self._checks
        conn.checks_suppressed |= bool(session and session.state_unknown)
        for check_call in checks.call.get_checks(call.method):
            check_call(conn, call)
        if session:
            if call.method == PERMISSION_METHOD:
                tool = conn.protocol.get_permission_tool_call(call.params)
                checks.check_tool_fields(conn, session, tool)
            for check_session_call in checks.session_call.get_checks(call.method):
                check_session_call(conn, session, call)
        call.is_invalid = conn.is_entry_invalid or conn.checks_suppressed
        state_transitions.apply_call(conn, call)

    def _check_update(self, session: Session, message: Message, kind: str, update: Message) -> None:
        conn, checks, params = self._conn, self._checks, message["params"]
        tracker = conn.turn_tracker
        ended_turns = kind in tracker.update_kinds and tracker.handle_update(session.id, update)
        if kind in AGENT_CHUNK_KINDS and not conn.checks_suppressed:
            update = self._cache_chunk(message, update)
        if session.state_unknown:
            conn.checks_suppressed = True
        if "_meta" in params:
            extensibility.check_meta_keys(conn, AGENT, params)
        if "_meta" in update:
            extensibility.check_meta_keys(conn, AGENT, update)
        if kind in TOOL_UPDATE_KINDS:
            checks.check_tool_fields(conn, session, update)
        elif kind == "tool_call_content_chunk":
            checks.check_tool_fields(conn, session, {"content": [update.get("content")]})
        is_in_turn = session.turns and session.active and not session.restore_request
        if is_in_turn and session.has_checked_update and not session.parent:
            table = checks.update_in_turn
        else:
            table = checks.update
            session.has_checked_update |= session.is_known and not conn.checks_suppressed
        for check_update in table.by_key.get(kind, table.for_every_key):
            check_update(conn, session, update)
        if kind == "replay_complete":
            session.replayed_request = session.root.restore_request
        elif kind == "subagent_update":
            state_transitions.apply_announcement(conn, session, update)
        if ended_turns:
            self._end_turns(session, ended_turns)

    def _check_response(self, call: Call, response: Response) -> None:
        conn = self._conn
        conn.checks_suppressed |= call.ambiguous_id
        if call.method in INITIALIZE_METHODS and call.sender != AGENT:
            state_transitions.select_answered_version(conn, call, response)
            self._checks, self._validate_update = CHECKS[conn.protocol.number], None
        initialization.check_response_version(conn, call, response)
        if conn.is_version_checked:
            errors.check_error_code(conn, call, response)
            schema.check_result(conn, call, response)
        is_valid = not conn.checks_suppressed
        if conn.is_version_checked:
            self._dispatch_response(call, response)
        if conn.is_version_checked or call.method in INITIALIZE_METHODS:
            state_transitions.apply_response(conn, call, response, is_valid=is_valid)

    def _dispatch_response(self, call: Call, response: Response) -> None:
        conn, session_id = self._conn, response.result.get("sessionId")
        if isinstance(session_id, str) and state_transitions.may_create_session(conn, call):
            call.session = conn.get_session(session_id)
        session = call.session
        conn.checks_suppressed |= call.is_invalid or bool(session and session.state_unknown)
        for check_response in self._checks.response.get_checks(call.method):
            check_response(conn, call, response)
        if session:
            for check_session_response in self._checks.session_response.get_checks(call.method):
                check_session_response(conn, session, call, response)
            if call.turn and call in session.turns:
                self._end_turns(
                    session, conn.turn_tracker.handle_response(call.turn, response.message)
                )

    def _end_turns(self, session: Session, turns: Sequence[Turn]) -> None:
        for turn in turns:
            prompt = next(call for call in session.turns if call.turn is turn)
            for check_turn in self._checks.turn_end.for_every_key:
                check_turn(self._conn, session, prompt, turn)
            session.turns.remove(prompt)


def check(transcript: Iterable[Entry], default_version: int = 1) -> Checker:
    """Returns a checker that has checked all of `transcript`."""
    checker = Checker(default_version)
    for entry in transcript:
        checker.feed(entry)
    checker.finish()
    return checker
