"""The order of a child session's history in a replay."""

from typing import Final

from acp_harness.rules.bounded_dict import BoundedDict
from acp_harness.rules.common.subagents import SUBAGENT_REPLAY
from acp_harness.rules.section import Section
from acp_harness.rules.state import HISTORY_KINDS, Connection, Session
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import get_text
from acp_harness.wire.transcript import AGENT, Message

section = Section("Subagents")

_WHOLE_MESSAGE_KINDS: Final = ("user_message", "agent_message", "agent_thought", "session_message")


class _EntityOrder:
    """The order in which a child's messages and tool calls first appeared."""

    def __init__(self) -> None:
        self.live_indexes: BoundedDict[tuple[str, str], int] = BoundedDict()
        self.replay_indexes: BoundedDict[tuple[str, str], int] = BoundedDict()
        """The index of the last restore request that replayed each entity."""
        self.last_replayed = -1, -1
        """The indexes of that request, and of the live update, for the last replayed entity."""


@section.on_update_outside_turn(*HISTORY_KINDS, *_WHOLE_MESSAGE_KINDS, "session_message_chunk")
def _check_replay_order(conn: Connection, session: Session, update: Message) -> None:
    if session.parent is None:
        return
    id = get_text(update, "messageId") or get_text(update, "toolCallId")
    key = update["sessionUpdate"].removesuffix("_chunk").removesuffix("_update"), id
    order, request = session.check_state.get_instance(_EntityOrder), session.root.restore_request
    live_index = order.live_indexes.get(key)
    if not (request and session.is_replaying):
        if id and live_index is None:
            order.live_indexes[key] = conn.index
    # The live updates of an active session may cross the request.
    elif (
        live_index
        and not request.session_was_active
        and order.replay_indexes.get(key) != request.index
    ):
        if (request.index, live_index) < order.last_replayed:
            expected = "a child's history in its original order"
            got = f"{format_value(id)} after a later entry"
            conn.report_violation(SUBAGENT_REPLAY, AGENT, expected, got, live_index, request.index)
        order.replay_indexes[key], order.last_replayed = request.index, (request.index, live_index)
