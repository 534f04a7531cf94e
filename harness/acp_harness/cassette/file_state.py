"""Identifies a file's content without storing it, so that replay can verify a live file.

The digest covers the normalized content, in which secrets and machine-specific paths are
placeholders. It is therefore portable, and no secret can be brute-forced from it. For each
placeholder the state holds a mask, `[offset, placeholder, following text]`, with which replay
locates the live value.
"""

import re
from collections.abc import Callable
from hashlib import sha256
from typing import Any, Final, NamedTuple

from acp_harness.cassette.patch import split_lines
from acp_harness.cassette.placeholders import DIRECTORY_PATTERN, SECRET_PATTERN
from acp_harness.redaction.placeholder import ESCAPED_PATTERN
from acp_harness.wire.transcript import FileState

ABSENT: Final = "absent"
"""The state of a file that does not exist."""
PLACEHOLDER: Final = re.compile(f"{DIRECTORY_PATTERN}|{SECRET_PATTERN}|{ESCAPED_PATTERN}")
_FOLLOWING_TEXT = re.compile(r"[^\udc80-\udcff]{0,16}")


class MaskedValue(NamedTuple):
    """The live `value` that a file holds where line `line` of its state has `placeholder`."""

    line: int
    placeholder: str
    value: str


class MatchedFile(NamedTuple):
    """A live file that is in a recorded state."""

    lines: list[bytes]
    """The live text of each normalized line. A multi-line secret stays within one element."""
    values: list[MaskedValue]


def decode_content(content: bytes) -> str:
    """Decode `content` losslessly, whether or not it is UTF-8."""
    return content.decode(errors="surrogateescape")


def encode_content(text: str) -> bytes:
    """Invert `decode_content`."""
    return text.encode(errors="surrogateescape")


def compute_file_state(normalized: bytes | None) -> FileState:
    """Return the state of a file whose normalized content is `normalized` (None if absent)."""
    if normalized is None:
        return ABSENT
    text = decode_content(normalized)
    matches = list(PLACEHOLDER.finditer(text))
    if not matches:
        return _compute_digest(normalized)
    ends = [*(match.start() for match in matches[1:]), len(text)]
    masks = [
        [match.start(), match[0], following[0]]
        for match, end in zip(matches, ends, strict=True)
        if (following := _FOLLOWING_TEXT.match(text, match.end(), end))
    ]
    return {"digest": _compute_digest(normalized), "masks": masks}


def match_file_state(
    state: FileState, content: bytes | None, fill: Callable[[str], str]
) -> MatchedFile | None:
    """Return the live `content` (None if absent) as a `MatchedFile`, or None if it differs.

    `fill` returns the expected value of a placeholder. Another value matches too, and is reported.
    """
    if content is None or state == ABSENT:
        return MatchedFile([], []) if content is None and state == ABSENT else None
    if isinstance(state, str):
        return MatchedFile(split_lines(content), []) if _compute_digest(content) == state else None
    masks = state.get("masks")
    if not isinstance(masks, list) or not all(map(_is_valid_mask, masks)):
        return None
    text = decode_content(content)
    normalized: list[str] = []
    lines, values = [[""]], []
    position = normalized_length = 0
    for index, (offset, placeholder, following) in enumerate(masks):
        literal = text[position : position + offset - normalized_length]
        position += len(literal)
        is_at_end = not following and index == len(masks) - 1
        value = _extract_value(text, position, placeholder, following, fill(placeholder), is_at_end)
        if value is None:
            return None
        _append_literal(lines, literal)
        lines[-1].append(value)
        values.append(MaskedValue(len(lines) - 1, placeholder, value))
        normalized += [literal, placeholder]
        position, normalized_length = position + len(value), offset + len(placeholder)
    if _compute_digest(encode_content("".join(normalized) + text[position:])) != state.get(
        "digest"
    ):
        return None
    _append_literal(lines, text[position:])
    return MatchedFile([encode_content("".join(line)) for line in lines if any(line)], values)


def _compute_digest(content: bytes) -> str:
    return f"sha256:{sha256(content).hexdigest()}"


def _is_valid_mask(mask: Any) -> bool:
    has_types = isinstance(mask, list) and list(map(type, mask)) == [int, str, str]
    return has_types and PLACEHOLDER.fullmatch(mask[1]) is not None


def _extract_value(
    text: str, start: int, placeholder: str, following: str, expected: str, is_at_end: bool
) -> str | None:
    """Return the value of `placeholder` at `start` in `text`, which `following` terminates."""
    if not is_at_end and text.startswith(expected + following, start):
        return expected
    end = len(text) if is_at_end else text.find(following, start + 1)
    if end < 0:
        return None
    value = text[start:end]
    if value == expected or placeholder.endswith("+]"):
        return value
    # Text that a user appended to the value must not pass as a part of it.
    is_plausible = re.fullmatch(r"[^\n]+" if placeholder.startswith("/") else r"\S*", value)
    return value if is_plausible else expected if text.startswith(expected, start) else None


def _append_literal(lines: list[list[str]], literal: str) -> None:
    *complete_lines, rest = literal.split("\n")
    for line in complete_lines:
        lines[-1].append(line + "\n")
        lines.append([])
    lines[-1].append(rest)
