"""The `background` list of a `state_update`."""

from acp_harness.rules.clauses import Inferred, Spec
from acp_harness.rules.section import Section
from acp_harness.rules.state import Call, Connection, Response, Session
from acp_harness.rules.v2.foreground import ItemKey, get_foreground
from acp_harness.rules.v2.tools import Items
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import get_text
from acp_harness.wire.transcript import AGENT, Message

section = Section("Background work", versions=(2,))


BACKGROUND_EVERY_STATE = section.add_rule(
    "background.every-state",
    "Once a session has reported a `background` list, each of its state updates has one.",
    ("agent", "passive"),
    Spec(
        "An Agent that reports background work MUST include `background` on every "
        "`state_update` for the session."
    ),
    Inferred(
        "Omitted or `null` means not reported, not that nothing is running.",
        name="null",
        summary="`background` is not `null` either, since that means the same as its omission.",
    ),
    page="prompt-lifecycle#background-work",
)
BACKGROUND_ANNOUNCED = section.add_rule(
    "background.announced",
    "An item has an update before a list names it, and a current one in each resume.",
    ("agent", "tool"),
    Spec(
        "Before the first snapshot that lists an item, the Agent MUST send a `terminal_update` "
        "for a terminal, a `tool_call_update` for a tool call, or a `subagent_update` for a "
        "child session."
    ),
    Spec(
        "Before it, the Agent MUST send a current update for each listed item that the "
        "requested replay did not already deliver at its current state: a `terminal_update` for "
        "each terminal, a `tool_call_update` for each tool call, and a `subagent_update` for "
        "each child.",
        page="session-setup#current-state-synchronization",
        name="resume",
    ),
    page="prompt-lifecycle#background-work",
)
BACKGROUND_OUTCOME = section.add_rule(
    "background.outcome",
    "A tool call or terminal stays listed until its outcome is reported, or until it moves to "
    "the foreground.",
    ("agent", "tool"),
    Spec(
        "The Agent MUST keep a listed terminal or tool call in each new `background` list "
        "until the work ends or moves to the foreground. … When a listed terminal exits or a "
        "listed tool call ends, the Agent MUST report the outcome before the snapshot that "
        "removes the item."
    ),
    Inferred(
        "The Agent lists a background process as a terminal.",
        page="prompt-lifecycle#background-work",
        name="listed-once",
        summary="A tool call is not listed beside the terminal that it refers to.",
    ),
    page="prompt-lifecycle#background-work",
)


class _LastList:
    index: int | None = None

    def __init__(self) -> None:
        self.update_indexes: dict[ItemKey, int | None] = {}
        """The listed items, each with the index of its last update before the list."""


class _CurrentUpdate:
    index: int | None = None


@section.on_session_response("session/close")
def _clear_list(conn: Connection, session: Session, call: Call, response: Response) -> None:
    session.check_state.get_instance(_LastList).update_indexes.clear()


@section.on_update("state_update")
def _check_background_list(conn: Connection, session: Session, update: Message) -> None:
    last, keys = session.check_state.get_instance(_LastList), get_foreground(session).background
    if update.get("background") is None:
        if last.index is not None:
            got, clause = ("null", "null") if "background" in update else ("none", "")
            conn.report_violation(
                BACKGROUND_EVERY_STATE, AGENT, "a background list", got, last.index, clause=clause
            )
        return
    if last.index is not None:
        conn.mark_exercised(BACKGROUND_EVERY_STATE, AGENT)
    items = session.check_state.get_instance(Items)
    for key in sorted(keys):
        _check_item_announced(conn, session, key)
        item = items.get(key)
        if item and any(("terminal", id) in keys for id in item.terminal_ids):
            got = f"{format_value(key[1])} and its terminal"
            conn.report_violation(
                BACKGROUND_OUTCOME, AGENT, "each piece of work once", got, clause="listed-once"
            )
    for key in sorted(last.update_indexes.keys() - keys):
        item = items.get(key)
        if item and item.is_finished:
            conn.mark_exercised(BACKGROUND_OUTCOME, AGENT)
        # In any other state the item may have moved to the foreground.
        elif (
            item
            and update.get("state") == "idle"
            and session.root.active
            and keys.isdisjoint(("terminal", id) for id in item.terminal_ids)
        ):
            got = f"a list without {format_value(key[1])}"
            conn.report_violation(
                BACKGROUND_OUTCOME, AGENT, "its outcome first", got, last.index, item.last_index
            )
    last.index = conn.index
    last.update_indexes = {
        key: _get_current_update_index(conn, session, key) for key in sorted(keys)
    }


def _check_item_announced(conn: Connection, session: Session, key: ItemKey) -> None:
    (kind, id), items = key, session.check_state.get_instance(Items)
    is_announced = (
        conn.get_session(id).parent is not None
        if kind == "subagent"
        else key in items or items.has_evicted
    )
    conn.mark_exercised(BACKGROUND_ANNOUNCED, AGENT)
    if not is_announced:
        got = f"none for the {kind} {format_value(id)}"
        conn.report_violation(BACKGROUND_ANNOUNCED, AGENT, "an update before the list", got)


@section.on_update("subagent_update")
def _record_child_update(conn: Connection, parent: Session, update: Message) -> None:
    child = conn.get_session(get_text(update, "sessionId"))
    child.check_state.get_instance(_CurrentUpdate).index = -1 if parent.is_replaying else conn.index


def _get_current_update_index(conn: Connection, session: Session, key: ItemKey) -> int | None:
    """Returns the index of the item's last update; -1 if that was a replayed `subagent_update`."""
    if key[0] == "subagent":
        return conn.get_session(key[1]).check_state.get_instance(_CurrentUpdate).index
    item = session.check_state.get_instance(Items).get(key)
    return item.last_index if item else None


@section.on_session_response("session/resume")
def _check_items_synchronized(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    """Checked at the response, because an earlier list may have crossed the request."""
    last = session.check_state.get_instance(_LastList)
    if not response.ok or last.index is None or last.index < call.index:
        return
    for (kind, id), index in last.update_indexes.items():
        if index is not None and index < call.index:
            conn.report_violation(
                BACKGROUND_ANNOUNCED,
                AGENT,
                "a current update before the list",
                f"none for the {kind} {format_value(id)}",
                call.index,
                clause="resume",
                offending_index=last.index,
            )
