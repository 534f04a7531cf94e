"""Capabilities that only v1 has: files, terminals, boolean options and update kinds."""

from typing import Any, Final

from acp_harness.protocol import V1, Turn
from acp_harness.rules.clauses import Spec
from acp_harness.rules.common.capabilities import (
    CAP_SESSION_FIELDS,
    check_method_capability,
    record_withheld_capability,
    require_feature,
)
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
from acp_harness.wire.json_access import collect_strings, get_array
from acp_harness.wire.transcript import AGENT, CLIENT, Message

section = Section("Capabilities", versions=(1,))

CAP_FS = section.add_rule(
    "cap.fs",
    "The agent reads or writes files through the client only when the client advertised that "
    "very method.",
    ("agent", "tool"),
    Spec(
        "If `readTextFile` or `writeTextFile` is `false` or not present, the Agent MUST NOT "
        "attempt to call the corresponding filesystem method."
    ),
    page="file-system#checking-support",
    required_capability="clientCapabilities.fs",
)


CAP_TERMINAL = section.add_rule(
    "cap.terminal",
    "The agent uses `terminal/*` only when the client advertised terminals.",
    ("agent", "tool"),
    Spec(
        "If `terminal` is `false` or not present, the Agent MUST NOT attempt to call any "
        "terminal methods."
    ),
    page="terminals#checking-support",
    required_capability="clientCapabilities.terminal",
)


CAP_BOOLEAN_CONFIG = section.add_rule(
    "cap.boolean-config",
    "Boolean config options go only to a client that advertised them.",
    ("agent", "passive"),
    Spec(
        'Agents MUST NOT include `type: "boolean"` options in `configOptions` payloads unless '
        "the Client advertised support."
    ),
    page="session-config-options#boolean-config-options",
    required_capability="clientCapabilities.session.configOptions.boolean",
)


CAP_UPDATE_KIND = section.add_rule(
    "cap.update-kind",
    "Notices, compaction, plans with ids, subagent updates and `session` tool content go only to "
    "a client that advertised them, in replay too.",
    ("agent", "passive"),
    Spec(
        "Clients and Agents MUST treat all capabilities omitted in the `initialize` request as "
        "UNSUPPORTED."
    ),
    Spec(
        "Agents MUST NOT send `plan_update` or `plan_removed` unless the Client advertised `plan`.",
        name="plan",
        page="agent-plan#plan-operations",
    ),
    Spec(
        "The Agent MUST NOT send `notice` updates unless the Client advertised support",
        name="notices",
        page="prompt-turn#session-notices",
    ),
    Spec(
        "The Agent MUST NOT send `compaction_update` or `compaction_summary_chunk` unless the "
        "Client advertised support",
        name="compaction",
        page="prompt-turn#session-compaction",
    ),
    Spec(
        "The Agent MUST NOT send `subagent_update`, `session_message`, or "
        "`session_message_chunk` unless the Client advertised `subagents`.",
        name="subagents",
        page="subagents#checking-support",
    ),
    page="initialization#capabilities",
    required_capability="the update's capability",
    recent=True,
)


_RULE_BY_METHOD: Final = {
    name: CAP_FS if name.startswith("fs/") else CAP_TERMINAL
    for name in V1.methods
    if name.startswith(("fs/", "terminal/"))
}
_GATED_UPDATE_KINDS: Final = [
    kind for kind in V1.update_kinds if V1.capability_paths[f"update.{kind}"]
]
_GATED_UPDATE_FEATURES: Final = [f"update.{kind}" for kind in _GATED_UPDATE_KINDS]
_METHOD_BY_TOOL_KIND: Final = {
    "read": "fs/read_text_file",
    "edit": "fs/write_text_file",
    "execute": "terminal/create",
}
"""The client method that a tool of each kind would use."""


@section.on_call(*_RULE_BY_METHOD)
def _check_client_method(conn: Connection, call: Call) -> None:
    check_method_capability(conn, _RULE_BY_METHOD[call.method], call)


@section.on_config_options
def _check_session_options(conn: Connection, session: Session, options: list[Any]) -> None:
    _check_boolean_options(conn, options)


def _check_boolean_options(conn: Connection, options: list[Any]) -> None:
    if options:
        record_withheld_capability(conn, CAP_BOOLEAN_CONFIG, "config.boolean")
    if "boolean" in collect_strings(options, "type"):
        require_feature(conn, CAP_BOOLEAN_CONFIG, AGENT, "config.boolean", "boolean option")


@section.on_response("session/options")
def _check_queried_options(conn: Connection, call: Call, response: Response) -> None:
    _check_boolean_options(conn, get_array(response.result, "configOptions"))


@section.on_update(*_GATED_UPDATE_KINDS)
def _check_update_capability(conn: Connection, session: Session, update: Message) -> None:
    kind = update["sessionUpdate"]
    clause = V1.capability_paths[f"update.{kind}"].removeprefix("session.")
    require_feature(conn, CAP_UPDATE_KIND, AGENT, f"update.{kind}", kind, clause)


@section.on_turn_end()
def _record_turn_without_capability(
    conn: Connection, session: Session, call: Call, turn: Turn
) -> None:
    if turn.error is None:
        record_withheld_capability(conn, CAP_UPDATE_KIND, *_GATED_UPDATE_FEATURES)


@section.on_tool_field("content")
def _check_tool_content_capability(conn: Connection, session: Session, tool: Message) -> None:
    if "session" in collect_strings(get_array(tool["content"]), "type"):
        description = "session tool content"
        require_feature(
            conn, CAP_UPDATE_KIND, AGENT, "update.subagent_update", description, "subagents"
        )


@section.on_tool_field("kind")
def _record_tool_without_capability(conn: Connection, session: Session, tool: Message) -> None:
    method = _METHOD_BY_TOOL_KIND.get(kind) if isinstance(kind := tool["kind"], str) else None
    if method is None or session.is_replaying:
        return
    record_withheld_capability(conn, _RULE_BY_METHOD[method], method)


@section.on_session_call("session/options")
def _check_stored_session_query(conn: Connection, session: Session, call: Call) -> None:
    if all(conn.is_supported(AGENT, method) is False for method in RESTORE_METHODS):
        expected = "no sessionId without session/load or session/resume"
        conn.report_violation(
            CAP_SESSION_FIELDS,
            CLIENT,
            expected,
            format_value(session.id),
            conn.handshake_indexes[1],
            clause="options-session",
        )


@section.on_call(*SETUP_METHODS)
def _check_initial_boolean_values(conn: Connection, call: Call) -> None:
    kinds = collect_strings(get_array(call.params, "configOptions"), "type")
    if "boolean" in kinds and conn.is_supported(CLIENT, "config.boolean") is False:
        expected = "no boolean entry from a client that did not advertise boolean options"
        conn.report_violation(
            CAP_SESSION_FIELDS, CLIENT, expected, "one", conn.handshake_indexes[0], clause="boolean"
        )
