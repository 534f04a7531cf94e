"""Elicitation: the agent asks the user to fill in a form or to open a URL."""

from collections.abc import Awaitable, Callable
from typing import Any, NoReturn, TypeAlias

from acp_harness.client.connection import Connection
from acp_harness.client.flow_control import resolve_awaitable
from acp_harness.client.param_checks import validate_params
from acp_harness.client.results import JsonView
from acp_harness.wire.json_access import get_text
from acp_harness.wire.jsonrpc import INVALID_PARAMS, RpcError

ElicitationReply: TypeAlias = dict[str, Any] | bool | None
"""A form's values, or True, to accept; False to decline; None to cancel."""
ElicitationCallback: TypeAlias = Callable[
    [dict[str, Any]], ElicitationReply | Awaitable[ElicitationReply]
]


class ElicitationService:
    """Supports each mode that has a callback. The client never opens a URL itself."""

    def __init__(
        self,
        connection: Connection,
        form: ElicitationCallback | None,
        url: ElicitationCallback | None,
        on_complete: Callable[[Any], Any] | None,
    ) -> None:
        modes = {"form": form, "url": url}
        self.callbacks = {mode: callback for mode, callback in modes.items() if callback}
        self._connection = connection
        self._on_complete = on_complete
        self._pending_ids: set[str] = set()

    async def handle_create(self, params: Any) -> dict[str, Any]:
        """Return the result for `elicitation/create`."""
        validate_params("elicitation/create", params, self._connection.version)
        if (mode := params["mode"]) not in self.callbacks:
            raise RpcError(INVALID_PARAMS, "The client did not offer this mode", {"mode": mode})
        if mode == "url":
            self._pending_ids.add(params["elicitationId"])
        reply = await resolve_awaitable(self.callbacks[mode](params))
        if reply is None or reply is False:
            return {"action": "cancel" if reply is None else "decline"}
        if mode == "url":
            return {"action": "accept"}
        content = fill_form(params["requestedSchema"], JsonView.wrap_value(reply))
        return {"action": "accept", "content": content}

    async def handle_complete(self, params: Any) -> None:
        """Forward `elicitation/complete`, unless its id is unknown or already completed."""
        if (elicitation_id := get_text(params, "elicitationId")) in self._pending_ids:
            self._pending_ids.remove(elicitation_id)
            if self._on_complete:
                await resolve_awaitable(self._on_complete(params))


def fill_form(form: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """Return `values` with the defaults of `form`. Raises `ValueError` if they are invalid."""
    fields = {name: _remove_nulls(field) for name, field in form.get("properties", {}).items()}
    content = {name: field["default"] for name, field in fields.items() if "default" in field}
    content |= _remove_nulls(values)
    invalid_names = [name for name in form.get("required") or () if name not in content]
    invalid_names += [
        name for name in content if not _is_valid_value(fields.get(name, False), content[name])
    ]
    if invalid_names:  # The values are private, so the message omits them.
        raise ValueError(f"missing, undeclared or invalid form fields: {invalid_names}")
    return content


def _remove_nulls(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if value is not None}


def _is_valid_value(field: dict[str, Any] | bool, value: Any) -> bool:
    import jsonschema_rs

    try:
        validator = jsonschema_rs.Draft202012Validator(field, retriever=_reject_remote_reference)
    except (ValueError, jsonschema_rs.ReferencingError):
        return True  # A custom type, which only the agent can validate.
    return validator.is_valid(value)


def _reject_remote_reference(uri: str) -> NoReturn:
    raise LookupError(uri)
