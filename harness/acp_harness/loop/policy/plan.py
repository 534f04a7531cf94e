"""Decides which items a plan has and which of them are done."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final, NamedTuple

from acp_harness.loop.policy.outline import Node, parse_outline

MAX_PLAN_BYTES: Final = 4 * 2**20

_LINE_BREAK = re.compile(r"\r\n?")
_CODE_SPAN = re.compile(r"`[^`]*+`")
_INNER_BOX = re.compile(r"(?<!\w)\[\s\]|☐|(?<![^\s|])\[[-~/]\](?![^\s|])|\|\s?\[\]\s?(?:\||$)")
_TASK_LIST_ENTRY = re.compile(r"^[^\S\n]*+(?:[-*+]|[0-9]++[.)])[^\S\n]*+\[[xX]\]", re.MULTILINE)
_STEP_TITLE = re.compile(r"[*_]*+(?:(?:step|task|phase) [0-9]|[0-9]++[.)] )", re.IGNORECASE)
_TODO_LINE = re.compile(r"[*_]*+todo:[*_]*+.", re.IGNORECASE)
_STEP_LIST_TITLE = re.compile(
    r"[*_]*+(?:(?:next |remaining |open )?(?:steps|tasks|work)|to[ -]?do|next|remaining|plan)"
    r"[*_:]*+",
    re.IGNORECASE,
)
_NOTES_TITLE = re.compile(
    r"[*_]*+(?:notes?|context|background|constraints|rules|guidelines|conventions|references"
    r"|links|assumptions|out of scope|non-goals|(?P<done>done|completed))[*_:]*+",
    re.IGNORECASE,
)


class PlanError(ValueError):
    """The plan is unusable. The message is a predicate that follows "the plan PATH"."""


class Item(NamedTuple):
    text: str
    done: bool


@dataclass(frozen=True)
class Plan:
    text: str
    items: tuple[Item, ...]
    required_items: tuple[str, ...]
    """The text of each item that the user wrote. Empty for a free-text plan."""
    unboxed_items: tuple[str, ...]
    """The required items that have no checkbox in the file. They are open."""
    missing_items: tuple[str, ...]
    """The required items that were removed or rewritten. They are open."""

    @cached_property
    def open_items(self) -> tuple[str, ...]:
        return tuple(item.text for item in self.items if not item.done)

    @property
    def done_count(self) -> int:
        return len(self.items) - len(self.open_items)

    @property
    def all_items_done(self) -> bool:
        """Always False for a free-text plan, even if the agent added a checklist to it."""
        return bool(self.required_items) and not self.open_items


def parse_plan(data: bytes, required_items: Sequence[str] | None = None) -> Plan:
    """Parse the contents of a plan file. Raises `PlanError`.

    Pass None for the user's own version, and its `required_items` for each later version.
    """
    text = _decode_plan(data)
    nodes = parse_outline(text)
    items = [Item(node.text, node.checked) for node in nodes if node.checked is not None]
    ambiguous = [node for node in nodes if _INNER_BOX.search(_CODE_SPAN.sub("", node.text))]
    if required_items is not None:
        items += [Item(node.text, False) for node in ambiguous if node.checked is None]
    elif ambiguous:
        raise PlanError(
            f"is ambiguous: line {ambiguous[0].line_number} has a checkbox inside its text; "
            "move it to the start of the line, or put it in backticks"
        )
    elif not all(item.done for item in items) or (items and _TASK_LIST_ENTRY.search(text)):
        required_items = [*(item.text for item in items), *_find_unboxed_steps(nodes)]
    else:  # A check mark in prose does not make a finished checklist.
        required_items, items = [], []
    absent = list((Counter(required_items) - Counter(item.text for item in items)).elements())
    unboxed_texts = {node.text for node in nodes if node.checked is None}
    return Plan(
        text,
        (*items, *(Item(item_text, False) for item_text in absent)),
        tuple(required_items),
        tuple(item_text for item_text in absent if item_text in unboxed_texts),
        tuple(item_text for item_text in absent if item_text not in unboxed_texts),
    )


def _decode_plan(data: bytes) -> str:
    if len(data) > MAX_PLAN_BYTES:
        raise PlanError(f"is larger than {MAX_PLAN_BYTES // 2**20} MiB")
    try:
        text = _LINE_BREAK.sub("\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise PlanError(f"is not UTF-8 (byte {error.start}); save it as UTF-8") from None
    if "\0" in text:
        raise PlanError("contains NUL bytes, as UTF-16 does; save it as UTF-8")
    if not text.strip():
        raise PlanError("is blank")
    return text


def _find_unboxed_steps(nodes: list[Node]) -> Iterator[str]:
    """Yield the text of each step that has no checkbox and is not a group of other steps.

    Nodes nested under a checkbox or under a title such as "Notes" are details, not steps, unless
    they start with "TODO:".
    """
    item_heading_depths = {
        node.depth for node in nodes if node.kind == "heading" and node.checked is not None
    }
    details_parent: Node | None = None
    candidate: Node | None = None
    for node in nodes:
        if details_parent and _is_detail(node, details_parent):
            if node.checked is None and _TODO_LINE.match(node.text):
                yield node.text
            continue
        is_details_parent = node.checked is not None or _NOTES_TITLE.fullmatch(node.text)
        details_parent = node if is_details_parent else None
        is_step = not is_details_parent and (
            (node.kind == "entry" and any(map(str.isalnum, node.text)))
            or node.depth in item_heading_depths
            or _STEP_TITLE.match(node.text)
            or _TODO_LINE.match(node.text)
        )
        if candidate and node.depth <= candidate.depth:
            yield candidate.text
            candidate = None
        if is_step or node.checked is not None:
            candidate = node if is_step else None
    if candidate:
        yield candidate.text


def _is_detail(node: Node, parent: Node) -> bool:
    """Return whether `node` is nested under `parent`, an item or a title such as "Notes".

    A title's section also ends at a title such as "Steps" and, unless it is "Done", at a checkbox.
    """
    if node.depth <= parent.depth:
        return False
    title = _NOTES_TITLE.fullmatch(parent.text)
    if parent.checked is not None or title is None:
        return True
    starts_checklist = node.checked is not None and not title["done"]
    return not (starts_checklist or _STEP_LIST_TITLE.fullmatch(node.text))
