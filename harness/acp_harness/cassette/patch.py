"""Computes and applies line patches.

`difflib` takes quadratic time on a large file with many edits, so this is a patience diff: lines
that occur once in both texts are anchors, and the ranges between anchors are compared separately.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO

from acp_harness.wire.transcript import Hunk

_MAX_DEPTH = 8  # Bounds the time to O(n log n).


def split_lines(content: bytes) -> list[bytes]:
    """Split `content` after each LF, keeping the terminators."""
    return BytesIO(content).readlines()


def compute_patch(before: bytes, after: bytes) -> tuple[Hunk, ...]:
    """Return the hunks that turn `before` into `after`, in order. They hold no context lines."""
    return tuple(_diff_lines(split_lines(before), split_lines(after), 0, _MAX_DEPTH))


def apply_patch(lines: Sequence[bytes], patch: Iterable[Hunk]) -> bytes:
    """Return `lines` with `patch` applied. Raises `ValueError` if a hunk is out of range."""
    parts: list[bytes] = []
    offset = 0
    for line, removed, added in patch:
        if not offset <= line <= line + removed <= len(lines):
            raise ValueError(f"the hunk at line {line} is out of order or beyond the last line")
        parts += [*lines[offset:line], added]
        offset = line + removed
    return b"".join([*parts, *lines[offset:]])


def _diff_lines(old: list[bytes], new: list[bytes], offset: int, depth: int) -> Iterator[Hunk]:
    """Yield the hunks for `old`, which starts at line `offset` of the file."""
    start = _count_equal_lines(old, new)
    old, new, offset = old[start:], new[start:], offset + start
    end = _count_equal_lines(reversed(old), reversed(new))
    old, new = old[: len(old) - end], new[: len(new) - end]
    if not (old or new):
        return
    anchors = _find_anchors(old, new) if depth else []
    if not anchors and len(old) == len(new):  # Repetitive data that was edited in place.
        anchors = [(index, index) for index, line in enumerate(old) if line == new[index]]
    if not anchors:
        yield Hunk(offset, len(old), b"".join(new))
        return
    old_start = new_start = 0
    for old_end, new_end in [*anchors, (len(old), len(new))]:
        if old_start < old_end or new_start < new_end:
            ranges = old[old_start:old_end], new[new_start:new_end]
            yield from _diff_lines(*ranges, offset + old_start, max(depth - 1, 0))
        old_start, new_start = old_end + 1, new_end + 1


def _count_equal_lines(old: Iterable[bytes], new: Iterable[bytes]) -> int:
    count = 0
    for old_line, new_line in zip(old, new, strict=False):
        if old_line != new_line:
            break
        count += 1
    return count


def _find_anchors(old: list[bytes], new: list[bytes]) -> list[tuple[int, int]]:
    """Return the longest ascending run of (old index, new index) of lines unique in both."""
    old_counts, new_counts = Counter(old), Counter(new)
    new_indexes = {line: index for index, line in enumerate(new) if new_counts[line] == 1}
    old_indexes: dict[int, int] = {}
    predecessors: dict[int, int] = {}
    tails: list[int] = []
    for old_index, line in enumerate(old):
        if old_counts[line] == 1 and (new_index := new_indexes.get(line)) is not None:
            length = bisect_left(tails, new_index)
            tails[length : length + 1] = [new_index]
            predecessors[new_index] = tails[length - 1] if length else -1
            old_indexes[new_index] = old_index
    anchors = []
    index = tails[-1] if tails else -1
    while index >= 0:
        anchors.append((old_indexes[index], index))
        index = predecessors[index]
    return anchors[::-1]
