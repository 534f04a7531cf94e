"""Reads and replaces the strings of serialized JSON without parsing it.

Messages repeat their keys and most values, so on many lines at once each distinct string is
examined once, and no Python code runs for the others.
"""

from collections.abc import Callable, Iterable

from acp_harness.wire.lazy_codec import load_orjson

# Valid JSON has no raw control characters, so these can stand for the escapes that hide a quote.
_BACKSLASH, _QUOTE = b"\x01", b"\x02"


def list_literals(data: bytes) -> list[bytes]:
    """Return a hashable form of each key and string value in the JSON lines `data`."""
    return _split_at_quotes(data)[1::2]


def select_literals(data: bytes, is_selected: Callable[[str], bool]) -> set[bytes]:
    """Return those of `list_literals(data)` whose text satisfies `is_selected`."""
    return {literal for literal, text in _decode_distinct(list_literals(data)) if is_selected(text)}


def replace_strings(data: bytes, replace: Callable[[str], str]) -> bytes:
    """Return the JSON lines `data` with `replace` applied to each key and string value."""
    parts = _split_at_quotes(data)
    literals = parts[1::2]
    replacements = {
        literal: load_orjson().dumps(new_text)[1:-1]
        for literal, text in _decode_distinct(literals)
        if (new_text := replace(text)) != text
    }
    if not replacements:
        return data
    parts[1::2] = map(replacements.get, literals, literals)
    return _restore_escapes(b'"'.join(parts))


def _split_at_quotes(data: bytes) -> list[bytes]:
    return data.replace(b"\\\\", _BACKSLASH).replace(b'\\"', _QUOTE).split(b'"')


def _restore_escapes(data: bytes) -> bytes:
    return data.replace(_BACKSLASH, b"\\\\").replace(_QUOTE, b'\\"')


def _decode_distinct(literals: list[bytes]) -> Iterable[tuple[bytes, str]]:
    distinct = list(set(literals))
    texts = load_orjson().loads(_restore_escapes(b'["%b"]' % b'","'.join(distinct)))
    return zip(distinct, texts, strict=False)
