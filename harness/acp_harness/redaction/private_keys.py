"""Finds the lines of a private key, whatever line numbers or diff marks stand between them."""

import re
from collections.abc import Iterator

from acp_harness.redaction.spans import Range
from acp_harness.redaction.values import has_letter_and_digit, is_random

_MARKER = re.compile(r"-{4,5} ?(BEGIN|END) ([A-Z0-9 ]{1,60}?) ?-{4,5}")
# The base64 of the first bytes of PKCS #1, PKCS #8, SEC 1, Ed25519 and OpenSSH private keys, and of
# a whole PEM file as Kubernetes stores it. These need no marker.
_KEY_START = re.compile(
    r"MII[\w+/]{3}IBA(?:AK[BC]|DANBgkqhkiG)|MHcCAQEEI|MIGHAgEAMB|MC4CAQAwBQYDK2V|b3BlbnNzaC1rZXktdj"
    r"|LS0tLS1CRUdJTiB(?:SU0EgUFJJVkFUR|QUklWQVRF|FQyBQUklWQVRF|PUEVOU1NIIFBSSVZBVEU)"
)
_PUTTY_HEADER = re.compile(r"Private-Lines: \d+")
TRIGGERS = ("PRIVATE KEY", _KEY_START.pattern, _PUTTY_HEADER.pattern)
_BASE64 = r"(?<!\\)(?:[A-Za-z0-9+/]|\\/)"
_FULL_LINE = re.compile(rf"{_BASE64}{{40,}}+=*+(?![.:-]\w)")
# What a string literal, `cat -A` or a word diff puts at the end of a line.
_LINE_SUFFIX = r"""(?:["',; +\\$}\]-]|\^M){0,6}"""
# The last line may be short. It follows one line break and any decoration.
_LAST_LINE = re.compile(
    rf"{_LINE_SUFFIX}?(?:\r?\n|(?:\\r)?\\n| )[^\n]{{0,200}}?(?:(?<![A-Za-z0-9/\\])|(?<=\\n))"
    rf"((?!\+)[A-Za-z0-9+/]{{2,39}}+=*+)(?={_LINE_SUFFIX}(?:[\r\n]|\\[rn]|-----END|$))"
)
_MAX_GAP = 400
"""The most characters between two lines of a key, or between a marker and a line."""


def find_private_keys(text: str) -> Iterator[Range]:
    """Yield the range of each base64 line of each private key in `text`, even of a partial key."""
    for header in _PUTTY_HEADER.finditer(text):
        yield from _find_lines_after(text, header.end(), len(text))
    markers = list(_MARKER.finditer(text)) if "PRIVATE KEY" in text else []
    for previous, following in zip([None, *markers], [*markers, None], strict=True):
        start = previous.end() if previous else 0
        end = following.start() if following else len(text)
        if _is_private_marker(previous, "BEGIN"):
            yield from _find_lines_after(text, start, end)
            continue
        if _is_private_marker(following, "END"):
            yield from _find_lines_before(text, start, end)
        while match := _KEY_START.search(text, start, end):
            lines = _find_lines_after(text, match.start(), end)
            yield from lines
            first_line = _FULL_LINE.match(text, match.start(), end) or match
            start = lines[-1][1] if lines else first_line.end()


def find_open_key(text: str) -> int | None:
    """Return the index at which a private key begins that more text could continue, or None."""
    markers = list(_MARKER.finditer(text))
    if markers and _is_private_marker(markers[-1], "BEGIN"):
        return markers[-1].start()
    start = markers[-1].end() if markers else 0
    match = _KEY_START.search(text, start) or _PUTTY_HEADER.search(text, start)
    return match and match.start()


def _is_private_marker(marker: re.Match[str] | None, kind: str) -> bool:
    return marker is not None and marker[1] == kind and "PRIVATE KEY" in marker[2]


def _find_lines_after(text: str, start: int, end: int) -> list[Range]:
    """Return the key lines that follow index `start` and each other closely."""
    lines: list[Range] = []
    position = start
    while nearby := _FULL_LINE.search(text, position, min(end, start + _MAX_GAP)):
        match = _FULL_LINE.match(text, nearby.start(), end)  # `nearby` may be truncated.
        position = (match or nearby).end()
        if match and (line := _get_key_line(match)):
            lines.append(line)
            start = position
    return _add_last_line(text, lines, end)


def _find_lines_before(text: str, start: int, end: int) -> list[Range]:
    """Return the key lines that precede index `end` and each other closely."""
    candidates = list(filter(None, map(_get_key_line, _FULL_LINE.finditer(text, start, end))))
    lines: list[Range] = []
    for line in reversed(candidates):
        if (lines[-1][0] if lines else end) - line[1] > _MAX_GAP:
            break
        lines.append(line)
    return _add_last_line(text, lines[::-1], end)


def _get_key_line(match: re.Match[str]) -> Range | None:
    """Return the range of a base64 `match` without a diff mark, or None if it is a path or name."""
    line = match[0]
    if not (is_random(line) or (line.isalnum() and has_letter_and_digit(line))):
        return None
    has_diff_mark = line[0] == "+" and len(line) % 2  # Lines have 64, 70 or 76 characters.
    return match.start() + has_diff_mark, match.end()


def _add_last_line(text: str, lines: list[Range], end: int) -> list[Range]:
    if not lines or text[lines[-1][1] - 1] == "=":
        return lines
    match = _LAST_LINE.match(text, lines[-1][1], end)
    return [*lines, match.span(1)] if match else lines
