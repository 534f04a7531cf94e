"""Keeping Cursor from executing tools itself, and detecting that it did."""

from enum import Enum

from acp_harness.backends.interface import Update
from acp_harness.bridge.policy.tools import has_side_effects
from acp_harness.bridge.policy.values import Json
from acp_harness.settings.bridge import BridgeSettings
from acp_harness.wire.json_access import get_array, get_object, get_objects, get_text

_SIDE_EFFECT_KINDS = ("execute", "edit", "delete", "move")
# A relative glob covers only the workspace, so each path rule is also given as an absolute one.
_SIDE_EFFECT_RULES = ("Shell(*)", "Write(**)", "Write(/**)", "Mcp(*:*)")
_READ_RULES = ("Read(**)", "Read(/**)")
_REQUIRED_CONFIG: Json = {"version": 1, "editor": {"vimMode": False}}


class Restriction(Enum):
    """Which of its own tools Cursor may use: the CLI's deny rules, and the SDK's allowlist."""

    NONE = (), None
    READ_ONLY = _SIDE_EFFECT_RULES, ("read", "grep", "glob", "ls")
    TEXT_ONLY = (*_SIDE_EFFECT_RULES, *_READ_RULES), ()

    def __init__(self, deny_rules: tuple[str, ...], sdk_tools: tuple[str, ...] | None) -> None:
        self.deny_rules = deny_rules
        self.sdk_tools = sdk_tools


def get_restriction(settings: BridgeSettings) -> Restriction:
    """Return the restriction for every request of a server, whatever tools the request offers."""
    if not settings.enable_opencode_tools:
        return Restriction.TEXT_ONLY
    return Restriction.READ_ONLY if settings.tool_loop_mode == "opencode" else Restriction.NONE


def build_cursor_config(
    user_config: Json, project_configs: list[Json], restriction: Restriction
) -> Json:
    """Return `user_config` with the deny rules of `project_configs` and `restriction` added."""
    existing_rules = [
        rule
        for config in (user_config, *project_configs)
        for rule in get_array(config, "permissions", "deny")
        if isinstance(rule, str)
    ]
    permissions = get_object(user_config, "permissions") | {
        "allow": get_array(user_config, "permissions", "allow"),
        "deny": list(dict.fromkeys([*existing_rules, *restriction.deny_rules])),
    }
    return _REQUIRED_CONFIG | user_config | {"permissions": permissions}


def is_denied_call(update: Update) -> bool:
    """Return whether `update` belongs to a shell command, a file change or an MCP call."""
    return (
        has_side_effects(get_text(update, "name"))
        or update.get("kind") in _SIDE_EFFECT_KINDS
        or get_text(update, "title").startswith("MCP:")
    )


def was_executed(final_state: Update) -> bool:
    """Return whether the last state of a call shows that it ran.

    Over ACP a denied call is `completed` too, but has no output. A command that exits non-zero is
    `failed`, but has an exit code.
    """
    output = get_object(final_state, "rawOutput")
    if "exitCode" in output or "exitCode" in get_object(output, "failure"):
        return True
    if final_state["status"] != "completed" or "rejected" in output or "error" in output:
        return False
    has_diff = any(part.get("type") == "diff" for part in get_objects(final_state, "content"))
    return has_diff or "rawOutput" in final_state
