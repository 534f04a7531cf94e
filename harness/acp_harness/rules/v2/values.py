"""Values that the v2 schema accepts but the specification restricts: open enums and commands."""

from typing import Any, Final

from acp_harness.protocol import V2
from acp_harness.rules.clauses import Spec
from acp_harness.rules.common.extensibility import check_open_enum
from acp_harness.rules.section import Section
from acp_harness.rules.state import (
    PERMISSION_METHOD,
    SETUP_METHODS,
    Call,
    Connection,
    Response,
    Session,
)
from acp_harness.rules.v2.foreground import MESSAGE_KINDS
from acp_harness.rules.values import find_duplicate, format_value
from acp_harness.wire.json_access import collect_strings, get_array, get_text
from acp_harness.wire.transcript import AGENT, Message, Side

section = Section("Slash commands", versions=(2,))


COMMANDS_NAMES = section.add_rule(
    "commands.names",
    "Command names are unique and contain no whitespace.",
    ("agent", "passive"),
    Spec("MUST NOT contain whitespace and MUST be unique within the list."),
    page="slash-commands#availablecommand",
)

_KNOWN_VALUES: Final = {
    name: frozenset(values.split())
    for name, values in {
        "update kind": " ".join(V2.update_kinds | V2.unstable_update_kinds),
        "stop reason": " ".join(V2.stop_reasons),
        "session state": "running idle requires_action unknown",
        "background type": "terminal tool_call subagent",
        "block type": "text image audio resource resource_link skill",
        "audience role": "user assistant",
        "icon theme": "light dark",
        "tool kind": "read edit delete move search execute think fetch switch_mode other",
        "tool status": "pending in_progress paused completed failed cancelled",
        "tool content type": "content diff terminal session",
        "diff operation": "add delete modify move copy",
        "file type": "text binary directory symlink",
        "patch format": "git_patch",
        "plan type": "items markdown",
        "plan priority": "high medium low",
        "plan status": "pending in_progress completed cancelled",
        "command type": "command skill",
        "command input type": "text",
        "option type": "select boolean",
        "option kind": "allow_once allow_always reject_once reject_always",
        "subject type": "tool_call command",
        "permission outcome": "selected cancelled",
        "auth method type": "agent terminal",
        "MCP transport": "stdio http acp",
        "replay cursor type": "start",
        # `elicit.flat-form` reports a nested object or array.
        "property type": "string number integer boolean array object",
        "item type": "string array object",
        "string format": "email uri date date-time",
        "anchor type": "user_message agent_message agent_thought session_message tool_call "
        "compaction",
        "anchor position": "before after",
    }.items()
}
"""The values that the stable or unstable schema defines for each open enum or tagged union."""


def _prefix_paths(prefix: str, enums: dict[str, str]) -> dict[str, str]:
    return {f"{prefix}.{path}": enum for path, enum in enums.items()}


_BLOCK_FIELDS: Final = {
    "type": "block type",
    "annotations.audience": "audience role",
    "icons.theme": "icon theme",
}
_STATE_FIELDS: Final = {"stopReason": "stop reason", "background.type": "background type"}
_TOOL_FIELDS: Final = {
    "kind": "tool kind",
    "status": "tool status",
    "content.type": "tool content type",
    **_prefix_paths("content.content", _BLOCK_FIELDS),
    "content.changes.operation": "diff operation",
    "content.changes.fileType": "file type",
    "content.patch.format": "patch format",
}
_SETTING_FIELDS: Final = {
    "configOptions.type": "option type",
    "availableCommands.type": "command type",
    "availableCommands.input.type": "command input type",
}
_UPDATE_FIELDS: Final = {
    **dict.fromkeys(
        (*MESSAGE_KINDS, "session_message", "session_message_chunk", "compaction_summary_chunk"),
        _prefix_paths("content", _BLOCK_FIELDS),
    ),
    "compaction_update": _prefix_paths("summary", _BLOCK_FIELDS),
    "state_update": {"state": "session state"} | _STATE_FIELDS,
    "subagent_update": _prefix_paths("state", _STATE_FIELDS),
    "tool_call_update": _TOOL_FIELDS,
    "tool_call_content_chunk": _TOOL_FIELDS,
    "plan_update": {
        "plan.type": "plan type",
        "plan.entries.priority": "plan priority",
        "plan.entries.status": "plan status",
    },
    "cursor_update": {"anchor.type": "anchor type", "anchor.position": "anchor position"},
    "config_option_update": _SETTING_FIELDS,
    "available_commands_update": _SETTING_FIELDS,
}
_PARAMS_FIELDS: Final = {
    **{
        method: {"mcpServers.type": "MCP transport", "replayFrom.type": "replay cursor type"}
        for method in SETUP_METHODS
    },
    "session/prompt": _prefix_paths("prompt", _BLOCK_FIELDS),
    "elicitation/create": _prefix_paths(
        "requestedSchema.properties.*",
        {"type": "property type", "format": "string format", "items.type": "item type"},
    ),
    PERMISSION_METHOD: {"options.kind": "option kind", "subject.type": "subject type"}
    | _prefix_paths("subject.toolCall", _TOOL_FIELDS),
}
_RESULT_FIELDS: Final = {
    **dict.fromkeys(
        (*SETUP_METHODS, "session/options", "session/set_config_option"), _SETTING_FIELDS
    ),
    "initialize": {"authMethods.type": "auth method type"},
    PERMISSION_METHOD: {"outcome.outcome": "permission outcome"},
}


def _check_fields(conn: Connection, side: Side, payload: Message, enums: dict[str, str]) -> None:
    """`enums` maps a dotted path to its enum. A path continues in each element of an array.

    The key `*` stands for each value of an object.
    """
    for path, enum in enums.items():
        values: list[Any] = [payload]
        for key in path.split("."):
            children = (
                list(value.values()) if key == "*" else value.get(key)
                for value in values
                if isinstance(value, dict)
            )
            values = [
                item
                for child in children
                for item in (child if isinstance(child, list) else [child])
            ]
        for value in collect_strings(values):
            check_open_enum(conn, side, enum, value, _KNOWN_VALUES[enum])
    if side == AGENT and (
        names := collect_strings(get_array(payload, "availableCommands"), "name")
    ):
        _check_command_names(conn, names)


def _check_command_names(conn: Connection, names: list[str]) -> None:
    conn.mark_exercised(COMMANDS_NAMES, AGENT)
    if (duplicate := find_duplicate(names)) is not None:
        conn.report_violation(
            COMMANDS_NAMES, AGENT, "distinct names", f"{format_value(duplicate)} twice"
        )
    for name in names:
        if any(map(str.isspace, name)):
            conn.report_violation(
                COMMANDS_NAMES, AGENT, "a name without whitespace", format_value(name)
            )


@section.on_update()
def _check_update_values(conn: Connection, session: Session, update: Message) -> None:
    kind = get_text(update, "sessionUpdate")
    check_open_enum(conn, AGENT, "update kind", kind, _KNOWN_VALUES["update kind"])
    _check_fields(conn, AGENT, update, _UPDATE_FIELDS.get(kind, {}))


@section.on_call(*_PARAMS_FIELDS)
def _check_params_values(conn: Connection, call: Call) -> None:
    _check_fields(conn, call.sender, call.params, _PARAMS_FIELDS[call.method])


@section.on_response(*_RESULT_FIELDS)
def _check_result_values(conn: Connection, call: Call, response: Response) -> None:
    _check_fields(conn, call.receiver, response.result, _RESULT_FIELDS[call.method])
