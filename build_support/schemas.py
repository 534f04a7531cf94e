"""Derives the ACP JSON Schemas from the pydantic models of the official Python SDK.

The SDK ships no schema, and its models accept a third of all invalid messages. Their JSON Schema,
with the changes here and in `corrections.py`, gives the verdicts of the official schema.
`tests/interop/test_schema.py` checks that; run it whenever the SDK's version changes.
"""

import copy
import importlib
import json
import operator
from collections.abc import Iterable, Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from acp_harness.protocol import VERSIONS, ProtocolVersion
from acp_harness.protocol.keywords import SUPPORTED_KEYWORDS
from build_support.corrections import CORRECTIONS, ConditionalProperty, Corrections

Node = dict[str, Any]
Definitions = dict[str, Node]

CREDIT = "Derived from the models of agent-client-protocol (Apache-2.0), the ACP Python SDK."
ANNOTATION_KEYWORDS = (
    "title",
    "description",
    "default",
    "discriminator",
    "format",
    "contentEncoding",
)


class UnknownKeywordError(ValueError):
    """A schema uses a keyword that `SchemaWalker` would ignore."""


def write_schemas(output_directory: Path) -> None:
    """Write `v<number>-stable.json` and `v<number>-unstable.json` for every version."""
    output_directory.mkdir(exist_ok=True)
    for number, version in VERSIONS.items():
        for stability, definitions in derive_schemas(version, CORRECTIONS[number]).items():
            document = json.dumps({"$comment": CREDIT, "$defs": definitions}, separators=(",", ":"))
            (output_directory / f"v{number}-{stability}.json").write_text(document)


def derive_schemas(version: ProtocolVersion, corrections: Corrections) -> dict[str, Definitions]:
    """Return the definitions of the `stable` and the `unstable` schema of `version`."""
    is_stable = {
        type_name: method.stable
        for method in version.methods.values()
        for type_name in (method.params, method.result)
        if type_name
    }
    unstable = generate_definitions(list(is_stable), corrections)
    normalize_definitions(unstable)
    apply_corrections(unstable, corrections)
    stable = copy.deepcopy(unstable)
    remove_unstable_parts(stable, corrections)
    add_properties(unstable, corrections.missing_unstable_properties)
    return {
        "stable": finalize_definitions(stable, filter(is_stable.get, is_stable)),
        "unstable": finalize_definitions(unstable, is_stable),
    }


def generate_definitions(type_names: list[str], corrections: Corrections) -> Definitions:
    """Return pydantic's JSON Schema for `type_names` and the types that they refer to."""
    from pydantic import TypeAdapter

    models = importlib.import_module(corrections.models_module)
    inputs = []
    for name in type_names:
        members = (getattr(models, member) for member in corrections.unions.get(name, [name]))
        inputs.append((name, "validation", TypeAdapter(reduce(operator.or_, members))))
    roots, shared = TypeAdapter.json_schemas(inputs)
    return {name: root for (name, _), root in roots.items()} | shared["$defs"]


def normalize_definitions(definitions: Definitions) -> None:
    """Undo the changes that the models and pydantic make to every type."""
    for node in iter_nodes(*definitions.values()):
        if "oneOf" in node:  # The tags exclude each other, so at most one variant matches.
            node["anyOf"] = node.pop("oneOf")
        if node.get("format") == "uri":
            del node["minLength"]  # Added by pydantic.
        for name, field in node.get("properties", {}).items():
            if "const" in field and name not in node.setdefault("required", []):
                node["required"].append(name)  # The models give tags a default value.
            if field.get("default") is not None:
                forbid_null(field)
    exclude_known_tags(definitions)


def apply_corrections(definitions: Definitions, corrections: Corrections) -> None:
    """Apply the parts of `corrections` that hold for the stable and the unstable schema."""
    for name, fields in corrections.not_nullable.items():
        for field in fields:
            forbid_null(definitions[name]["properties"][field])
    add_properties(definitions, corrections.properties)
    for path in corrections.required:
        type_name, name = path.split(".")
        definitions[type_name]["required"].append(name)
    for type_name, condition in corrections.conditional_properties.items():
        split_by_tag(definitions, type_name, condition)


def split_by_tag(definitions: Definitions, type_name: str, condition: ConditionalProperty) -> None:
    """Replace a type with the union of one variant that meets `condition` and one that does not."""
    tagged, other = definitions[type_name], copy.deepcopy(definitions[type_name])
    tagged["properties"][condition.tag] = {"const": condition.tag_value}
    tagged["properties"][condition.name] = copy.deepcopy(condition.schema)
    required = [condition.tag, condition.name] if condition.is_required else [condition.tag]
    tagged["required"] = list(dict.fromkeys(tagged["required"] + required))
    other_tag = other["properties"][condition.tag]
    other_tag.get("anyOf", [other_tag])[0]["not"] = {"enum": [condition.tag_value]}
    if condition.is_exclusive:
        del other["properties"][condition.name]
    variants = {f"{type_name}Tagged": tagged, f"{type_name}Other": other}
    definitions |= variants
    definitions[type_name] = {"anyOf": [{"$ref": f"#/$defs/{name}"} for name in variants]}


def add_properties(definitions: Definitions, properties: dict[str, Node]) -> None:
    """Add or replace properties. The keys of `properties` have the form `Type.property`."""
    for path, schema in properties.items():
        type_name, name = path.split(".")
        definitions[type_name]["properties"][name] = copy.deepcopy(schema)


def forbid_null(field: Node) -> None:
    """Remove `null` from the union `field`."""
    if "anyOf" in field:
        field["anyOf"] = [variant for variant in field["anyOf"] if variant.get("type") != "null"]


def exclude_known_tags(definitions: Definitions) -> None:
    """Stop the catch-all variant of a union from accepting an invalid value with a known tag."""
    for node in iter_nodes(*definitions.values()):
        variants = list(iter_variants(node, definitions)) if "anyOf" in node else []
        for variant in variants:
            if variant.get("additionalProperties") is not True:
                continue
            for name, field in variant.get("properties", {}).items():
                fields = (sibling.get("properties", {}).get(name, {}) for sibling in variants)
                tags = sorted({field["const"] for field in fields if "const" in field})
                if tags and "const" not in field:
                    field["not"] = {"enum": tags}


def remove_unstable_parts(definitions: Definitions, corrections: Corrections) -> None:
    """Remove draft properties and variants. A catch-all variant accepts the removed tags again."""
    for node in iter_nodes(*definitions.values()):
        if "anyOf" in node:
            node["anyOf"] = [
                variant
                for variant in node["anyOf"]
                if get_ref_name(variant) not in corrections.unstable_variants
            ]
        fields = node.get("properties", {})
        for name in list(fields):
            if fields[name].get("description", "").startswith("**UNSTABLE**"):
                del fields[name]
    exclude_known_tags(definitions)


def finalize_definitions(definitions: Definitions, root_names: Iterable[str]) -> Definitions:
    """Return the definitions that `root_names` reach, without annotations.

    Raises `UnknownKeywordError` for a keyword outside `SUPPORTED_KEYWORDS`.
    """
    reachable: Definitions = {}
    pending = list(root_names)
    while pending:
        name = pending.pop()
        if not name or name in reachable:
            continue
        reachable[name] = definitions[name]
        for node in iter_nodes(definitions[name]):
            for keyword in ANNOTATION_KEYWORDS:
                node.pop(keyword, None)
            unknown = node.keys() - SUPPORTED_KEYWORDS
            unknown |= {f"not/{keyword}" for keyword in node.get("not", {}) if keyword != "enum"}
            if unknown:
                raise UnknownKeywordError(
                    f"the schema of {name} uses {', '.join(sorted(unknown))}, which "
                    "acp_harness.protocol.schema_errors does not implement"
                )
            pending.append(get_ref_name(node))
    return dict(sorted(reachable.items()))


def get_ref_name(node: Node) -> str:
    """Return the name of the type that `node` refers to, or the empty string."""
    return str(node.get("$ref", "")).rpartition("/")[2]


def iter_variants(node: Node, definitions: Definitions) -> Iterator[Node]:
    """Yield the variants of the union `node`, with references and nested unions resolved."""
    node = definitions.get(get_ref_name(node), node)
    if "anyOf" not in node:
        yield node
    for variant in node.get("anyOf", ()):
        yield from iter_variants(variant, definitions)


def iter_nodes(*schemas: Any) -> Iterator[Node]:
    """Yield each schema and its subschemas. The caller may edit a node before its children."""
    for node in schemas:
        if isinstance(node, dict):
            yield node
            yield from iter_nodes(*node.get("anyOf", ()), *node.get("properties", {}).values())
            yield from iter_nodes(node.get("items"), node.get("additionalProperties"))
