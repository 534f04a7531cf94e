"""Capabilities: an optional feature is used only if the other side advertised it."""

from typing import Final

from acp_harness.protocol import VERSIONS
from acp_harness.rules.clauses import Spec
from acp_harness.rules.common.errors import ERROR_UNKNOWN_METHOD
from acp_harness.rules.model import Rule
from acp_harness.rules.section import Section
from acp_harness.rules.state import SETUP_METHODS, Call, Connection, Response, Session
from acp_harness.wire.json_access import collect_strings, get_array, get_nested, get_text
from acp_harness.wire.jsonrpc import METHOD_NOT_FOUND
from acp_harness.wire.transcript import AGENT, CLIENT, Message, Side, get_other_side

section = Section("Capabilities")

CAP_AGENT_METHOD = section.add_rule(
    "cap.agent-method",
    "The client calls an optional method (load, resume, list, close, delete, set_title, options, "
    "logout, auth/status) only when the agent advertised it.",
    ("client", "passive"),
    Spec(
        "Clients and Agents MUST treat all capabilities omitted in the `initialize` request as "
        "UNSUPPORTED."
    ),
    Spec(
        "If `loadSession` is `false` or not present, the Agent does not support loading sessions "
        "and Clients MUST NOT attempt to call `session/load`.",
        name="session/load",
        page="session-setup#checking-support",
        versions=(1,),
    ),
    Spec(
        "If `sessionCapabilities.resume` is not present, the Agent does not support resuming "
        "sessions and Clients MUST NOT attempt to call `session/resume`.",
        name="session/resume",
        page="session-setup#checking-support",
        versions=(1,),
    ),
    Spec(
        "If `sessionCapabilities.list` is not present, the Agent does not support listing "
        "sessions and Clients MUST NOT attempt to call `session/list`.",
        name="session/list",
        page="session-list#checking-support",
        versions=(1,),
    ),
    Spec(
        "If `sessionCapabilities.close` is not present, the Agent does not support closing "
        "sessions and Clients MUST NOT attempt to call `session/close`.",
        name="session/close",
        page="session-setup#checking-support",
        versions=(1,),
    ),
    Spec(
        "If `sessionCapabilities.delete` is omitted or `null`, the Agent does not support "
        "deleting sessions and Clients MUST NOT attempt to call `session/delete`.",
        name="session/delete",
        page="session-delete#checking-support",
    ),
    Spec(
        "If `sessionCapabilities.title` is omitted or `null`, the Agent does not support the "
        "method, and Clients MUST NOT call it.",
        name="session/set_title",
        page="session-titles#checking-support",
    ),
    Spec(
        "If `sessionCapabilities.options` is omitted or `null`, Clients MUST NOT call "
        "`session/options`",
        name="session/options",
        page="session-config-options#checking-support",
    ),
    Spec(
        "If `agentCapabilities.auth.logout` is omitted or `null`, the Agent does not support "
        "`logout` and Clients MUST NOT call it.",
        name="logout",
        page="authentication#advertising-authentication",
        versions=(1,),
    ),
    Spec(
        "If `agentCapabilities.auth.status` is omitted or `null`, the Agent does not support "
        "`auth/status` and Clients MUST NOT call it.",
        name="auth/status",
        page="authentication#authentication-status",
    ),
    Spec(
        "Therefore, Clients and Agents MUST treat all capabilities omitted in the `initialize` "
        "request or response as unsupported.",
        page="initialization#capabilities",
        summary="The client calls a session method, or an optional method, only when the agent "
        "advertised it.",
        versions=(2,),
    ),
    Spec(
        "If `session.delete` is omitted or `null`, the Agent does not support deleting sessions "
        "and Clients MUST NOT attempt to call `session/delete`.",
        page="session-delete#checking-support",
        name="session/delete",
        versions=(2,),
    ),
    Spec(
        "If `session.title` is omitted or `null`, the Agent does not support the method, and "
        "Clients MUST NOT call it.",
        page="session-titles#checking-support",
        name="session/set_title",
        versions=(2,),
    ),
    Spec(
        "If `session.options` is omitted or `null`, Clients MUST NOT call `session/options` or "
        "send `configOptions` on session setup requests.",
        page="session-config-options#checking-support",
        name="session/options",
        versions=(2,),
    ),
    Spec(
        "If the Agent omits `capabilities.auth.status` or sets it to `null`, the Client MUST "
        "NOT call `auth/status` and the Agent MUST NOT send `auth/status_update`.",
        page="authentication#authentication-status",
        name="auth/status",
        versions=(2,),
    ),
    Spec(
        "If `authMethods` is omitted or empty, the Agent does not advertise these methods and "
        "Clients MUST NOT call either one.",
        page="authentication#advertising-authentication",
        name="auth",
        versions=(2,),
    ),
    page="initialization#capabilities",
    required_capability="the method's capability",
)
CAP_PROMPT_CONTENT = section.add_rule(
    "cap.prompt-content",
    "A prompt holds images, audio or embedded resources only when the agent advertised them.",
    ("client", "passive"),
    Spec(
        "Clients MUST restrict types of content according to the Prompt Capabilities established "
        "during initialization."
    ),
    page="prompt-turn#1-user-message",
    required_capability="agentCapabilities.promptCapabilities",
)
CAP_MCP_TRANSPORT = section.add_rule(
    "cap.mcp-transport",
    "The client names an http or sse MCP server only when the agent advertised that transport.",
    ("client", "passive"),
    Spec(
        "Before using HTTP or SSE transports, Clients MUST verify the Agent's capabilities "
        "during initialization"
    ),
    Spec(
        "Before using stdio or HTTP transports, Clients MUST verify the Agent's capabilities "
        "during initialization:",
        page="session-setup#checking-transport-support",
        summary="The client names an MCP server only when the agent advertised its transport.",
        versions=(2,),
    ),
    page="session-setup#checking-transport-support",
    required_capability="agentCapabilities.mcpCapabilities",
)
CAP_SESSION_FIELDS = section.add_rule(
    "cap.session-fields",
    "`additionalDirectories`, `configOptions`, `systemPrompt` and the latter's `override` mode "
    "each need the agent's capability.",
    ("client", "passive"),
    Spec(
        "Clients MUST only send `additionalDirectories` when the Agent advertises "
        "`sessionCapabilities.additionalDirectories`."
    ),
    Spec(
        "Clients MUST only send `systemPrompt` when the Agent advertises "
        "`sessionCapabilities.systemPrompt`, and MUST only use `override` mode when the Agent "
        "also advertises `sessionCapabilities.systemPrompt.mode.override`",
        name="system-prompt",
        page="session-setup#system-prompt",
    ),
    Spec(
        "If `sessionCapabilities.options` is omitted or `null`, Clients MUST NOT call "
        "`session/options` or send `configOptions` on session setup requests.",
        name="config-options",
        page="session-config-options#checking-support",
    ),
    Spec(
        "Clients MUST only send `additionalDirectories` when the Agent advertises "
        "`session.additionalDirectories`.",
        page="session-setup#additional-workspace-roots",
        versions=(2,),
    ),
    Spec(
        "Clients MUST only send `systemPrompt` when the Agent advertises "
        "`session.systemPrompt`, and MUST only use `override` mode when the Agent also "
        "advertises `session.systemPrompt.mode.override`:",
        page="session-setup#system-prompt",
        name="system-prompt",
        versions=(2,),
    ),
    Spec(
        "If `session.options` is omitted or `null`, Clients MUST NOT call `session/options` or "
        "send `configOptions` on session setup requests.",
        page="session-config-options#checking-support",
        name="config-options",
        versions=(2,),
    ),
    Spec(
        "Clients MUST NOT send `sessionId` unless the Agent supports `session/load` "
        "(`loadSession`) or `session/resume` (`sessionCapabilities.resume`).",
        page="session-config-options#querying-options",
        name="options-session",
        versions=(1,),
    ),
    Spec(
        'Clients MUST NOT send `type: "boolean"` entries unless they advertised '
        "`clientCapabilities.session.configOptions.boolean`.",
        page="session-config-options#initial-values",
        name="boolean",
        versions=(1,),
    ),
    page="session-setup#additional-workspace-roots",
    required_capability="sessionCapabilities",
)
CAP_ELICITATION = section.add_rule(
    "cap.elicitation",
    "The agent elicits only in a mode that the client advertised, and SHOULD do without "
    "otherwise. An empty `elicitation` object offers no mode.",
    ("agent", "tool"),
    Spec("Agents MUST NOT request a mode the Client has not advertised."),
    page="elicitation#checking-support",
    required_capability="clientCapabilities.elicitation",
)
CAP_TERMINAL_AUTH = section.add_rule(
    "cap.terminal-auth",
    "Auth methods of type `terminal` go only to a client that advertised them.",
    ("agent", "passive"),
    Spec(
        "Agents MUST advertise this method only when the client enabled its terminal "
        "authentication capability."
    ),
    Spec(
        "Agents MUST NOT advertise a `terminal` method unless this capability is present.",
        page="authentication#authentication-method-types",
        versions=(2,),
    ),
    page="schema#authmethodterminal",
    required_capability="clientCapabilities.auth.terminal",
)


_GATED_METHODS: Final = {
    name
    for version in VERSIONS.values()
    for name, method in version.methods.items()
    if method.sender == CLIENT and name in version.capability_paths
}
_SETUP_FIELDS: Final = {
    "additionalDirectories": ("session.additionalDirectories", ""),
    "systemPrompt": ("session.systemPrompt", "system-prompt"),
    "configOptions": ("session/options", "config-options"),
}
"""The feature and clause of each optional field of a session setup request."""


class _AdvertisedFeatures(set[tuple[tuple[str, ...], int | None]]):
    """Caches the groups of features that a handshake, given by its index, advertised in full."""


def require_capability(
    conn: Connection, rule: Rule, side: Side, path: str, description: str, clause: str = ""
) -> bool:
    """Checks that the peer of `side` has the capability at `path`. False if it does not.

    Use of an advertised capability is no evidence for `rule`: see `record_withheld_capability`.
    """
    peer = get_other_side(side)
    if conn.has_capability(peer, path) is not False:
        return True
    expected = f"no {description} without {conn.protocol.capabilities_keys[peer]}.{path}"
    conn.report_violation(
        rule, side, expected, description, conn.handshake_indexes[side == CLIENT], clause=clause
    )
    return False


def require_feature(
    conn: Connection, rule: Rule, side: Side, feature: str, description: str, clause: str = ""
) -> bool:
    """Like `require_capability`, for a key of the version's `capability_paths`."""
    path = conn.protocol.capability_paths.get(feature)
    return not path or require_capability(conn, rule, side, path, description, clause)


def record_withheld_capability(conn: Connection, rule: Rule, *features: str) -> None:
    """Marks `rule` as exercised if the peer of its side withheld any of `features`."""
    (side,) = rule.sides
    if (rule.id, side) in conn.exercised:
        return
    key = features, conn.handshake_indexes[1]
    if key in (all_advertised := conn.check_state.get_instance(_AdvertisedFeatures)):
        return
    defined = [name for name in features if conn.protocol.capability_paths.get(name)]
    supported = {conn.is_supported(get_other_side(side), name) for name in defined}
    if False in supported:
        conn.mark_exercised(rule, side)
    elif None not in supported:
        all_advertised.add(key)


def check_method_capability(conn: Connection, rule: Rule, call: Call) -> None:
    """Reports `call` unless its receiver advertised the method, and then expects -32601."""
    clause = call.method if conn.is_rule_active(rule, call.method) else ""
    is_allowed = require_feature(conn, rule, call.sender, call.method, call.method, clause)
    if not is_allowed or conn.is_supported(call.receiver, call.method) is None:
        cause = "a method that it did not advertise"
        call.expect_error(ERROR_UNKNOWN_METHOD, METHOD_NOT_FOUND, cause, is_certain=not is_allowed)


@section.on_call(*_GATED_METHODS)
def _check_agent_method(conn: Connection, call: Call) -> None:
    if call.method in conn.protocol.capability_paths:
        check_method_capability(conn, CAP_AGENT_METHOD, call)


@section.on_call("session/prompt")
def _check_prompt_capabilities(conn: Connection, call: Call) -> None:
    record_withheld_capability(
        conn, CAP_PROMPT_CONTENT, "prompt.image", "prompt.audio", "prompt.resource"
    )
    for kind in collect_strings(get_array(call.params, "prompt"), "type"):
        require_feature(conn, CAP_PROMPT_CONTENT, CLIENT, f"prompt.{kind}", f"{kind} block")


@section.on_call(*SETUP_METHODS, "session/options")
def _check_setup_capabilities(conn: Connection, call: Call) -> None:
    record_withheld_capability(conn, CAP_AGENT_METHOD, *_GATED_METHODS)
    record_withheld_capability(conn, CAP_MCP_TRANSPORT, "mcp.stdio", "mcp.http", "mcp.sse")
    for kind in collect_strings(get_array(call.params, "mcpServers"), "type"):
        if kind != "acp":  # A draft transport.
            require_feature(conn, CAP_MCP_TRANSPORT, CLIENT, f"mcp.{kind}", f"{kind} MCP server")
    for field, (feature, clause) in _SETUP_FIELDS.items():
        record_withheld_capability(conn, CAP_SESSION_FIELDS, feature)
        if call.params.get(field):  # An empty list needs no capability.
            require_feature(conn, CAP_SESSION_FIELDS, CLIENT, feature, field, clause)
    if get_nested(call.params, "systemPrompt", "mode") == "override" and not conn.is_entry_invalid:
        feature = "session.systemPrompt.override"
        require_feature(conn, CAP_SESSION_FIELDS, CLIENT, feature, "override mode", "system-prompt")


@section.on_call("elicitation/create")
def _check_elicitation_capability(conn: Connection, call: Call) -> None:
    mode = get_text(call.params, "mode")
    require_feature(conn, CAP_ELICITATION, AGENT, f"elicitation.{mode}", f"{mode} elicitation")


@section.on_tool_field("toolCallId")
def _record_tool_without_elicitation(conn: Connection, session: Session, tool: Message) -> None:
    if (CAP_ELICITATION.id, AGENT) not in conn.exercised and not session.is_replaying:
        record_withheld_capability(conn, CAP_ELICITATION, "elicitation.form", "elicitation.url")


@section.on_response("initialize")
def _check_terminal_auth_capability(conn: Connection, call: Call, response: Response) -> None:
    if methods := get_array(response.result, "authMethods"):
        record_withheld_capability(conn, CAP_TERMINAL_AUTH, "auth.terminal")
    if "terminal" in collect_strings(methods, "type"):
        require_feature(conn, CAP_TERMINAL_AUTH, AGENT, "auth.terminal", "terminal auth method")
