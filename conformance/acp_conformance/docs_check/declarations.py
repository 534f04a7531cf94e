"""Finds variables that Python code declares: `Setting` calls and pydantic settings fields."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from tree_sitter import Node

from acp_conformance.docs_check.model import DynamicRead, VariableRead
from acp_conformance.docs_check.syntax import (
    BINDINGS,
    SourceFile,
    find_argument,
    get_call_arguments,
    get_children,
    get_operands,
    get_qualified_name,
    get_text,
    parse_literal,
)


def find_settings(file: SourceFile) -> Iterator[VariableRead]:
    """Yield a read for each call `Setting(id, variable, parse, default, ...)`."""
    for name in file.find_identifiers("Setting") if b"Setting(" in file.data else ():
        arguments = get_call_arguments(get_qualified_name(name)) or []
        variable, default = (
            find_argument(arguments, 1, "variable"),
            find_argument(arguments, 3, "default"),
        )
        if variable and default and (identifier := parse_literal(variable)):
            yield VariableRead(
                identifier, file.get_location(variable), _evaluate_constant(file, default)
            )


def find_pydantic_fields(files: Sequence[SourceFile]) -> Iterator[VariableRead | DynamicRead]:
    """Yield the fields of each direct or indirect subclass of `BaseSettings`."""
    bases: list[tuple[str, str, list[tuple[SourceFile, Node]]]] = [("BaseSettings", "", [])]
    seen = set()
    for base, inherited_prefix, inherited in bases:
        for file in files:
            for definition in _find_subclasses(file, base):
                if (file.path, definition.start_byte) in seen:
                    continue
                seen.add((file.path, definition.start_byte))
                prefix = inherited_prefix
                if prefix_node := _find_env_prefix(file, definition):
                    if not (value := _evaluate_constant(file, prefix_node)):
                        yield DynamicRead(get_text(prefix_node), file.get_location(prefix_node))
                        continue
                    prefix = str(value[0])
                fields = inherited + [(file, field) for field in _find_fields(definition)]
                bases.append((get_text(definition.child_by_field_name("name")), prefix, fields))
                for source_file, field in fields:
                    for name in _find_aliases(field) or [
                        prefix + get_text(field.named_children[0])
                    ]:
                        yield VariableRead(name.upper(), source_file.get_location(field))


def _find_subclasses(file: SourceFile, base: str) -> Iterator[Node]:
    for name in file.find_identifiers(base):
        base_list = get_qualified_name(name).parent
        if base_list and base_list.parent and base_list.parent.type == "class_definition":
            yield from [base_list.parent] if base_list.type == "argument_list" else ()


def _find_env_prefix(file: SourceFile, definition: Node) -> Node | None:
    """The value of `env_prefix`: as a keyword, a key of `model_config`, or in a `Config` class."""
    start = file.data.find(b"env_prefix", *definition.byte_range)
    while start >= 0:
        node = file.root.descendant_for_byte_range(start, start + 1)
        for _ in range(3):
            if node and node.type in ("keyword_argument", "pair", "assignment"):
                return node.named_children[-1]
            node = node.parent if node and node.type != "comment" else None
        start = file.data.find(b"env_prefix", start + 1, definition.end_byte)
    return None


def _find_fields(definition: Node) -> Iterator[Node]:
    for statement in get_children(definition.child_by_field_name("body")):
        field = (
            get_children(statement)[0] if statement.type == "expression_statement" else statement
        )
        annotation, name = (
            get_text(field.child_by_field_name("type")),
            get_text(get_operands(field, BINDINGS)[0]),
        )
        private = name.startswith("_") or name == "model_config" or "ClassVar" in annotation
        if field.type == "assignment" and annotation and not private:
            yield field


def _find_aliases(field: Node) -> list[str]:
    """The names in `alias=` or `validation_alias=`, which take no prefix."""
    try:
        nodes = list(ast.walk(ast.parse(get_text(field))))
    except SyntaxError:
        return []
    keywords = {node.arg: node.value for node in nodes if isinstance(node, ast.keyword)}
    alias = keywords.get("validation_alias") or keywords.get("alias")
    values = (
        [node.value for node in ast.walk(alias) if isinstance(node, ast.Constant)] if alias else []
    )
    return [value for value in values if isinstance(value, str)]


def _evaluate_constant(file: SourceFile, node: Node) -> tuple[Any, ...]:
    """Return `(value,)` if `node` is a literal or a constant of `file` bound to one, else `()`."""
    for use in file.find_identifiers(get_text(node)) if node.type == "identifier" else ():
        target, value = get_operands(use.parent, BINDINGS)
        node = value if target == use and value else node
    try:
        constant = ast.literal_eval(get_text(node))
    except (ValueError, SyntaxError, TypeError):
        return ()
    return (constant,) if isinstance(constant, str | int | float | None) else ()
