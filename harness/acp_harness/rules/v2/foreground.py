"""The foreground state of a session, and its intervals of work.

These handlers run before every other v2 check, so a check of a `state_update` sees the new state.
"""

from collections.abc import Callable
from typing import Any, Final, TypeAlias

from acp_harness.rules.section import Section
from acp_harness.rules.state import CheckState, Connection, Session
from acp_harness.wire.json_access import get_array, get_text
from acp_harness.wire.transcript import Message

section = Section("Session states", versions=(2,))


MESSAGE_KINDS: Final = tuple(
    f"{name}{suffix}"
    for name in ("user_message", "agent_message", "agent_thought")
    for suffix in ("", "_chunk")
)
USER_MESSAGE_KINDS: Final = MESSAGE_KINDS[:2]
AGENT_MESSAGE_KINDS: Final = MESSAGE_KINDS[2:]

ItemKey: TypeAlias = tuple[str, str]
"""The type and id of a tool call, terminal or child session."""

_ID_KEY_BY_ITEM_TYPE: Final = {
    "tool_call": "toolCallId",
    "terminal": "terminalId",
    "subagent": "sessionId",
}


class Work:
    """One interval of foreground work, from an active state to `idle`."""

    def __init__(self, index: int) -> None:
        self.start_index = index
        self.end_index: int | None = None
        self.was_blocked = False
        self.check_state = CheckState()


class Foreground:
    """What the `state_update` notifications of one session have reported."""

    state = "idle"
    state_index: int | None = None
    is_confirmed = True
    """False if the state preceded the `session/new` response, so the client may have dropped it."""
    last_active_index = -1
    """The index of the last state other than `idle`."""
    work: Work | None = None
    background: frozenset[ItemKey] = frozenset()
    """The items of the latest `background` list."""


WorkEndCheck: TypeAlias = Callable[[Connection, Session, Work, Message], None]
_work_end_checks: list[WorkEndCheck] = []


def on_work_end(check: WorkEndCheck) -> WorkEndCheck:
    """Registers `check` for each `idle` that ends work. It sees the previous `state`."""
    _work_end_checks.append(check)
    return check


def get_foreground(session: Session) -> Foreground:
    """Returns the foreground state of `session`."""
    return session.check_state.get_instance(Foreground)


def get_item_keys(payload: Any) -> frozenset[ItemKey]:
    """Returns the items of known types in the `background` list of `payload`."""
    return frozenset(
        (kind, get_text(item, _ID_KEY_BY_ITEM_TYPE[kind]))
        for item in get_array(payload, "background")
        if (kind := get_text(item, "type")) in _ID_KEY_BY_ITEM_TYPE
    )


@section.on_update("state_update")
def _apply_state(conn: Connection, session: Session, update: Message) -> None:
    foreground, state = get_foreground(session), get_text(update, "state")
    foreground.background = get_item_keys(update)
    work = foreground.work
    if state in ("running", "requires_action"):
        work = foreground.work = work or Work(conn.index)
        work.was_blocked |= state == "requires_action"
    elif state in ("idle", "unknown"):
        foreground.work = None
        # The snapshot of a resume is not a transition.
        if work and state == "idle" and session.root.restore_request is None:
            work.end_index = conn.index
            for check in _work_end_checks:
                check(conn, session, work, update)
    foreground.state, foreground.state_index = state, conn.index
    foreground.is_confirmed = session.is_known
    if state != "idle":
        foreground.last_active_index = conn.index
