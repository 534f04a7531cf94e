"""Validating a repaired call against the top level of its schema."""

from dataclasses import dataclass
from typing import Any

from acp_harness.bridge.policy.arguments import is_schemaless_edit
from acp_harness.bridge.policy.tools import Tool
from acp_harness.bridge.policy.values import Json, get_json_type


@dataclass(frozen=True)
class ArgumentErrors:
    """The keys that make a call invalid. Falsy if there are none."""

    missing: tuple[str, ...] = ()
    wrong_type: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.missing or self.wrong_type)

    def __str__(self) -> str:
        lists = {"missing": self.missing, "wrong type for": self.wrong_type}
        return "; ".join(f"{label} {', '.join(keys)}" for label, keys in lists.items() if keys)


def validate_arguments(tool: Tool, arguments: Json) -> ArgumentErrors:
    """Return the missing required keys, and the keys whose value violates the schema."""
    if is_schemaless_edit(tool):
        return ArgumentErrors()
    return ArgumentErrors(
        tuple(key for key in tool.required if key not in arguments),
        tuple(
            key
            for key, value in arguments.items()
            if not _matches_schema(value, tool.declared.get(key))
        ),
    )


def _matches_schema(value: Any, schema: Any) -> bool:
    if not isinstance(schema, dict):
        return True
    kind = get_json_type(value)
    kinds = [kind, "integer"] if kind == "number" and value % 1 == 0 else [kind]
    expected = schema.get("type") or kind
    if not any(name in (expected if isinstance(expected, list) else [expected]) for name in kinds):
        return False
    choices = schema.get("enum")
    if not isinstance(choices, list):
        return True
    return any(choice == value and get_json_type(choice) == kind for choice in choices)
