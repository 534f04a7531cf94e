"""Locates schema violations: the path of the field, the expected value and the actual value.

A validator only reports that no variant of a union matched. `SchemaWalker` selects the intended
variant, by JSON type and then by tags, and reports the violations of that variant.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from acp_harness.printable import escape_text
from acp_harness.wire.framing import encode

Node: TypeAlias = dict[str, Any]

_JSON_TYPES: dict[str, tuple[str, tuple[type, ...]]] = {
    "null": ("null", (type(None),)),
    "boolean": ("a boolean", (bool,)),
    "integer": ("an integer", (int, float)),
    "number": ("a number", (int, float)),
    "string": ("a string", (str,)),
    "array": ("an array", (list,)),
    "object": ("an object", (dict,)),
}


class SchemaViolation(NamedTuple):
    """One violation. `path` has the form `prompt[0].text`, and is empty for the root value."""

    path: str
    expected: str
    got: str

    def __str__(self) -> str:
        return f"{self.path or 'value'}: expected {self.expected}, got {self.got}"


Deviation: TypeAlias = SchemaViolation | str
"""A violation, or the path of an undeclared key."""


class SchemaWalker:
    """Compares values with the schemas in `definitions`."""

    def __init__(self, definitions: dict[str, Node]) -> None:
        self._definitions = definitions

    def find_deviations(self, schema: Node, value: Any, path: str) -> Iterator[Deviation]:
        """Yield the deviations of `value` from `schema`. `path` is the location of `value`."""
        variants = self._expand_variants(schema)
        matching = [variant for variant in variants if _matches_shallowly(variant, value)]
        if not matching:
            yield SchemaViolation(path, _describe_variants(variants), _format_value(value))
        elif isinstance(value, dict):
            yield from self._check_tagged_variants(matching, value, path)
        elif isinstance(value, list):
            yield from _select_closest(
                [list(self._check_items(variant, value, path)) for variant in matching]
            )

    def _expand_variants(self, schema: Node) -> list[Node]:
        if "$ref" in schema:
            return self._expand_variants(self._definitions[schema["$ref"].rpartition("/")[2]])
        if "anyOf" in schema:
            return [
                variant for member in schema["anyOf"] for variant in self._expand_variants(member)
            ]
        return [schema]

    def _check_tagged_variants(
        self, variants: list[Node], value: dict[str, Any], path: str
    ) -> Iterator[Deviation]:
        tags = dict.fromkeys(
            name
            for variant in variants
            for name in variant.get("properties", ())
            if _get_tag(variant, name)
        )
        for name in tags:
            selected = [
                variant for variant in variants if _get_tag(variant, name) == (value.get(name),)
            ]
            selected = selected or [variant for variant in variants if not _get_tag(variant, name)]
            if not selected:
                expected = _describe_variants([variant["properties"][name] for variant in variants])
                got = _format_value(value[name]) if name in value else "nothing"
                yield SchemaViolation(_join_path(path, name), expected, got)
                return
            variants = selected
        tag_paths = {_join_path(path, name) for name in tags}  # Such as `"type": "stdio"`.
        deviations = _select_closest(
            [list(self._check_properties(variant, value, path)) for variant in variants]
        )
        yield from (deviation for deviation in deviations if deviation not in tag_paths)

    def _check_properties(
        self, schema: Node, value: dict[str, Any], path: str
    ) -> Iterator[Deviation]:
        fields = schema.get("properties", {})
        for name in schema.get("required", ()):
            if name not in value:
                yield SchemaViolation(
                    _join_path(path, name),
                    _describe_variants(self._expand_variants(fields[name])),
                    "nothing",
                )
        others = schema.get("additionalProperties", "properties" not in schema)
        for name, item in value.items():
            field = fields.get(name, others)
            if field is False:
                yield _join_path(path, name)
            elif field is not True:
                yield from self.find_deviations(field, item, _join_path(path, name))

    def _check_items(self, schema: Node, value: list[Any], path: str) -> Iterator[Deviation]:
        if len(value) < schema.get("minItems", 0):
            yield SchemaViolation(path, f"{schema['minItems']} or more items", _format_value(value))
        for index, item in enumerate(value):
            yield from self.find_deviations(schema.get("items", {}), item, f"{path}[{index}]")


def _get_tag(variant: Node, name: str) -> tuple[Any, ...]:
    field = variant.get("properties", {}).get(name, {})
    return (field["const"],) if "const" in field else ()


def _get_allowed_values(schema: Node) -> list[Any] | None:
    return [schema["const"]] if "const" in schema else schema.get("enum")


def _matches_shallowly(schema: Node, value: Any) -> bool:
    """Return whether `value` matches `schema`, ignoring its properties and items."""
    kind, values = schema.get("type"), _get_allowed_values(schema)
    if kind and (type(value) is bool) != (kind == "boolean"):
        return False
    if kind and not isinstance(value, _JSON_TYPES[kind][1]):
        return False
    if kind == "integer" and value % 1:
        return False
    if kind in ("integer", "number") and not _is_in_range(value, schema, "minimum", "maximum"):
        return False
    if kind == "string" and not _is_in_range(len(value), schema, "minLength", "maxLength"):
        return False
    excluded = schema.get("not", {}).get("enum", ())
    return (values is None or value in values) and value not in excluded


def _is_in_range(number: float, schema: Node, lower_keyword: str, upper_keyword: str) -> bool:
    return bool(schema.get(lower_keyword, number) <= number <= schema.get(upper_keyword, number))


def _describe_variants(variants: list[Node]) -> str:
    descriptions: list[str] = []
    for schema in variants:
        values = _get_allowed_values(schema)
        description = _JSON_TYPES[schema["type"]][0] if "type" in schema else "any value"
        description += f" from {schema['minimum']}" if "minimum" in schema else ""
        description += f" to {schema['maximum']}" if "maximum" in schema else ""
        if "maxLength" in schema:
            description += f" of {schema.get('minLength', 0)} to {schema['maxLength']} characters"
        elif schema.get("minLength"):
            description += " that is not empty"
        descriptions += [description] if values is None else map(_format_value, values)
    *others, last = dict.fromkeys(descriptions or ["nothing"])
    return f"{', '.join(others)} or {last}" if others else last


def _select_closest(candidates: list[list[Deviation]]) -> list[Deviation]:
    """Return the shortest list of deviations, preferring one that has only undeclared keys."""

    def measure_distance(deviations: list[Deviation]) -> tuple[bool, int]:
        is_invalid = any(isinstance(deviation, SchemaViolation) for deviation in deviations)
        return is_invalid, len(deviations)

    return min(candidates, key=measure_distance)


def _join_path(path: str, name: str) -> str:
    return escape_text(f"{path}.{name}" if path else name, limit=200)


def _format_value(value: Any) -> str:
    return escape_text(encode(value).decode().rstrip("\n"), limit=80)
