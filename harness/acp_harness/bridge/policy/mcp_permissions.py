"""What one of OpenCode's configuration files permits for an MCP tool."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from acp_harness.bridge.policy.values import Json
from acp_harness.wire.json_access import get_object, get_objects, get_text

_UNSAFE = re.compile("[^A-Za-z0-9_-]")


def get_tool_permission(config: Json, server: str, tool: str) -> Any:
    """Return the effect of the last rule that matches the tool: `allow` if there is none."""
    name = _UNSAFE.sub("_", f"{server}_{tool}")
    effects = [
        effect
        for name_pattern, resource_pattern, effect in _iterate_rules(config)
        # An MCP call has no resource such as a path: OpenCode checks the literal `*`.
        if fnmatchcase(name, name_pattern) and fnmatchcase("*", resource_pattern)
    ]
    return effects[-1] if effects else "allow"


def _iterate_rules(config: Json) -> Iterator[tuple[str, str, Any]]:
    """Yield (tool pattern, resource pattern, effect), from the lowest precedence to the highest."""
    for pattern, is_enabled in get_object(config, "tools").items():
        yield pattern, "*", "allow" if is_enabled else "deny"
    if effect := get_text(config, "permission"):
        yield "*", "*", effect
    for pattern, value in get_object(config, "permission").items():
        for resource, effect in value.items() if isinstance(value, dict) else [("*", value)]:
            yield pattern, resource, effect
    for rule in get_objects(config, "permissions"):  # OpenCode 2
        yield get_text(rule, "action"), get_text(rule, "resource") or "*", rule.get("effect")
