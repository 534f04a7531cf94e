"""Parses JSONC (JSON with comments and trailing commas) and edits it with minimal byte changes.

JSONC is a subset of a TypeScript expression, so tree-sitter locates each comment, comma and member.
It is too lenient for validation, so `json` parses the text after comments and trailing commas are
replaced with spaces, and reports the line of an error.
"""

import json
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from acp_harness.bridge.policy.values import Json

_LANGUAGE = Language(tree_sitter_typescript.language_typescript())
_BARE_VARIABLE = re.compile(rb"\{env:\w+\}")  # OpenCode expands these before parsing.
_SPACES = bytes(byte if byte in b"\r\n" else 0x20 for byte in range(256))
_END_OF_LINE = re.compile(rb"[ \t]*,?[ \t]*[\r\n]")
_PUNCTUATION = ("{", "}", "[", "]", ",", "comment")


class _Edit(NamedTuple):
    start: int
    end: int
    text: bytes = b""


class Document:
    """A parsed JSONC object. Raises `ValueError` with the line of a syntax error."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._source = b"(" + data + b"\n)"  # A bare `{` would open a block.
        self._root = Parser(_LANGUAGE).parse(self._source).root_node
        text = self._convert_to_json().decode("utf-8-sig", "replace")
        self._is_blank = not text.strip()
        self.value: Json = {} if self._is_blank else _parse_object(text)

    def replace_value(self, value: Json) -> "Document":
        """Return a document whose value is `value`. New keys are appended to their object."""
        if value == self.value:
            return self
        if self._is_blank:
            gap = self._newline if self.data.rpartition(b"\n")[2].strip() else b""
            return Document(self.data + gap + b"{}" + self._newline).replace_value(value)
        # Two passes, so that a removal and an addition never edit the same comma.
        pruned = self._apply_edits(self._find_removals, value)
        changed = pruned._apply_edits(pruned._find_additions, value)
        if changed.value != value:
            raise ValueError("the edited JSONC does not parse to the expected value")
        return changed

    def has_comments(self, key: str) -> bool:
        """Whether the top-level member `key` has a comment within it."""
        pairs = (pair for pair in _get_members(self._root_object) if _get_key(pair) == key)
        return any(token.type == "comment" for pair in pairs for token in _iterate_tokens(pair))

    @property
    def _root_object(self) -> Node:
        return _get_members(self._root.children[0].children[0])[1]

    @property
    def _newline(self) -> bytes:
        return b"\r\n" if b"\r\n" in self.data else b"\n"

    def _convert_to_json(self) -> bytes:
        plain, before, last = bytearray(self._source), "", self._root
        for token in _iterate_tokens(self._root):
            span = slice(token.start_byte, token.end_byte)
            if token.type == "comment":
                plain[span] = plain[span].translate(_SPACES)
                continue
            if token.type == "object":
                plain[span] = b"null".ljust(len(plain[span]))
            elif token.type in ("}", "]") and last.type == "," and before not in ("{", "[", ","):
                plain[last.start_byte] = 0x20
            before, last = last.type, token
        return bytes(plain[1:-2])

    def _apply_edits(
        self, find_edits: Callable[[Node, Any, Any], Iterator[_Edit]], value: Json
    ) -> "Document":
        pieces, offset = [], 0
        for edit in sorted(
            find_edits(self._root_object, self.value, value), key=lambda edit: edit[:2]
        ):
            pieces += [self._source[offset : edit.start], edit.text]
            offset = edit.end
        return Document(b"".join([*pieces, self._source[offset:]])[1:-2]) if pieces else self

    def _find_removals(self, node: Node, old: Any, new: Any) -> Iterator[_Edit]:
        if isinstance(old, dict) and isinstance(new, dict):
            yield from self._remove_members(
                node, [_get_key(pair) not in new for pair in _get_members(node)]
            )
            for key, child in _find_changed_values(node, old, new):
                yield from self._find_removals(child, old[key], new[key])
        elif isinstance(old, list) and isinstance(new, list):
            yield from self._remove_members(node, [item not in new for item in old])

    def _remove_members(self, node: Node, removal_flags: list[bool]) -> Iterator[_Edit]:
        if not any(removal_flags):
            return
        children, members = node.children, _get_members(node)
        if all(removal_flags) and all(child.type != "comment" for child in children):
            yield _Edit(node.start_byte + 1, node.end_byte - 1)
            return
        commas = [child for child in children if child.type == ","]
        unused_commas = [
            comma for comma, is_removed in zip(commas, removal_flags, strict=False) if is_removed
        ]
        if len(commas) < len(members) and removal_flags[-1]:  # The new last member needs no comma.
            unused_commas += [
                comma
                for comma, is_removed in zip(commas, removal_flags, strict=False)
                if not is_removed
            ][-1:]
        yield from (_Edit(comma.start_byte, comma.end_byte) for comma in unused_commas)
        gap_starts = {child.id: previous.end_byte for previous, child in pairwise(children)}
        for member in (
            member for member, is_removed in zip(members, removal_flags, strict=True) if is_removed
        ):
            start = gap_starts[member.id]
            # Keep the line break, or the rest of this line could become part of a comment.
            starts_line = b"\n" in self._source[start : member.start_byte]
            if starts_line and not _END_OF_LINE.match(self._source, member.end_byte):
                start = member.start_byte
            yield _Edit(start, member.end_byte)

    def _find_additions(self, node: Node, old: Any, new: Any) -> Iterator[_Edit]:
        if not (isinstance(old, dict) and isinstance(new, dict)):
            yield _Edit(
                node.start_byte,
                node.end_byte,
                self._serialize_value(new, self._get_indentation(node)),
            )
            return
        for key, child in _find_changed_values(node, old, new):
            yield from self._find_additions(child, old[key], new[key])
        if added := {key: value for key, value in new.items() if key not in old}:
            yield from self._append_members(node, added)

    def _append_members(self, node: Node, added: Json) -> Iterator[_Edit]:
        members, last, closing_brace = _get_members(node), *node.children[-2:]
        trailing = bool(members) and sum(entry.type == "," for entry in node.children) == len(
            members
        )
        if members and not trailing:
            yield _Edit(members[-1].end_byte, members[-1].end_byte, b",")
        offset = (
            len(self._source[: closing_brace.start_byte].rstrip())
            if last.type == "comment"
            else last.end_byte
        )
        is_one_line = node.start_point.row == node.end_point.row
        if members and is_one_line:
            text = b" " + json.dumps(added, ensure_ascii=False).encode()[1:-1]
            yield _Edit(offset, offset, text + b"," * trailing)
            return
        text, _, _ = self._serialize_value(added, self._get_indentation(node))[1:].rpartition(
            self._newline
        )
        ending = self._newline + self._get_indentation(node) if is_one_line else b""
        yield _Edit(offset, offset, text + b"," * trailing + ending)

    def _serialize_value(self, value: Any, indentation: bytes) -> bytes:
        indent_unit = next(
            filter(None, map(self._get_indentation, _get_members(self._root_object)[:1])), b"  "
        )
        text = json.dumps(value, ensure_ascii=False, indent=indent_unit.decode()).encode()
        return text.replace(b"\n", self._newline + indentation)

    def _get_indentation(self, node: Node) -> bytes:
        line = self._source[node.start_byte - node.start_point.column : node.start_byte]
        return line.removesuffix(line.lstrip(b" \t"))


def _parse_object(text: str) -> Json:
    try:
        value = json.loads(text, parse_constant=_reject_constant)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}: {error.msg.removesuffix(' at')}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(value, dict):
        line = text.removesuffix(text.lstrip()).count("\n") + 1
        raise ValueError(f"line {line}: Expecting an object")
    return value


def _reject_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")


def _iterate_tokens(root: Node) -> Iterator[Node]:
    """Yield the leaf nodes in order. A string or an unquoted `{env:NAME}` is one leaf."""
    stack = [root]
    while stack:
        node = stack.pop()
        is_variable = node.child_count == 3 and _BARE_VARIABLE.fullmatch(node.text or b"")
        if is_variable or node.type == "string" or not node.child_count:
            yield node
        else:
            stack += reversed(node.children)


def _get_members(node: Node) -> list[Node]:
    return [child for child in node.children if child.type not in _PUNCTUATION]


def _get_key(pair: Node) -> str:
    return str(json.loads((pair.children[0].text or b"").decode(errors="replace")))


def _find_changed_values(node: Node, old: Json, new: Json) -> list[tuple[str, Node]]:
    """Return the key and node of each changed value. For a duplicate key, the last one counts."""
    values = {_get_key(pair): _get_members(pair)[-1] for pair in _get_members(node)}
    return [(key, value) for key, value in values.items() if new.get(key, old[key]) != old[key]]
