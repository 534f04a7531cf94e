"""Strict validation of params and results against the schemas that `build_support` derives.

jsonschema-rs decides validity. Only an invalid value is traversed in Python, to locate the errors.
"""

import os
import re
from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

import orjson

from acp_harness.protocol.schema_errors import Node, SchemaViolation, SchemaWalker

MAX_VIOLATIONS = 20

_REFERENCE = re.compile(r'"#/\$defs/([^"/]+)')

T = TypeVar("T")

__all__ = ["Schema", "SchemaViolation"]


class Schema:
    """The types in one schema file. The file is loaded, and each type compiled, on first use."""

    def __init__(self, name: str) -> None:
        self._path = os.path.join(os.path.dirname(__file__), "schemas", f"{name}.json")
        self._validators: dict[tuple[str, bool], Callable[[Any], bool]] = {}

    @cached_property
    def definitions(self) -> dict[str, Node]:
        """The JSON Schema `$defs`, by type name."""
        return self._load_definitions()

    def get_validator(self, type_name: str, *, closed: bool = False) -> Callable[[Any], bool]:
        """Return the compiled predicate for a type. With `closed` it rejects undeclared keys."""
        key = type_name, closed
        if key not in self._validators:
            import jsonschema_rs

            definitions = self._closed_definitions if closed else self.definitions
            self._validators[key] = jsonschema_rs.Draft202012Validator(
                {"$ref": f"#/$defs/{type_name}", "$defs": _select_reachable(definitions, type_name)}
            ).is_valid
        return self._validators[key]

    def find_violations(self, type_name: str, value: Any) -> list[SchemaViolation]:
        """Return up to `MAX_VIOLATIONS` reasons why `value` is not a valid `type_name`."""
        if self.get_validator(type_name)(value):
            return []
        return self._find_deviations(type_name, value, SchemaViolation)

    def find_unknown_keys(self, type_name: str, value: Any) -> list[str]:
        """Return the paths of keys that their type does not declare. The schema allows those."""
        if self.get_validator(type_name, closed=True)(value):
            return []
        return self._find_deviations(type_name, value, str)

    def _find_deviations(self, type_name: str, value: Any, kind: type[T]) -> list[T]:
        walker = SchemaWalker(self.definitions)
        deviations = walker.find_deviations(self.definitions[type_name], value, "")
        return list(islice((item for item in deviations if isinstance(item, kind)), MAX_VIOLATIONS))

    @cached_property
    def _closed_definitions(self) -> dict[str, Node]:
        definitions = self._load_definitions()
        for node in definitions.values():
            if "properties" in node:
                node.setdefault("additionalProperties", False)
        return definitions

    def _load_definitions(self) -> dict[str, Node]:
        with open(self._path, "rb") as file:
            definitions: dict[str, Node] = orjson.loads(file.read())["$defs"]
        return definitions


def _select_reachable(definitions: dict[str, Node], type_name: str) -> dict[str, Node]:
    """Return the definitions that `type_name` needs. Compiling takes time for each that it gets."""
    reachable: dict[str, Node] = {}
    pending = [type_name]
    while pending:
        if (name := pending.pop()) not in reachable:
            reachable[name] = definitions[name]
            pending += _REFERENCE.findall(orjson.dumps(definitions[name]).decode())
    return reachable
