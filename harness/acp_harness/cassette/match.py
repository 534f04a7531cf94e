"""Compares a live client message with the recorded one, and lists the fields that differ."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Final, NamedTuple

from acp_harness.cassette.placeholders import MASKED_PREFIX, Bindings
from acp_harness.cassette.rewrite import map_strings, replace_nested
from acp_harness.wire.json_access import get_array
from acp_harness.wire.transcript import Message

ABSENT: Final = ...
"""The value of a field that only the other message has."""
ALWAYS_IGNORED = ("initialize:clientInfo.version", "initialize:params.info.version")

_MASK = "[masked]"
_MIN_CARRIED_LENGTH = 4  # A shorter value occurs in the agent's messages by chance.
_LOOPBACK_PORT = r"(?<![\w.-])(localhost|127\.0\.0\.1|\[::1\]):\d+"


class Difference(NamedTuple):
    """One field, named by its dotted path, in which two messages differ."""

    field: str
    recorded: Any
    live: Any


class Matcher:
    """Compares messages field by field.

    An item of `ignore` is the suffix of a dotted path, in which `*` matches one key or index; a
    `method:` prefix limits it to one method. `masks` are patterns of text that may differ.
    """

    def __init__(self, ignore: Iterable[str] = (), masks: Iterable[str] = ()) -> None:
        self._ignored = [
            (method, field.split("."))
            for method, _, field in (item.rpartition(":") for item in (*ALWAYS_IGNORED, *ignore))
        ]
        self._masks = [re.compile(mask) for mask in masks]

    def compare_values(
        self,
        recorded: Any,
        live: Any,
        method: str,
        bindings: Bindings,
        new_bindings: dict[str, str],
    ) -> list[Difference]:
        """Return the differences. If there are none, `new_bindings` holds the new values."""
        ignored = [field for rule_method, field in self._ignored if rule_method in ("", method)]

        def find_differences(
            recorded_value: Any, live_value: Any, path: tuple[str, ...]
        ) -> Iterator[Difference]:
            if any(_has_suffix(path, field) for field in ignored):
                return
            if isinstance(recorded_value, dict | list) and type(recorded_value) is type(live_value):
                recorded_fields, live_fields = _get_fields(recorded_value), _get_fields(live_value)
                for key, value in recorded_fields.items():
                    live_key = (
                        key
                        if key in live_fields
                        else _find_live_key(key, live_fields, bindings, new_bindings)
                    )
                    yield from find_differences(
                        value, live_fields.pop(live_key, ABSENT), (*path, key)
                    )
                for key, value in live_fields.items():
                    yield from find_differences(ABSENT, value, (*path, key))
            elif not self._is_same_value(recorded_value, live_value, bindings, new_bindings):
                yield Difference(".".join(path), recorded_value, live_value)

        return list(find_differences(recorded, live, ()))

    def _is_same_value(
        self, recorded_value: Any, live_value: Any, bindings: Bindings, new_bindings: dict[str, str]
    ) -> bool:
        if isinstance(recorded_value, str) and isinstance(live_value, str):
            if bindings.match_text(recorded_value, live_value, new_bindings):
                return True
            for mask in self._masks:
                pairs = zip(mask.finditer(recorded_value), mask.finditer(live_value), strict=False)
                new_bindings.update(
                    (MASKED_PREFIX + old[0], new[0])
                    for old, new in pairs
                    if new[0] not in ("", old[0]) and len(old[0]) >= _MIN_CARRIED_LENGTH
                )
                recorded_value, live_value = (
                    mask.sub(_MASK, recorded_value),
                    mask.sub(_MASK, live_value),
                )
            return bool(self._masks) and bindings.match_text(
                recorded_value, live_value, new_bindings
            )
        return bool(recorded_value == live_value) and isinstance(
            recorded_value, bool
        ) == isinstance(live_value, bool)


def mask_mcp_ports(message: Message) -> Message:
    """Return `message` with port 0 in each loopback address of its `mcpServers`."""
    if not (servers := get_array(message, "params", "mcpServers")):
        return message
    masked = map_strings(servers, lambda text, _: re.sub(_LOOPBACK_PORT, r"\1:0", text))
    result: Message = replace_nested(message, ("params", "mcpServers"), masked)
    return result


def _get_fields(value: dict[str, Any] | list[Any]) -> dict[str, Any]:
    if isinstance(value, dict):
        return dict(value)
    return {str(index): item for index, item in enumerate(value)}


def _find_live_key(
    key: str, keys: Iterable[str], bindings: Bindings, new_bindings: dict[str, str]
) -> str:
    """Return the element of `keys` that matches `key`, which may hold a placeholder."""
    return next((item for item in keys if bindings.match_text(key, item, new_bindings)), key)


def _has_suffix(path: tuple[str, ...], field: list[str]) -> bool:
    tail = path[-len(field) :]
    return len(tail) == len(field) and all(
        expected in ("*", actual) for expected, actual in zip(field, tail, strict=True)
    )
