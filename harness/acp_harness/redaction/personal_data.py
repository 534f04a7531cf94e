"""Removes the personal data that agents send unasked: account details and slash commands."""

import re
from collections.abc import Iterator
from typing import Any

from acp_harness.wire.json_access import get_array, get_object, get_text
from acp_harness.wire.transcript import Message

REMOVED = "[removed]"
"""Replaces personal data. Unlike a placeholder it is final: replay sends it as it is."""

_AUTH_METHODS = frozenset({"auth/status_update", "_auth/status_update"})
_QUOTA_METHODS = frozenset({"quota/status_update", "_quota/status_update"})
_ENUM_FIELDS = frozenset({"state", "kind", "type"})
_PLAN_FIELDS = frozenset({"plan", "planType", "planTier", "subscriptionType"})
_EMAIL_ADDRESS = r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+"


def remove_personal_data(message: Message) -> Message:
    """Return `message` without personal data, or `message` itself if it has none.

    No field marks a slash command as the user's own, so every description is removed.
    """
    if key := _find_account_key(message):
        return message | {key: _remove_strings(message[key])}
    params = get_object(message, "params")
    if get_text(message, "method") in _QUOTA_METHODS:
        return message | {"params": _remove_strings(params, _PLAN_FIELDS)}
    update = get_object(params, "update")
    if get_array(update, "availableCommands"):
        return message | {"params": params | {"update": _remove_descriptions(update)}}
    if get_array(message, "result", "availableCommands"):
        return message | {"result": _remove_descriptions(message["result"])}
    return message


def find_account_emails(message: Message) -> Iterator[str]:
    """Yield the e-mail addresses in `message`, if it reports the user's account."""
    if key := _find_account_key(message):
        yield from re.findall(_EMAIL_ADDRESS, str(message[key]))


def _find_account_key(message: Message) -> str | None:
    """Return "params" or "result" if that member of `message` reports the user's account."""
    if get_text(message, "method") in _AUTH_METHODS:
        return "params" if "params" in message else None
    result = get_object(message, "result")
    is_status = "authStatus" in result or {"state", "accounts"} <= result.keys()
    return "result" if is_status or {"type", "email"} <= result.keys() else None


def _remove_descriptions(container: dict[str, Any]) -> dict[str, Any]:
    fields = frozenset({"description", "hint"})
    commands = _remove_strings(container["availableCommands"], fields)
    return container | {"availableCommands": commands}


def _remove_strings(value: Any, fields: frozenset[str] | None = None, key: str = "") -> Any:
    """Replace the strings under the keys in `fields`; if that is None, all but enum values."""
    if isinstance(value, dict):
        return {name: _remove_strings(item, fields, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_remove_strings(item, fields, key) for item in value]
    is_selected = key not in _ENUM_FIELDS if fields is None else key in fields
    return REMOVED if is_selected and isinstance(value, str) and value else value
