"""Finds the environment lookups of a source file, and their keys."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from acp_conformance.docs_check.syntax import (
    BINDINGS,
    MEMBERS,
    PARAMETERS,
    SUBSCRIPTS,
    SourceFile,
    find_argument,
    get_call_arguments,
    get_children,
    get_operands,
    get_qualified_name,
    get_text,
    parse_literal,
)

_ENVIRONMENT_NAME = re.compile(rb"env(?:iron)?\b|Getenv|LookupEnv")
# Matches a literal key after the environment's name. Only the parser can tell if it is a read.
_LITERAL_KEY = re.compile(rb"""\.([A-Z]\w*)|(?:\.get|::var(?:_os)?|!)?[(\[]["'](\w+)["'][,)\]]""")
_FUNCTIONS = {"getenv", "Getenv", "LookupEnv"}
_METHODS = {"get", "pop", "setdefault", "var", "var_os"}
_CERTAIN = re.compile(r"(\w+\.)?environ|(process|Bun|Deno|import\.meta)\.env|(std::)?env(?=::)")


class Lookup(NamedTuple):
    """One environment lookup."""

    key: Node
    name: str | None = None
    """The variable name, if it is part of the syntax, as in `process.env.NAME`."""
    certain: bool = True
    """False if the container is only known to be named `env`."""


def find_lookups(file: SourceFile, prefixes: tuple[str, ...]) -> Iterator[Lookup]:
    """Yield the lookups in `file`. Literal keys without one of `prefixes` may be omitted."""
    for match in _ENVIRONMENT_NAME.finditer(file.data):
        literal_key = _LITERAL_KEY.match(file.data, match.end())
        if literal_key and not (literal_key[1] or literal_key[2]).decode().startswith(prefixes):
            continue
        before = file.data[max(0, match.start() - 7) : match.start()]
        start = match.start() - len(next(filter(before.endswith, (b"get", b"option_")), b""))
        if name := file.get_identifier_at(start, match.end()):
            yield from _classify_use(file, name)


def _classify_use(file: SourceFile, name: Node) -> Iterator[Lookup]:
    qualified_name = get_qualified_name(name)
    if name.parent and name.parent.type == "macro_invocation":
        yield from map(Lookup, get_children(name.parent.named_children[-1])[:1])
    elif name.parent and name.parent.type == "token_tree":  # A Rust macro's arguments are unparsed.
        method = name.next_named_sibling
        if method and get_text(method) in _METHODS:
            yield from map(Lookup, get_children(method.next_named_sibling)[:1])
    elif get_text(name) in _FUNCTIONS:
        yield from _find_key_argument(qualified_name, certain=True)
    else:
        certain = bool(_CERTAIN.match(get_text(qualified_name) + "::" * (file.grammar == "rust")))
        yield from _find_key_lookups(qualified_name, certain)
        for alias in _find_aliases(qualified_name) if certain else ():
            for use in file.find_identifiers(alias):
                yield from (
                    _find_key_lookups(use, certain=True) if get_qualified_name(use) == use else ()
                )


def _find_aliases(environment: Node) -> Iterator[str]:
    """Yield the alias that `const e = process.env`, or a parameter default, binds."""
    container = environment.parent
    container = container.parent if container and container.type == "dotted_name" else container
    target, value = get_operands(container, BINDINGS | PARAMETERS)
    if target and target.type == "identifier" and get_text(value) == get_text(environment):
        yield get_text(target)


def _find_key_lookups(environment: Node, certain: bool) -> Iterator[Lookup]:
    """The keys with which `environment` is read here."""
    use = environment.parent
    if not use or _is_written(use):
        return
    container, key = get_operands(use, SUBSCRIPTS)
    if container == environment and key:
        yield Lookup(key, None, certain)
    container, key = get_operands(use, MEMBERS)
    if container == environment and key and get_text(key) in _METHODS:
        yield from _find_key_argument(use, certain)
    elif container == environment and key and get_text(key).isupper():
        yield Lookup(key, get_text(key), certain)
    operators = [child.type for child in use.children[1:-1]]
    if operators in (["in"], ["not in"]) and use.children[-1] == environment:
        yield Lookup(use.children[0], None, certain)
    pattern, value = get_operands(use, BINDINGS | PARAMETERS)
    if value == environment and pattern and pattern.type == "object_pattern":
        yield from _find_destructured_keys(pattern)


def _find_destructured_keys(pattern: Node) -> Iterator[Lookup]:
    for item in get_children(pattern):
        key = item.child_by_field_name("key") or item.child_by_field_name("left") or item
        if key.type == "computed_property_name":
            yield from map(Lookup, get_children(key))
        elif key.type != "rest_pattern":
            yield Lookup(key, parse_literal(key) or get_text(key))


def _find_key_argument(function: Node, certain: bool) -> Iterator[Lookup]:
    if key := find_argument(get_call_arguments(function) or [], 0, "key"):
        yield Lookup(key, None, certain)


def _is_written(access: Node) -> bool:
    container = access.parent
    if container and container.type in ("assignment", "assignment_expression"):
        return container.child_by_field_name("left") == access
    return bool(container and container.children[0].type in ("del", "delete"))
