"""Accessors for JSON of unknown shape. None raises: a missing or mistyped value gives a default.

The typed accessors run for every update, so each traverses `keys` itself to save a call.
"""

from collections.abc import Iterable
from typing import Any


def get_nested(value: Any, *path: str | int) -> Any:
    """Return the value at `path` (object keys and array indexes), or None."""
    for key in path:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, int) and 0 <= key < len(value):
            value = value[key]
        else:
            return None
    return value


def get_string(value: Any, *keys: str) -> str | None:
    """Return the string at `keys`, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else None


def get_text(value: Any, *keys: str) -> str:
    """Return the string at `keys`, or the empty string."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def get_object(value: Any, *keys: str) -> dict[str, Any]:
    """Return the object at `keys`, or a new empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def get_array(value: Any, *keys: str) -> list[Any]:
    """Return the array at `keys`, or a new empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, list) else []


def get_objects(value: Any, *keys: str) -> list[dict[str, Any]]:
    """Return the elements of the array at `keys` that are objects."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def get_integer(value: Any, *keys: str) -> int | None:
    """Return the integer at `keys`, or None. As in JSON Schema, 1.0 is one and `true` is not."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    if type(value) is int:
        return value
    return int(value) if type(value) is float and value.is_integer() else None


def collect_strings(values: Iterable[Any], *keys: str) -> list[str]:
    """Return the string at `keys` of each element of `values` that has one."""
    strings = []
    for value in values:
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, str):
            strings.append(value)
    return strings
