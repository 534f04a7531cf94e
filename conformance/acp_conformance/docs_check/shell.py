"""The variables that a shell script takes from its environment."""

import re
from collections.abc import Iterator

from acp_conformance.docs_check.model import DynamicRead, VariableRead
from acp_conformance.docs_check.syntax import SourceFile, get_text

_CAPITALS = re.compile(rb"\b[A-Z][A-Z0-9_]+\b")
_INDIRECT = re.compile(rb"\$\{!(\w+)[}:-]")
_EXPANSIONS = {"simple_expansion", "expansion", "arithmetic_expansion", "binary_expression"}


def find_reads(file: SourceFile, prefixes: tuple[str, ...]) -> Iterator[VariableRead | DynamicRead]:
    """Names in capitals that are expanded before the script sets them, or with a default."""
    set_at: dict[str, int] = {}
    for match in _CAPITALS.finditer(file.data):
        name = match[0].decode()
        node = file.get_identifier_at(*match.span()) if name.startswith(prefixes) else None
        if not node or not (use := node.parent):
            continue
        if use.type in _EXPANSIONS:
            has_default = re.match(r"\$\{\w+:?[-=?+]", get_text(use))
            if has_default or node.start_byte < set_at.get(name, len(file.data)):
                yield VariableRead(name, file.get_location(node))
        elif use.type == "for_statement":
            set_at.setdefault(name, node.end_byte)
        elif use.type == "variable_assignment" and use.parent and use.parent.type != "command":
            set_at.setdefault(name, use.end_byte)
    for match in _INDIRECT.finditer(file.data):
        if node := file.get_identifier_at(*match.span(1)):
            yield DynamicRead(get_text(node.parent), file.get_location(node))
