"""Tests in one pass over a text which of many regular expressions could match it.

`re` tries every alternative at every position. RE2 runs one automaton, about a hundred times as
fast, but has no lookarounds. So each pattern is translated into a relaxed one that matches wherever
the original does: a miss is certain, and a hit must be confirmed with the original.
"""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from re import _parser  # type: ignore[attr-defined]
from typing import Any, Generic, TypeVar

import re2

K = TypeVar("K")

_MAX_MEMORY_BYTES = 8 * 1024 * 1024
_ASCII = frozenset(range(128))
_NON_ASCII = -1
"""In a set of code points, stands for any number of those above 127."""
_FOLDED_FROM_NON_ASCII = frozenset(b"iksIKS")  # As the Kelvin sign matches `k` under IGNORECASE.
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}


class Prefilter(Generic[K]):
    """Groups of patterns by key. A pattern must not have a backreference or a conditional."""

    def __init__(self, groups: Mapping[K, Iterable[str]]) -> None:
        options = re2.Options()
        options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, _MAX_MEMORY_BYTES
        self._keys = list(groups)
        self._set = re2.Set.SearchSet(options)
        for patterns in groups.values():
            self._set.Add("|".join(map(_relax_pattern, patterns)).encode())
        self._set.Add(b"^")  # RE2 reports a failure as no match, and this tells the two apart.
        self._set.Compile()

    def select_groups(self, data: bytes) -> list[K]:
        """Return the key of each group with a pattern that could match the UTF-8 text `data`."""
        if not (indexes := self._set.Match(data)):
            return self._keys
        if len(indexes) == 1:
            return []
        return [key for index, key in enumerate(self._keys) if index in indexes]


def _relax_pattern(pattern: str) -> str:
    nodes = _parser.parse(pattern)
    return _relax_sequence(nodes, nodes.state.flags, is_first=True)


def _relax_sequence(nodes: Any, flags: int, *, is_first: bool = False) -> str:
    """Translate parsed `nodes`. `is_first` means that nothing precedes them in the pattern."""
    return "".join(
        _relax_node(str(operator), value, flags, is_first=is_first and index == 0)
        for index, (operator, value) in enumerate(nodes)
    )


def _relax_node(operator: str, value: Any, flags: int, *, is_first: bool) -> str:
    match operator:
        case "BRANCH":
            branches = (_relax_sequence(nodes, flags, is_first=is_first) for nodes in value[1])
            return f"(?:{'|'.join(branches)})"
        case "SUBPATTERN":
            return f"(?:{_relax_sequence(value[3], flags | value[1], is_first=is_first)})"
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
            minimum, maximum, nodes = value  # An upper bound would multiply the automaton's states.
            limit = maximum if maximum in (1, minimum) else ""
            return f"(?:{_relax_sequence(nodes, flags)}){{{minimum},{limit}}}"
        case "ASSERT" | "ASSERT_NOT" if is_first and value[0] < 0:
            return _relax_lookbehind(value[1], flags, is_negative=operator == "ASSERT_NOT")
        case "ASSERT" | "ASSERT_NOT" | "AT":
            return ""
    return _format_character_class(_collect_code_points(operator, value), flags)


def _relax_lookbehind(nodes: Any, flags: int, *, is_negative: bool) -> str:
    """Translate a lookbehind at the start of a pattern, where it may consume its text instead."""
    if not is_negative:
        return _relax_sequence(nodes, flags)
    if len(nodes) > 1 or str(nodes[0][0]) != "IN":
        return ""
    excluded = _collect_code_points("IN", nodes[0][1])
    return f"(?:^|{_format_character_class(_invert_code_points(excluded), flags)})"


def _collect_code_points(operator: str, value: Any) -> frozenset[int]:
    """Return the code points that a parsed node of one character matches."""
    match operator:
        case "LITERAL":
            return _collect_code_points("RANGE", (value, value))
        case "RANGE":
            points = _ASCII.intersection(range(value[0], min(value[1], 127) + 1))
            return points | {_NON_ASCII} if value[1] > 127 else points
        case "NOT_LITERAL":
            return _invert_code_points(frozenset({value}))
        case "ANY":
            return _invert_code_points(frozenset())
        case "CATEGORY":
            return _collect_category(str(value))
        case "IN" if str(value[0][0]) == "NEGATE":
            return _invert_code_points(_collect_code_points("IN", value[1:]))
        case "IN":
            return frozenset().union(*(_collect_code_points(str(op), item) for op, item in value))
    raise ValueError(f"a prefilter cannot have a pattern with {operator}")


@cache
def _collect_category(name: str) -> frozenset[int]:
    pattern = re.compile(_CATEGORIES[name.rpartition("_")[2]])
    points = frozenset(point for point in _ASCII if pattern.match(chr(point)))
    return _invert_code_points(points) if "_NOT_" in name else points | {_NON_ASCII}


def _invert_code_points(points: frozenset[int]) -> frozenset[int]:
    return _ASCII - points | {_NON_ASCII}


@cache
def _format_character_class(points: frozenset[int], flags: int) -> str:
    if flags & re.IGNORECASE:
        points |= {ord(chr(point).swapcase()) for point in points & _ASCII}
        if points & _FOLDED_FROM_NON_ASCII:
            points |= {_NON_ASCII}
    members = "".join(f"\\x{point:02x}" for point in sorted(points & _ASCII))
    choices = [f"[{members}]"] if members else []
    if _NON_ASCII in points:
        choices.append(r"[\xc0-\xff][\x80-\xbf]*")
    return f"(?:{'|'.join(choices)})"
