"""Prompt suggestions, session cursors and archiving: drafts, checked only if a side uses them."""

from typing import Any, Final

from acp_harness.protocol import V1, V2, Turn
from acp_harness.rules.bounded_dict import BoundedDict, K
from acp_harness.rules.clauses import Inferred, Spec
from acp_harness.rules.common.capabilities import require_capability
from acp_harness.rules.common.tools import ToolCalls
from acp_harness.rules.model import NONEXISTENT_MARKER
from acp_harness.rules.section import Section
from acp_harness.rules.state import (
    RESTORE_METHODS,
    SETUP_METHODS,
    Call,
    Connection,
    Response,
    Session,
)
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import (
    collect_strings,
    get_array,
    get_nested,
    get_string,
    get_text,
)
from acp_harness.wire.jsonrpc import INVALID_PARAMS
from acp_harness.wire.transcript import AGENT, CLIENT, Message

section = Section("Draft features")

UNSTABLE_UPDATE_GATES = section.add_rule(
    "unstable.update-gates",
    "Prompt suggestions and their block types, v1 cursors, rewinds and skills go only to a client "
    "that advertised them. Capability negotiation is stable, so this binds a draft feature too.",
    ("agent", "passive"),
    Spec(
        "Clients and Agents MUST treat all capabilities omitted in the `initialize` request as "
        "UNSUPPORTED."
    ),
    Spec(
        "Therefore, Clients and Agents MUST treat all capabilities omitted in the `initialize` "
        "request or response as unsupported.",
        versions=(2,),
    ),
    page="initialization#capabilities",
    required_capability="the draft feature's client capability",
)
UNSTABLE_SUGGESTIONS = section.add_rule(
    "unstable.suggestions",
    "A suggestion is a valid prompt that is not blank and uses only advertised block types. "
    "Accepting a prompt replaces or clears the suggestions.",
    ("agent", "passive"),
    Inferred(
        "Agents MUST NOT send a suggestion whose only content is empty or whitespace-only text. "
        "Agents MUST only use content types that both sides support"
    ),
    Inferred(
        "If the current list is not empty, the Agent MUST replace it or withdraw it with "
        "`suggestions: []`.",
        name="stale",
    ),
    page="draft/prompt-turn#prompt-suggestions-unstable",
    required_capability="clientCapabilities.session.promptSuggestions",
)
UNSTABLE_CURSORS = section.add_rule(
    "unstable.cursors",
    "A new cursor is anchored on something already reported and stays there. Forking at an "
    "unknown cursor fails with -32602.",
    ("agent", "probe"),
    Inferred(
        "The first update for a `cursorId` MUST include it, and the Agent MUST NOT change it "
        "afterwards."
    ),
    Inferred(
        "The entity MUST belong to the same session, and the Agent MUST report it on that "
        "session before it sends a `cursor_update` anchored to it.",
        name="unreported-anchor",
    ),
    Inferred(
        "The Agent MUST reject the request with `-32602` (Invalid params) if the cursor does not "
        "identify a position in that session",
        name="unknown-cursor",
    ),
    page="draft/prompt-turn#session-cursors-unstable",
    required_capability="clientCapabilities.session.cursors, sessionCapabilities.fork",
)
UNSTABLE_ARCHIVE = section.add_rule(
    "unstable.archive",
    "Archiving needs the list capability, and listed sessions carry `archived`. Archive and "
    "unarchive move a session between views, can be repeated, and fail for an unknown id. An "
    "unknown filter fails with -32602, and no view has a deleted session.",
    ("agent", "probe"),
    Inferred(
        "Agents that advertise `sessionCapabilities.archive` support `session/archive`, "
        "`session/unarchive`, the `archived` filter on `session/list`, and `archived` on each "
        "listed session. Agents that advertise it MUST also advertise "
        "`sessionCapabilities.list`."
    ),
    Inferred(
        "Agents that advertise `session.archive` support `session/archive`, `session/unarchive`, "
        "the `archived` filter on `session/list`, and `archived` on each listed session.",
        versions=(2,),
    ),
    Inferred(
        "Agents MUST reject a value they don't support with `-32602` rather than falling back to "
        "`exclude`.",
        name="unknown-filter",
    ),
    Inferred(
        name="unknown-session",
        summary="Archiving or unarchiving an unknown session fails.",
        versions=(1,),
    ),
    page="draft/session-list#archived-sessions-unstable",
    required_capability="sessionCapabilities.archive",
)


section.map_schema_errors(UNSTABLE_SUGGESTIONS, r"update\.suggestions.*", "SessionNotification")

_BLOCK_CAPABILITIES: Final = {"image": "image", "audio": "audio", "resource": "embeddedContext"}
_UPDATE_CAPABILITIES: Final = {
    V1.number: {
        "prompt_suggestions_update": "session.promptSuggestions",
        "cursor_update": "session.cursors",
    },
    V2.number: {
        "prompt_suggestions_update": "session.promptSuggestions",
        "session_rewound": "session.rewind",
    },
}
"""By version and update kind, the client capability that the update requires."""
_SESSION_CAPABILITIES: Final = {V1.number: "sessionCapabilities", V2.number: "session"}


class _Suggestions:
    offered: int | None = None
    """The index of the update with the current list; None if the list is empty."""


class _Cursors(BoundedDict[str, tuple[int, Any]]):
    """Each cursor's first update and anchor."""


@section.on_update("prompt_suggestions_update", "cursor_update", "session_rewound")
def _check_update_capability(conn: Connection, session: Session, update: Message) -> None:
    kind = update["sessionUpdate"]
    if path := _UPDATE_CAPABILITIES[conn.protocol.number].get(kind):
        require_capability(conn, UNSTABLE_UPDATE_GATES, AGENT, path, kind)
    elif get_nested(update, "capabilities", "rewind") is not None and conn.protocol is V2:
        require_capability(conn, UNSTABLE_UPDATE_GATES, AGENT, "session.rewind", "rewind cursor")


def _check_skill_capability(conn: Connection, payload: Message) -> None:
    kinds = collect_strings(get_array(payload, "availableCommands"), "type")
    if "skill" in kinds and conn.protocol is V2:
        require_capability(conn, UNSTABLE_UPDATE_GATES, AGENT, "session.commands.skill", "skill")


@section.on_update("available_commands_update")
def _check_updated_skills(conn: Connection, session: Session, update: Message) -> None:
    _check_skill_capability(conn, update)


@section.on_response(*SETUP_METHODS, "session/options")
def _check_returned_skills(conn: Connection, call: Call, response: Response) -> None:
    _check_skill_capability(conn, response.result)


@section.on_update("prompt_suggestions_update")
def _check_suggestions(conn: Connection, session: Session, update: Message) -> None:
    suggestions = get_array(update, "suggestions")
    session.check_state.get_instance(_Suggestions).offered = conn.index if suggestions else None
    for suggestion in suggestions:
        blocks = get_array(suggestion, "prompt")
        conn.mark_exercised(UNSTABLE_SUGGESTIONS, AGENT)
        if all(
            get_nested(block, "type") == "text" and not (get_text(block, "text")).strip()
            for block in blocks
        ):
            conn.report_violation(
                UNSTABLE_SUGGESTIONS, AGENT, "a prompt that is not blank", format_value(blocks)
            )
        for kind in filter(_BLOCK_CAPABILITIES.get, collect_strings(blocks, "type")):
            path, got = f"session.promptSuggestions.{_BLOCK_CAPABILITIES[kind]}", f"{kind} block"
            require_capability(conn, UNSTABLE_UPDATE_GATES, AGENT, path, f"suggested {got}")
            if conn.is_supported(AGENT, f"prompt.{kind}") is False:
                expected = "a block that the agent accepts in a prompt"
                conn.report_violation(
                    UNSTABLE_SUGGESTIONS, AGENT, expected, got, conn.handshake_indexes[1]
                )


@section.on_session_call(*RESTORE_METHODS)
def _reset_suggestions(conn: Connection, session: Session, call: Call) -> None:
    """A restored session starts with an empty list."""
    session.check_state.pop(_Suggestions, None)


@section.on_turn_end()
def _check_suggestions_replaced(conn: Connection, session: Session, call: Call, turn: Turn) -> None:
    offered = session.check_state.get_instance(_Suggestions).offered
    is_exercised = (UNSTABLE_UPDATE_GATES.id, AGENT) in conn.exercised
    paths = () if is_exercised else _UPDATE_CAPABILITIES[conn.protocol.number].values()
    if turn.error is None and False in (conn.has_capability(CLIENT, path) for path in paths):
        conn.mark_exercised(UNSTABLE_UPDATE_GATES, AGENT)
    may_be_retry = "idempotencyKey" in call.params  # A retry inserts no message.
    if offered and offered < call.index and turn.stop_reason == "end_turn" and not may_be_retry:
        expected = "the suggestions to be replaced or cleared"
        conn.report_violation(
            UNSTABLE_SUGGESTIONS, AGENT, expected, "no update", offered, call.index, clause="stale"
        )


@section.on_update("cursor_update")
def _check_cursor_anchor(conn: Connection, session: Session, update: Message) -> None:
    id, anchor = get_text(update, "cursorId"), update.get("anchor")
    cursors = session.check_state.get_instance(_Cursors)
    first = cursors.get(id)
    conn.mark_exercised(UNSTABLE_CURSORS, AGENT)
    if first and anchor is not None and first[1] not in (None, _get_anchor_position(anchor)):
        conn.report_violation(
            UNSTABLE_CURSORS, AGENT, f"{format_value(id)} to stay", format_value(anchor), first[0]
        )
    if first:
        return
    cursors[id] = conn.index, anchor and _get_anchor_position(anchor)
    if session.root.was_restored or cursors.has_evicted:
        return
    if anchor is None:
        conn.report_violation(
            UNSTABLE_CURSORS, AGENT, f"an anchor for the new cursor {format_value(id)}", "none"
        )
    elif get_nested(anchor, "type") == "tool_call":
        tool_calls = session.check_state.get_instance(ToolCalls).calls
        check_anchor_reported(conn, session, update, tool_calls, get_text(anchor, "toolCallId"))


def check_anchor_reported(
    conn: Connection, session: Session, update: Message, reported: BoundedDict[K, Any], key: K
) -> None:
    """Reports the first `cursor_update` of a cursor if `key`, its anchor, is not in `reported`."""
    cursors = session.check_state.get_instance(_Cursors)
    first = cursors.get(get_text(update, "cursorId"))
    is_complete = not (session.root.was_restored or cursors.has_evicted or reported.has_evicted)
    if first and first[0] == conn.index and is_complete and key not in reported:
        expected, got = "an anchor on something reported", format_value(update.get("anchor"))
        conn.report_violation(UNSTABLE_CURSORS, AGENT, expected, got, clause="unreported-anchor")


def _get_anchor_position(anchor: Any) -> list[Any]:
    return [
        get_nested(anchor, key)
        for key in ("type", "position", "messageId", "toolCallId", "compactionId")
    ]


def _has_session_capability(conn: Connection, name: str) -> bool | None:
    return conn.has_capability(AGENT, f"{_SESSION_CAPABILITIES[conn.protocol.number]}.{name}")


@section.on_response("initialize")
def _check_archive_capability(conn: Connection, call: Call, response: Response) -> None:
    capabilities = conn.protocol.get_capabilities(AGENT, response.result)
    session_capabilities = capabilities.get(_SESSION_CAPABILITIES[conn.protocol.number])
    has_archive = get_nested(session_capabilities, "archive") is not None
    if has_archive and not conn.protocol.supports_feature(capabilities, "session/list"):
        conn.report_violation(UNSTABLE_ARCHIVE, AGENT, "the list capability beside archive", "none")


@section.on_response("session/list")
def _check_archived_flags(conn: Connection, call: Call, response: Response) -> None:
    if not _has_session_capability(conn, "archive"):
        return
    view = get_string(call.params, "archived") or "exclude"
    allowed = {"exclude": [False], "only": [True]}.get(view, [False, True])
    for listed in get_array(response.result, "sessions"):
        if (archived := get_nested(listed, "archived")) not in allowed:
            expected = f"archived as {' or '.join(map(format_value, allowed))}"
            conn.report_violation(
                UNSTABLE_ARCHIVE, AGENT, expected, format_value(archived), call.index
            )


@section.on_call("session/fork")
def _expect_unknown_cursor_error(conn: Connection, call: Call) -> None:
    path = _UPDATE_CAPABILITIES[conn.protocol.number].get("cursor_update")
    has_cursors = not path or conn.has_capability(CLIENT, path)
    is_advertised = has_cursors and _has_session_capability(conn, "fork")
    if is_advertised and NONEXISTENT_MARKER in get_text(call.params, "cursorId"):
        call.expect_error(
            UNSTABLE_CURSORS, INVALID_PARAMS, "an unknown cursor", clause="unknown-cursor"
        )


@section.on_call("session/list")
def _expect_unknown_filter_error(conn: Connection, call: Call) -> None:
    is_known = call.params.get("archived") in (None, "exclude", "include", "only")
    if not is_known and _has_session_capability(conn, "archive"):
        call.expect_error(
            UNSTABLE_ARCHIVE, INVALID_PARAMS, "an unknown filter", clause="unknown-filter"
        )


@section.on_session_call("session/archive", "session/unarchive")
def _expect_unknown_session_error(conn: Connection, session: Session, call: Call) -> None:
    """In v2, `error.unknown-session` requires -32002."""
    is_advertised = _has_session_capability(conn, "archive")
    if NONEXISTENT_MARKER in session.id and is_advertised and conn.protocol is V1:
        call.expect_error(UNSTABLE_ARCHIVE, None, "an unknown session", clause="unknown-session")
