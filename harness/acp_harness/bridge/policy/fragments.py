"""Edits without old text. Cursor sends only the changed lines and some context: a fragment."""

import re
from bisect import bisect_left
from collections import Counter
from typing import NamedTuple

from acp_harness.bridge.policy.values import Json, find_string, is_nonblank, normalize_name

MIN_GUARDED_LINES = 5

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_ELISION = re.compile(r"^\W*(\.\.\.|…)(\W*$|.*\b(existing|unchanged|rest of)\b)", re.IGNORECASE)


class Fragment(NamedTuple):
    """The path and new text of an edit that has no old text."""

    path: str
    text: str


class Replacement(NamedTuple):
    """An exact edit: `old_text` occurs once in the file."""

    old_text: str
    new_text: str


def get_fragment(raw_arguments: Json, repaired_arguments: Json) -> Fragment | None:
    """Return the fragment of an edit, or None if `raw_arguments` contain old text."""
    old_keys = [key for key in raw_arguments if normalize_name(key).startswith("old")]
    if any(raw_arguments[key] not in ("", None) for key in old_keys):
        return None
    path = find_string(repaired_arguments, "filePath", "path")
    text = find_string(repaired_arguments, "newString", "new_string")
    return Fragment(path, text) if is_nonblank(path) and text is not None else None


def anchor_fragment(content: str, fragment: str) -> Replacement | None:
    """Return the replacement that `fragment` means in `content`, or None if that is ambiguous.

    The fragment's leading and trailing lines are its anchors, and each must occur exactly once.
    One anchor is enough at the start or the end of the file, where nothing can be replaced.
    """
    raw_lines = _LINE.findall(content)
    lines, new_lines = _strip_line_endings(raw_lines), _strip_line_endings(_LINE.findall(fragment))
    leading = _find_anchor(lines, new_lines)
    trailing = _find_anchor(lines[::-1], new_lines[::-1])
    if trailing:
        trailing = range(len(lines) - trailing.stop, len(lines) - trailing.start)
    if leading and not trailing and leading.stop == len(lines):
        trailing = leading
    elif trailing and not leading and trailing.start == 0:
        leading = trailing
    if not (leading and trailing) or leading.start > trailing.start or leading.stop > trailing.stop:
        return None
    span = slice(leading.start, trailing.stop)
    if not _is_local_change(lines[span], new_lines, lines[trailing.start : trailing.stop]):
        return None
    old_text = "".join(raw_lines[span])
    newline = "\r\n" if raw_lines[span.start].endswith("\r\n") else "\n"
    new_text = newline.join(new_lines) + (newline if old_text.endswith("\n") else "")
    return Replacement(old_text, new_text) if _has_one_occurrence(content, old_text) else None


def is_much_smaller(content: str, new_content: str) -> bool:
    """Return whether `new_content` is so small that it is probably a fragment of `content`."""
    line_count = len(_LINE.findall(content))
    has_few_lines = len(_LINE.findall(new_content)) <= max(3, line_count // 10)
    has_few_characters = len(new_content) <= max(120, len(content) // 10)
    return line_count >= MIN_GUARDED_LINES and has_few_lines and has_few_characters


def _find_anchor(lines: list[str], new_lines: list[str]) -> range | None:
    """Return the indexes in `lines` of the longest prefix of `new_lines`, if it occurs once."""
    text = _join_lines(lines)
    length = bisect_left(
        range(len(new_lines)),
        True,
        key=lambda index: _join_lines(new_lines[: index + 1]) not in text,
    )
    anchor = _join_lines(new_lines[:length])
    if not (re.search(r"\w", anchor) and _has_one_occurrence(text, anchor)):
        return None
    start = text.count("\n", 0, text.index(anchor))
    return range(start, start + length)


def _is_local_change(old_lines: list[str], new_lines: list[str], trailing: list[str]) -> bool:
    """Return whether the change stays within one block of lines and removes no more than it adds.

    Otherwise the fragment may skip unchanged lines, or its last line may be a changed line that
    happens to equal a later one. Applying it would then delete the lines in between.
    """
    removed = Counter(old_lines) - Counter(new_lines)
    added = Counter(new_lines) - Counter(old_lines)
    min_indent = _measure_indent(next(filter(is_nonblank, trailing)))
    leaves_block = any(not line.strip() or _measure_indent(line) < min_indent for line in removed)
    has_elision = any(map(_ELISION.match, added))
    return bool(added) and removed.total() <= added.total() and not (leaves_block or has_elision)


def _strip_line_endings(lines: list[str]) -> list[str]:
    return [line.removesuffix("\n").removesuffix("\r") for line in lines]


def _join_lines(lines: list[str]) -> str:
    """Put a newline on both sides of every line, so that a substring matches only whole lines."""
    return "\n".join(["", *lines, ""])


def _has_one_occurrence(text: str, substring: str) -> bool:
    return text.find(substring, text.find(substring) + 1) < 0


def _measure_indent(line: str) -> int:
    return len(line) - len(line.lstrip())
