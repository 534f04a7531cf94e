"""The prompt result and the message ids of v1."""

from typing import NamedTuple

from acp_harness.protocol import Turn
from acp_harness.rules.bounded_dict import BoundedDict
from acp_harness.rules.common.prompts import PROMPT_MESSAGE_ID, PROMPT_STOP_REASON
from acp_harness.rules.common.unstable import check_anchor_reported
from acp_harness.rules.section import Section
from acp_harness.rules.state import CHUNK_KINDS, RESTORE_METHODS, Call, Connection, Session
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import get_text
from acp_harness.wire.transcript import AGENT, Message

section = Section("Prompt turns", versions=(1,))
section.map_schema_errors(PROMPT_STOP_REASON, "stopReason|", "PromptResponse")


class _FirstUse(NamedTuple):
    entry: int
    by_user: bool
    turn: int | None


class MessageIds:
    """The message ids of a session."""

    def __init__(self) -> None:
        self.ids: BoundedDict[str, _FirstUse] = BoundedDict()
        self.latest: tuple[str, int, _FirstUse] | None = None
        """The agent's last chunk in this turn, and the first use of its id."""


@section.on_session_call(*RESTORE_METHODS)
def _reset_ids_for_replay(conn: Connection, session: Session, call: Call) -> None:
    session.check_state.pop(MessageIds, None)


@section.on_update(*CHUNK_KINDS)
def _check_message_id_author(conn: Connection, session: Session, update: Message) -> None:
    """A thought and a reply may share an id: models emit both as parts of one message."""
    id = update.get("messageId")
    if not isinstance(id, str):
        return
    messages, by_user = (
        session.check_state.get_instance(MessageIds),
        update["sessionUpdate"] == CHUNK_KINDS[0],
    )
    first = messages.ids.get(id)
    if first is None:
        turn_index = session.turns[0].index if session.turns else None
        first = messages.ids[id] = _FirstUse(conn.index, by_user, turn_index)
        if len(messages.ids) > 1:
            conn.mark_exercised(PROMPT_MESSAGE_ID, AGENT)
    elif first.by_user != by_user:
        got = f"{format_value(id)} for both the user's and the agent's"
        conn.report_violation(PROMPT_MESSAGE_ID, AGENT, "an id for each message", got, first.entry)
    if not by_user and not first.by_user and session.turns:
        messages.latest = id, conn.index, first


@section.on_update("cursor_update")
def _check_anchor_message(conn: Connection, session: Session, update: Message) -> None:
    if f"{get_text(update, 'anchor', 'type')}_chunk" in CHUNK_KINDS:
        ids = session.check_state.get_instance(MessageIds).ids
        check_anchor_reported(conn, session, update, ids, get_text(update, "anchor", "messageId"))


@section.on_turn_end()
def _check_message_id_turn(conn: Connection, session: Session, call: Call, turn: Turn) -> None:
    """Checks only the turn's last id, since late chunks of the previous turn may come first."""
    messages = session.check_state.get_instance(MessageIds)
    latest, messages.latest = messages.latest, None
    if latest and turn.stop_reason == "end_turn" and not call.overlapped:
        id, index, first = latest
        if first.turn not in (None, call.index):
            got = f"{format_value(id)} in two turns"
            expected = "an id for each message"
            conn.report_violation(
                PROMPT_MESSAGE_ID,
                AGENT,
                expected,
                got,
                first.entry,
                call.index,
                offending_index=index,
            )
