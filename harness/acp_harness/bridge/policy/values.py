"""Helpers for JSON values of any type that a model wrote."""

import re
from typing import Any, TypeAlias, TypeGuard

from acp_harness.wire.framing import LimitError, decode, encode

Json: TypeAlias = dict[str, Any]

_NON_ALPHANUMERIC = re.compile("[^a-z0-9]")


def normalize_name(name: str) -> str:
    """Return `name` in lower case without punctuation: `file_path` then equals `filePath`."""
    return _NON_ALPHANUMERIC.sub("", name.lower())


def is_nonblank(value: Any) -> TypeGuard[str]:
    """Return whether `value` is a string with a character other than whitespace."""
    return isinstance(value, str) and bool(value) and not value.isspace()


def find_string(source: Json, *keys: str) -> str | None:
    """Return the first of the values at `keys` that is a string, or None."""
    return next((source[key] for key in keys if isinstance(source.get(key), str)), None)


def omit_keys(source: Json, *keys: str) -> Json:
    """Return a copy of `source` without `keys`."""
    return {key: value for key, value in source.items() if key not in keys}


def get_json_type(value: Any) -> str:
    """Return the JSON type name of `value`. A boolean is not a number."""
    names = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
    return names.get(type(value), "number")


def serialize_json(value: Any) -> str:
    """Return `value` as compact JSON, with non-ASCII characters unescaped."""
    return encode(value)[:-1].decode()


def parse_object(text: str) -> Json | None:
    """Return the JSON object in `text`, or None if it is anything else."""
    try:
        value = decode(text.encode(errors="surrogatepass"))
    except LimitError:
        return None
    return value if isinstance(value, dict) else None


def convert_to_text(value: Any) -> str | None:
    """Coerce `value` to text. Return None for null and for an empty array."""
    if value is None or value == []:
        return None
    if isinstance(value, list):
        return "".join("null" if item is None else convert_to_text(item) or "" for item in value)
    if isinstance(value, dict):
        value = value if (text := find_string(value, "text", "content", "value")) is None else text
    return value if isinstance(value, str) else serialize_json(value)
