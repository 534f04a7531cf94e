"""Notices to the user, and compaction of a session's context."""

from typing import Final, NamedTuple

from acp_harness.protocol import Turn
from acp_harness.rules.bounded_dict import BoundedDict
from acp_harness.rules.clauses import Spec
from acp_harness.rules.section import Section
from acp_harness.rules.state import RESTORE_METHODS, Call, Connection, Session
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import get_string, get_text
from acp_harness.wire.transcript import AGENT, Message

section = Section("Notices and compaction")

NOTICE_NOT_ESSENTIAL = section.add_rule(
    "notice.not-essential",
    "The agent does not rely on anyone reading a notice.",
    ("agent", "no"),
    Spec(
        "Agents MUST still behave as though a notice may not have been received, displayed, or "
        "seen."
    ),
    Spec(
        "Clients MAY ignore them, and Agents MUST behave as though a notice might not have been "
        "received, displayed, or seen.",
        page="prompt-lifecycle#session-notices",
        versions=(2,),
    ),
    page="prompt-turn#session-notices",
    required_capability="clientCapabilities.session.notices",
    recent=True,
)
COMPACTION_LIFECYCLE = section.add_rule(
    "compaction.lifecycle",
    "A compaction id is used once, and the compaction ends as `completed`, `failed` or "
    "`cancelled`. Its summary SHOULD be accurate and disclose nothing hidden.",
    ("agent", "passive"),
    Spec(
        "The ID is an opaque, Agent-owned string, unique within the session, and MUST NOT be "
        "reused for another compaction."
    ),
    Spec(
        "The Agent MUST report a terminal status when a reported compaction ends.",
        name="terminal-status",
    ),
    Spec(
        "The Agent MUST report a final status when a reported compaction ends.",
        page="prompt-lifecycle#session-compaction",
        name="terminal-status",
        versions=(2,),
    ),
    page="prompt-turn#session-compaction",
    required_capability="clientCapabilities.session.compaction",
    recent=True,
)


_TERMINAL_STATUSES: Final = ("completed", "failed", "cancelled")


class _Compaction(NamedTuple):
    status: str
    entry: int
    overdue: bool = False
    """True if a turn has ended since the last update of the compaction."""


class _Compactions(BoundedDict[str, _Compaction]):
    """The compactions of one session, by id."""


@section.on_session_call(*RESTORE_METHODS)
def _reset_ids_for_replay(conn: Connection, session: Session, call: Call) -> None:
    session.check_state.pop(_Compactions, None)


@section.on_update("compaction_update", "compaction_summary_chunk")
def _check_compaction_status(conn: Connection, session: Session, update: Message) -> None:
    id, status = get_text(update, "compactionId"), get_string(update, "status")
    compactions = session.check_state.get_instance(_Compactions)
    last = compactions.get(id)
    if session.is_replaying or (last and status is None):
        return
    if status in _TERMINAL_STATUSES:
        conn.mark_exercised(COMPACTION_LIFECYCLE, AGENT)
    if last and last.status in _TERMINAL_STATUSES and status != last.status:
        expected = f"{format_value(id)} to stay {last.status}"
        conn.report_violation(
            COMPACTION_LIFECYCLE, AGENT, expected, format_value(status), last.entry
        )
    compactions[id] = _Compaction(
        "" if conn.checks_suppressed else status or "in_progress", conn.index
    )


@section.on_turn_end()
def _mark_compactions_overdue(conn: Connection, session: Session, call: Call, turn: Turn) -> None:
    compactions = session.check_state.get_instance(_Compactions)
    for id, compaction in list(compactions.items()) if turn.error is None else ():
        compactions[id] = compaction._replace(overdue=True)


@section.on_finish()
def _check_compactions_ended(conn: Connection) -> None:
    for session in conn.sessions.values() if conn.ended_cleanly else ():
        for id, compaction in session.check_state.get_instance(_Compactions).items():
            if compaction.status == "in_progress" and compaction.overdue:
                expected = f"{format_value(id)} to end completed, failed or cancelled"
                conn.report_violation(
                    COMPACTION_LIFECYCLE,
                    AGENT,
                    expected,
                    "no end",
                    offending_index=compaction.entry,
                    clause="terminal-status",
                )
