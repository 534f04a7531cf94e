"""The features that make a valid line hard to read, each with a function that removes it.

Shrinking removes every feature that a failure does not need. The first remaining feature is the
failure's cause, and it is removed from later cases so that they can find other failures.
"""

import re
from collections.abc import Callable
from typing import Any, Final, NamedTuple

from acp_conformance.fuzz.case import Line, get_params, map_strings
from acp_conformance.peer.connection import ONE_RESPONSE

CHUNKING: Final = "stdio.any-chunking"
ID_ECHO: Final = "rpc.id-echo"

MAX_SHORT_LENGTH: Final = 1000
"""The maximum length of a string that is not a long string."""
MAX_REQUIRED_LINE_BYTES: Final = 1 << 20
"""Losing a valid line up to this size fails; losing a longer one only warns."""
SAFE_INTEGER: Final = 2**53 - 1
LARGE_ID_LENGTH: Final = 30_000
"""Many responses with an id of this length fill a pipe, although no line is unusually long."""


class InputFeature(NamedTuple):
    """One feature, and the rule and clause that a subject violates if it fails on it."""

    name: str
    description: str
    rule: str
    remove_from: Callable[[Line], Line]
    clause: str = ""

    def is_present_in(self, line: Line) -> bool:
        """Return whether `line` has the feature."""
        return self.remove_from(line) != line


def is_large_string_id(id: Any) -> bool:
    """Return whether `id` is meant to fill the pipe. Responses to it are read after a pause."""
    return isinstance(id, str) and len(id) > MAX_SHORT_LENGTH


def _remove_character_splits(line: Line) -> Line:
    data = line.to_bytes() if line.cuts else b""
    offsets = line.get_cut_offsets(data)
    boundaries = tuple(offset for offset in offsets if data[offset] & 0xC0 != 0x80)
    return line if len(boundaries) == len(offsets) else line._replace(cuts=boundaries)


def _shorten_strings(line: Line) -> Line:
    id = line.message.get("id")
    kept_id = id if is_large_string_id(id) and len(str(id)) <= LARGE_ID_LENGTH else None
    shorten = _transform_strings(
        lambda text: text[:8] if len(text) > MAX_SHORT_LENGTH and text != kept_id else text
    )
    return shorten(line)


def _transform_strings(transform: Callable[[str], str]) -> Callable[[Line], Line]:
    return lambda line: line._replace(content=map_strings(line.content, transform))


def _replace_characters(pattern: str) -> Callable[[Line], Line]:
    compiled = re.compile(pattern)
    return _transform_strings(
        lambda text: text if len(text) > MAX_SHORT_LENGTH else compiled.sub("x", text)
    )


def _reset_format(**plain: Any) -> Callable[[Line], Line]:
    return lambda line: line._replace(json_format=line.json_format._replace(**plain))


def _replace_id(kind: type, predicate: Callable[[Any], bool]) -> Callable[[Line], Line]:
    def remove_feature(line: Line) -> Line:
        id = line.message.get("id")
        is_match = type(id) is kind and predicate(id)
        return line._replace(content=line.message | {"id": 1}) if is_match else line

    return remove_feature


def _remove_meta(line: Line) -> Line:
    params = dict(get_params(line.message))
    if "_meta" not in params:
        return line
    del params["_meta"]
    return line._replace(content=line.message | {"params": params})


LONG_LINE: Final = InputFeature("long-line", "a long line", CHUNKING, _shorten_strings)
META: Final = InputFeature("meta", "`_meta` in the params", "ext.meta-opaque", _remove_meta)
INPUT_FEATURES: Final = (
    InputFeature(
        "pause", "a pause inside a line", CHUNKING, lambda line: line._replace(paused=False)
    ),
    InputFeature(
        "split-character",
        "a write that ends inside a character",
        CHUNKING,
        _remove_character_splits,
    ),
    InputFeature(
        "split-line", "a line in several writes", CHUNKING, lambda line: line._replace(cuts=())
    ),
    InputFeature(
        "merged-lines",
        "several lines in one write",
        CHUNKING,
        lambda line: line._replace(pacing="send") if line.pacing == "merge" else line,
    ),
    InputFeature(
        "slow-reader",
        "responses that fill the pipe, read slowly",
        CHUNKING,
        _replace_id(str, is_large_string_id),
    ),
    LONG_LINE,
    InputFeature(
        "crlf",
        "a line that ends in CRLF",
        CHUNKING,
        lambda line: line._replace(terminator=line.terminator[-1:]),
    ),
    InputFeature("escapes", "\\u escapes in a string", CHUNKING, _reset_format(escapes="needed")),
    InputFeature(
        "spacing", "spaces or tabs around JSON tokens", CHUNKING, _reset_format(spacing="")
    ),
    InputFeature("key-order", "keys in another order", CHUNKING, _reset_format(reverse=False)),
    InputFeature(
        "unicode-line-break",
        "U+2028, U+2029 or U+0085 in a string",
        CHUNKING,
        _replace_characters("[\x85\u2028\u2029]"),
    ),
    InputFeature(
        "non-ascii", "a string that is not ASCII", CHUNKING, _replace_characters("[^\0-\x7f]")
    ),
    InputFeature(
        "punctuation",
        "quotes, brackets or control characters in a string",
        CHUNKING,
        _replace_characters(r'[\0-\x1f\x7f"\\{}\[\]]'),
    ),
    META,
    # The schema allows 64 bits, but JSON lets a parser keep numbers as doubles, as JavaScript does.
    InputFeature(
        "huge-id",
        "an id beyond 2^53",
        ID_ECHO,
        _replace_id(int, lambda id: abs(id) > SAFE_INTEGER),
        "large-id",
    ),
    InputFeature("negative-id", "a negative id", ID_ECHO, _replace_id(int, lambda id: id < 0)),
    InputFeature("large-id", "a large id", ID_ECHO, _replace_id(int, lambda id: id >= 1_000_000)),
    InputFeature("zero-id", "the id 0", ID_ECHO, _replace_id(int, lambda id: id == 0)),
    InputFeature(
        "empty-id", "the empty string as id", ID_ECHO, _replace_id(str, lambda id: not id)
    ),
    InputFeature("string-id", "a string as id", ID_ECHO, _replace_id(str, lambda id: True)),
    InputFeature(
        "pipelining",
        "a message sent before the response to the previous one",
        ONE_RESPONSE,
        lambda line: line._replace(pacing="wait"),
    ),
)
"""A feature precedes those that it depends on."""


def build_plain_form(line: Line) -> Line:
    """Return the same request with short strings and a plain id, as compact JSON in one write."""
    return LONG_LINE.remove_from(META.remove_from(Line(line.message | {"id": 1})))
