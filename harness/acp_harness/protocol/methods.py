"""The description of a method, and the methods and update kinds that all versions share."""

from typing import Final, NamedTuple

from acp_harness.wire.transcript import AGENT, CLIENT, Side


class Method(NamedTuple):
    """One JSON-RPC method. `params` and `result` are names of schema types."""

    name: str
    sender: Side | None
    """None if either side may send it."""
    params: str
    result: str | None
    """None for a notification."""
    stable: bool = True


def define_request(name: str, sender: Side, type_prefix: str, *, stable: bool = True) -> Method:
    """Return a method with the types `<type_prefix>Request` and `<type_prefix>Response`."""
    return Method(name, sender, f"{type_prefix}Request", f"{type_prefix}Response", stable)


def define_notification(
    name: str, sender: Side | None, type_prefix: str, *, stable: bool = True
) -> Method:
    """Return a method with the type `<type_prefix>Notification`."""
    return Method(name, sender, f"{type_prefix}Notification", None, stable)


COMMON_METHODS: Final = (
    define_request("initialize", CLIENT, "Initialize"),
    define_request("auth/status", CLIENT, "AuthStatus"),
    define_request("session/new", CLIENT, "NewSession"),
    define_request("session/resume", CLIENT, "ResumeSession"),
    define_request("session/list", CLIENT, "ListSessions"),
    define_request("session/close", CLIENT, "CloseSession"),
    define_request("session/delete", CLIENT, "DeleteSession"),
    define_request("session/options", CLIENT, "SessionOptions"),
    define_request("session/set_title", CLIENT, "SetSessionTitle"),
    define_request("session/set_config_option", CLIENT, "SetSessionConfigOption"),
    define_request("session/prompt", CLIENT, "Prompt"),
    define_request("session/request_permission", AGENT, "RequestPermission"),
    define_request("elicitation/create", AGENT, "CreateElicitation"),
    define_notification("elicitation/complete", AGENT, "CompleteElicitation"),
    define_notification("auth/status_update", AGENT, "AuthStatusUpdate"),
    define_notification("$/cancel_request", None, "CancelRequest"),
    define_request("session/fork", CLIENT, "ForkSession", stable=False),
    define_request("session/archive", CLIENT, "ArchiveSession", stable=False),
    define_request("session/unarchive", CLIENT, "UnarchiveSession", stable=False),
    define_request("session/status", CLIENT, "SessionStatus", stable=False),
    define_request("providers/list", CLIENT, "ListProviders", stable=False),
    define_request("providers/set", CLIENT, "SetProvider", stable=False),
    define_request("providers/disable", CLIENT, "DisableProvider", stable=False),
    define_request("quota/status", CLIENT, "QuotaStatus", stable=False),
    define_notification("quota/status_update", AGENT, "QuotaStatusUpdate", stable=False),
)

UNTYPED_UNSTABLE_PREFIXES: Final = ("mcp/", "proxy/")
"""Unstable methods that wrap other messages, as requests or notifications, in either direction."""

COMMON_UPDATE_KINDS: Final = frozenset(
    {
        "user_message_chunk",
        "agent_message_chunk",
        "agent_thought_chunk",
        "tool_call_update",
        "plan_update",
        "plan_removed",
        "available_commands_update",
        "config_option_update",
        "session_info_update",
        "usage_update",
        "notice",
        "compaction_update",
        "compaction_summary_chunk",
        "subagent_update",
        "session_message",
        "session_message_chunk",
    }
)
COMMON_UNSTABLE_UPDATE_KINDS: Final = frozenset(
    {"prompt_suggestions_update", "cursor_update", "token_usage"}
)
