"""Replacements of ranges of a text."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

Range: TypeAlias = tuple[int, int]
"""A start index and an end index."""
Span: TypeAlias = tuple[int, int, str]
"""A start index, an end index and the text that replaces that range."""
Finder: TypeAlias = Callable[[str], Iterable[Span]]
"""Returns the spans of a text, sorted and without overlap."""


def replace_spans(text: str, spans: Iterable[Span]) -> str:
    """Return `text` with each of the sorted, disjoint `spans` replaced."""
    parts, position = [], 0
    for start, end, replacement in spans:
        parts += [text[position:start], replacement]
        position = end
    return "".join([*parts, text[position:]]) if parts else text


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Sort `spans` and join overlapping ones, keeping the replacement of the first and longest."""
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: (span[0], -span[1])):
        if merged and span[0] < merged[-1][1]:
            start, end, replacement = merged[-1]
            merged[-1] = start, max(end, span[1]), replacement
        else:
            merged.append(span)
    return merged


def drop_enclosed(spans: Iterable[Span], ranges: Iterable[Range]) -> list[Span]:
    """Return the sorted `spans` that lie inside none of the sorted, disjoint `ranges`."""
    remaining = iter(ranges)
    current = next(remaining, None)
    kept = []
    for span in spans:
        while current and current[1] <= span[0]:
            current = next(remaining, None)
        if not (current and current[0] <= span[0] and span[1] <= current[1]):
            kept.append(span)
    return kept
