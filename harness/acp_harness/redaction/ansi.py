"""Searches text as a terminal displays it. `grep --color` puts escape codes inside a secret."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from acp_harness.redaction.spans import Finder, Span

# A control sequence, raw or as JSON and string literals escape it.
_CONTROL_SEQUENCE = re.compile(r"(?:\x1b|\\u001[bB]|\\x1[bB]|\\033)(?:\[[0-9;?]{0,40}[A-Za-z]|\(B)")
TRIGGERS = (_CONTROL_SEQUENCE.pattern,)


def strip_escapes(text: str) -> str:
    return _CONTROL_SEQUENCE.sub("", text)


def find_displayed_spans(text: str, find_spans: Finder) -> Iterator[Span]:
    """Apply `find_spans` to `text` without its escape codes, and yield the spans in `text`."""
    if "\x1b" not in text and "\\" not in text:
        yield from find_spans(text)
        return
    positions: list[int] = []  # Of each code, in the displayed text.
    offsets = [0]  # The total length of the first n codes.
    for code in _CONTROL_SEQUENCE.finditer(text):
        positions.append(code.start() - offsets[-1])
        offsets.append(offsets[-1] + len(code[0]))
    for start, end, replacement in find_spans(strip_escapes(text)):
        start_offset = offsets[bisect_right(positions, start)]
        yield start + start_offset, end + offsets[bisect_left(positions, end)], replacement
    if positions:  # A code may be all that separates a secret from the preceding word.
        separated = _CONTROL_SEQUENCE.sub(lambda code: " " * len(code[0]), text)
        yield from find_spans(separated)
