"""Splits a Markdown plan into headings, list entries and paragraph lines, each with its checkbox.

The grammar is line-based and deliberately wider than CommonMark. A Markdown parser treats
`-[ ] a` as a paragraph and a deeply indented entry as code, but a reader sees open items.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final, Literal

_BULLET = r"(?:[-*+•◦‣–]|[0-9]++(?:\.[0-9]++)*+[.)]|[A-Za-z][.)](?=\s))"
_PREFIX = re.compile(rf"[\s>]*+(?P<heading>#{{1,6}}\s++)?(?P<bullets>(?:{_BULLET}\s*+)*+)")
_MARK = (
    r"[^\w\]]{0,3}|[^\W\d]|[0-9]{1,2}%|to ?do|wip|doing|open|pending|in progress|partial|blocked"
    r"|skip(?:ped)?|deferred|not (?:started|done)|done"
)
_BOX = re.compile(
    rf"_*+(?:\\?\[\s*+(?P<mark>{_MARK})\s*+\\?\](?!(?<!\s\])\()"
    r"|(?P<symbol>[☐□⬜◻◽🔲🔳☑☒✅✓✔]|\( \)))\ufe0f?(?:[*_]++(?=\s))?",
    re.IGNORECASE,
)
_SPACED_BULLET = re.compile(rf"{_BULLET}\s++")
_FENCE = re.compile(rf"[\s>]*+(?:{_BULLET}\s*+)?(`{{3,}}+(?!.*`)|~{{3,}})")
_DONE_MARKS: Final = frozenset({"x", "done", *"☑☒✅✓✔"})
_PARAGRAPH_DEPTH: Final = -1


@dataclass
class Node:
    """One heading, list entry or paragraph line."""

    kind: Literal["heading", "entry", "paragraph"]
    line_number: int
    depth: int
    """Negative for headings and top-level paragraphs, else the indentation in columns."""
    text: str
    """The text after the markup and the checkbox, with whitespace collapsed."""
    checked: bool | None
    """None if the line does not start with a checkbox."""


def parse_outline(text: str) -> list[Node]:
    """Return the nodes of `text`. Indented lines directly below a list entry extend its text."""
    nodes: list[Node] = []
    continuations: dict[int, list[str]] = {}
    previous_line_number = 0
    for line_number, line in _iterate_visible_lines(text):
        if not line.strip():
            continue
        node = _parse_line(line_number, line.expandtabs(4))
        if nodes and line_number == previous_line_number + 1 and _is_continuation(node, nodes[-1]):
            continuations.setdefault(len(nodes) - 1, []).append(node.text)
        else:
            nodes.append(node)
        previous_line_number = line_number
    for index, lines in continuations.items():
        nodes[index].text = " ".join([nodes[index].text, *lines]).strip()
    return [node for node in nodes if node.text]


def _is_continuation(node: Node, previous: Node) -> bool:
    is_plain_text = node.kind == "paragraph" and node.checked is None
    return is_plain_text and previous.kind == "entry" and node.depth > previous.depth


def _parse_line(line_number: int, line: str) -> Node:
    prefix = _PREFIX.match(line)
    assert prefix is not None  # Every part of the pattern is optional.
    checked, text_start = None, prefix.start("bullets")
    is_entry = _SPACED_BULLET.match(line, text_start)
    if box := _BOX.match(line, prefix.end()):
        mark = (box["symbol"] or box["mark"]).strip("\ufe0f\\ ").lower()
        # Without a bullet, `[a] text` is a citation or a link definition.
        is_citation = len(mark) == 1 and mark.isalpha() and mark != "x"
        if prefix["heading"] or prefix["bullets"] or not is_citation:
            checked, text_start = mark in _DONE_MARKS, box.end()
    if checked is None and is_entry and not prefix["heading"]:
        text_start = is_entry.end()
    text = " ".join(line[text_start:].split())
    indentation = prefix.start("bullets")
    if prefix["heading"]:
        return Node("heading", line_number, prefix["heading"].count("#") - 8, text, checked)
    if is_entry or checked is not None:
        return Node("entry", line_number, indentation, text, checked)
    return Node("paragraph", line_number, indentation or _PARAGRAPH_DEPTH, text, checked)


def _iterate_visible_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines outside code fences and HTML comments.

    A fence or comment that is never closed hides nothing.
    """
    fence = ""
    in_comment = False
    enclosed: list[tuple[int, str]] = []
    for line_number, line in enumerate(text.split("\n"), 1):
        stripped = line.strip().lstrip("> ")
        if fence:
            if stripped.startswith(fence) and not stripped.strip(fence[0]):
                fence = ""
        elif in_comment or stripped.startswith("<!--"):
            in_comment = "-->" not in line
            if not in_comment:
                yield line_number, line.partition("-->")[2].lstrip()
        elif opening := _FENCE.match(line):
            fence = opening[1]
        else:
            yield line_number, line
        if fence or in_comment:
            enclosed.append((line_number, line))
        else:
            enclosed.clear()
    yield from enclosed[1:]
