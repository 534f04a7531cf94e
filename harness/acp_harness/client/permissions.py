"""Decides permission requests. Options are selected by kind, because ids differ between agents."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal, TypeAlias

from acp_harness.client.flow_control import resolve_awaitable
from acp_harness.client.results import JsonView, ToolCall
from acp_harness.protocol.builders import build_permission_result
from acp_harness.wire.json_access import get_text


class PermissionRequest(JsonView):
    """The params of `session/request_permission`."""

    tool_call: ToolCall
    """The tool call with its earlier updates applied. Empty if the request names none."""

    @property
    def options(self) -> list[JsonView]:
        """The offered options. Each has an `optionId`, a `name` and a `kind`."""
        return [
            option
            for option in JsonView.wrap_all(self.get("options"))
            if get_text(option, "optionId")
        ]

    def find_allow_option(self) -> str | None:
        """Return the id of `allow_once`, else of `allow_always`, else of a reject option."""
        return self._find_option_id("allow_once", "allow_always") or self.find_reject_option()

    def find_reject_option(self) -> str | None:
        """Return the id of `reject_once`, else of `reject_always`, else None."""
        return self._find_option_id("reject_once", "reject_always")

    def _find_option_id(self, *kinds: str) -> str | None:
        ids = (
            option["optionId"]
            for kind in kinds
            for option in self.options
            if option.get("kind") == kind
        )
        return next(ids, None)


Decision: TypeAlias = str | bool | None
"""An offered `optionId`; True or "allow"; False or "reject"; or None for `cancelled`."""
Permissions: TypeAlias = (
    Literal["allow", "reject"] | Callable[[PermissionRequest], Decision | Awaitable[Decision]]
)


def validate_permissions(permissions: Permissions) -> Permissions:
    """Return `permissions`. Raises `ValueError` unless it is a valid policy."""
    if permissions in ("allow", "reject") or callable(permissions):
        return permissions
    raise ValueError(f'permissions must be "allow", "reject" or a function, not {permissions!r}')


async def decide_permission(permissions: Permissions, request: PermissionRequest) -> dict[str, Any]:
    """Return the result for `request` under the policy `permissions`."""
    decision: Decision = permissions == "allow"
    if callable(permissions):
        decision = await resolve_awaitable(permissions(request))
    option_ids = [option["optionId"] for option in request.options]
    if decision in (True, False, "allow", "reject") and not _is_matching_option_id(
        request, decision
    ):
        decision = (
            request.find_allow_option()
            if decision in (True, "allow")
            else request.find_reject_option()
        )
    if decision is not None and decision not in option_ids:
        raise ValueError(f"the permission callback returned {decision!r}, not one of {option_ids}")
    return build_permission_result(None if decision is None else str(decision))


def _is_matching_option_id(request: PermissionRequest, decision: Decision) -> bool:
    """Return whether `decision` ("allow" or "reject") is also the id of an option of that kind."""
    matches = (option for option in request.options if option["optionId"] == decision)
    return any(get_text(option, "kind").startswith(f"{decision}_") for option in matches)
