"""Source files as tree-sitter trees, and the node types that the languages have in common.

No tree is traversed in full: a text search locates an identifier, and the tree classifies that
occurrence. A file is parsed only after the first match.
"""

import importlib
import re
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from tree_sitter import Language, Node, Parser

from acp_conformance.docs_check.model import Location

GRAMMARS = {
    ".py": "python",
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx", ".tsx"), "tsx"),
    ".go": "go",
    ".rs": "rust",
    **dict.fromkeys((".sh", ".bash", ".zsh"), "bash"),
}
_SHEBANG = re.compile(rb"#!.*\b(python|node|bash|sh)[\d.]*\b")
_INTERPRETERS = {b"python": "python", b"node": "tsx", b"bash": "bash", b"sh": "bash"}

# Node type, and the fields that hold its left and right parts.
MEMBERS = {
    "attribute": ("object", "attribute"),
    "member_expression": ("object", "property"),
    "selector_expression": ("operand", "field"),
    "scoped_identifier": ("path", "name"),
    "field_expression": ("value", "field"),
}
SUBSCRIPTS = {"subscript": ("value", "subscript"), "subscript_expression": ("object", "index")}
BINDINGS = {
    "assignment": ("left", "right"),
    "aliased_import": ("alias", "name"),
    "variable_declarator": ("name", "value"),
    "const_spec": ("name", "value"),
    "var_spec": ("name", "value"),
    "short_var_declaration": ("left", "right"),
    "const_item": ("name", "value"),
    "static_item": ("name", "value"),
    "let_declaration": ("pattern", "value"),
}
LOOPS = {
    **dict.fromkeys(("for_statement", "for_in_clause"), ("left", "right")),
    **dict.fromkeys(("for_in_statement", "range_clause"), ("left", "right")),
    "for_expression": ("pattern", "value"),
}
PARAMETERS = {
    "default_parameter": ("name", "value"),
    "typed_default_parameter": ("name", "value"),
    "required_parameter": ("pattern", "value"),
    "optional_parameter": ("pattern", "value"),
}
CALLS = {"call", "call_expression"}
_LITERAL = re.compile(r"""[rbuRBU]?#*(["'`])(\w*)\1#*""")


class SourceFile:
    """One file in a language that we read; `grammar` is None for any other."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            start = file.readline(200)
            shebang = _SHEBANG.match(start)
            by_extension = GRAMMARS.get(path.suffix.lower())
            self.grammar = by_extension or (shebang and _INTERPRETERS[shebang[1]])
            self.data = start + file.read() if self.grammar else b""

    @cached_property
    def root(self) -> Node:
        """The syntax tree."""
        return _get_parser(self.grammar).parse(self.data).root_node

    def release_tree(self) -> None:
        """Frees the tree, which takes many times the file's size. It is parsed again if needed."""
        vars(self).pop("root", None)

    def find_identifiers(self, identifier: str) -> Iterator[Node]:
        """Yield each occurrence of `identifier` outside comments, strings and Rust tests."""
        needle, start = identifier.encode(), -1
        while (start := self.data.find(needle, start + 1)) >= 0:
            if node := self.get_identifier_at(start, start + len(needle)):
                yield node

    def get_identifier_at(self, start: int, end: int) -> Node | None:
        """Return the identifier node that spans exactly the bytes `start` to `end`, if any."""
        if self.data[start - 1 : start].isalnum() or self.data[end : end + 1].isalnum():
            return None
        node = self.root.descendant_for_byte_range(start, end)
        if not node or node.byte_range != (start, end) or not _is_name(node):
            return None
        return None if self.grammar == "rust" and _is_in_rust_test(node) else node

    def get_location(self, node: Node) -> Location:
        """Where `node` starts."""
        return Location(self.path, node.start_point.row + 1)


def get_text(node: Node | None) -> str:
    """The source of a node."""
    return (node.text or b"").decode(errors="replace") if node else ""


def parse_literal(node: Node) -> str | None:
    """Return the content of `node` if it is a string literal of word characters."""
    match = _LITERAL.fullmatch(get_text(node)) if "string" in node.type else None
    return match[2] if match else None


def get_operands(
    node: Node | None, fields_by_type: dict[str, tuple[str, str]]
) -> tuple[Node | None, Node | None]:
    """Return the left and right operands of `node`, if its type is in `fields_by_type`."""
    if not node or node.type not in fields_by_type:
        return None, None
    left, right = fields_by_type[node.type]
    return node.child_by_field_name(left), node.child_by_field_name(right)


def get_qualified_name(name: Node) -> Node:
    """Return the member expression that ends in `name` (`os.environ`), or `name` itself."""
    return name.parent if name.parent and get_operands(name.parent, MEMBERS)[1] == name else name


def get_children(node: Node | None) -> list[Node]:
    """Return the named children of `node`, without comments."""
    return [child for child in node.named_children if not child.is_extra] if node else []


def get_call_arguments(function: Node) -> list[Node] | None:
    """The arguments with which `function` is called here; None if it is not called."""
    call = function.parent
    if not call or call.type not in CALLS or call.child_by_field_name("function") != function:
        return None
    return get_children(call.child_by_field_name("arguments"))


def find_argument(arguments: list[Node], position: int | None, keyword: str) -> Node | None:
    """An argument, by its keyword or else by its position."""
    for argument in arguments:
        if (
            argument.type == "keyword_argument"
            and get_text(argument.child_by_field_name("name")) == keyword
        ):
            return argument.child_by_field_name("value")
    positional = [argument for argument in arguments if argument.type != "keyword_argument"]
    return positional[position] if position is not None and position < len(positional) else None


def get_ancestors(node: Node) -> Iterator[Node]:
    """The nodes around `node`, innermost first."""
    while node.parent:
        node = node.parent
        yield node


def _is_name(node: Node) -> bool:
    return "identifier" in node.type or node.type == "variable_name"


def _is_in_rust_test(node: Node) -> bool:
    for item in get_ancestors(node):
        before = item.prev_named_sibling
        while before and before.type == "attribute_item":
            if re.fullmatch(r"#\[(cfg\(test\)|(\w+::)?test\b.*)\]", get_text(before)):
                return True
            before = before.prev_named_sibling
    return False


@cache
def _get_parser(grammar: str) -> Parser:
    if grammar in ("typescript", "tsx"):
        load = getattr(importlib.import_module("tree_sitter_typescript"), f"language_{grammar}")
    else:
        load = importlib.import_module(f"tree_sitter_{grammar}").language
    return Parser(Language(load()))
