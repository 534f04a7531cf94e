"""The state of a session, derived from its updates. An invalid update never raises here."""

from collections.abc import Callable
from typing import Any

from acp_harness.client.results import ConfigOption, JsonView, NamedItem, ToolCall
from acp_harness.protocol import V1, ProtocolVersion
from acp_harness.wire.json_access import (
    collect_strings,
    get_array,
    get_nested,
    get_object,
    get_string,
    get_text,
)
from acp_harness.wire.transcript import Message

MAX_OPEN_TOOL_CALLS = 1000


class SessionState:
    """The current state of a session, as the agent has reported it."""

    def __init__(self, version: ProtocolVersion = V1) -> None:
        self.title: str | None = None
        self.mode: str | None = None
        self.modes: list[NamedItem] = []
        self.config_options: list[ConfigOption] = []
        self.commands: list[NamedItem] = []
        self.plan: list[JsonView] = []
        """The entries of the latest checklist plan."""
        self.plans: dict[str, JsonView] = {}
        """The plans from `plan_update`, by id."""
        self.usage: JsonView | None = None
        self.tool_calls: dict[str, ToolCall] = {}
        """The tool calls without a final status."""
        self.activity: str | None = None
        """The `state` of the latest `state_update` (v2)."""
        self.background: list[JsonView] | None = None
        """The latest list of background work (v2), or None if it is not reported."""
        self._version = version
        self._checklist_id: str | None = None

    def find_option(self, category: str) -> ConfigOption | None:
        """Return the first select option in `category`, or else the one with that id."""
        selects = [option for option in self.config_options if option.type == "select"]
        matches = [option for option in selects if option.category == category]
        return next(iter(matches or [option for option in selects if option.id == category]), None)

    def is_background_request(self, params: Any) -> bool:
        """Return whether the permission request with `params` is for work in `background`."""
        subject = get_object(params, "subject")
        ids = subject | get_object(subject, "toolCall")
        return any(
            ids.get(key) in collect_strings(self.background or (), key)
            for key in ("toolCallId", "terminalId")
        )

    def apply_setup_result(self, result: Message) -> None:
        """Apply the result of `session/new`, `session/load` or `session/resume`."""
        if modes := get_object(result, "modes"):
            self.modes = NamedItem.wrap_all(modes.get("availableModes"))
            self._apply_mode(modes)
        if result.get("availableCommands"):
            self._apply_commands(result)
        self.apply_options(result)

    def apply_options(self, payload: Any) -> None:
        """Apply the `configOptions` of a result or an update."""
        if isinstance(options := get_nested(payload, "configOptions"), list):
            self.config_options = ConfigOption.wrap_all(options)
            if mode := self.find_option("mode"):
                self.mode = get_text(mode.current_value)

    def apply_tool_call(self, update: Message) -> ToolCall:
        """Apply an update of a tool call, and return the tool call."""
        if type(tool_call_id := update.get("toolCallId")) is not str:
            tool_call_id = ""
        tool_call = self.tool_calls.pop(tool_call_id, None) or ToolCall()
        if update.get("sessionUpdate") == "tool_call_content_chunk":
            tool_call["toolCallId"] = tool_call_id
            tool_call.append_content(update.get("content"))
        elif self._version.has_upserts:
            _apply_patch(tool_call, update)
        elif None in update.values():  # Without upserts, `null` means unchanged.
            tool_call.update({key: value for key, value in update.items() if value is not None})
        else:
            tool_call.update(update)
        tool_call.pop("sessionUpdate", None)
        status = tool_call.get("status")
        if not isinstance(status, str) or status not in self._version.final_tool_statuses:
            self.tool_calls[tool_call_id] = tool_call
            if len(self.tool_calls) > MAX_OPEN_TOOL_CALLS:
                del self.tool_calls[next(iter(self.tool_calls))]
        return tool_call

    def apply_update(self, kind: str, update: Message) -> None:
        """Apply any other update. Unknown kinds are ignored."""
        if handler := _UPDATE_HANDLERS.get(kind):
            handler(self, update)

    def _apply_mode(self, update: Message) -> None:
        self.mode = get_text(update, "currentModeId") or self.mode

    def _apply_commands(self, update: Message) -> None:
        self.commands = NamedItem.wrap_all(update.get("availableCommands"))

    def _apply_session_info(self, update: Message) -> None:
        self.title = get_text(update.get("title", self.title)) or None

    def _apply_usage(self, update: Message) -> None:
        if self._version.has_upserts:
            self.usage = JsonView(self.usage or {})
            _apply_patch(self.usage, update)
        else:
            self.usage = JsonView(update)

    def _apply_activity(self, update: Message) -> None:
        self.activity = get_string(update, "state")
        background = update.get("background")
        self.background = JsonView.wrap_all(background) if isinstance(background, list) else None

    def _apply_plan(self, update: Message) -> None:
        self.plan = JsonView.wrap_all(update.get("entries"))

    def _apply_plan_update(self, update: Message) -> None:
        plan = JsonView.wrap_value(update.get("plan"))
        plan_id = get_text(plan, "planId")
        self.plans[plan_id] = plan
        is_checklist = plan.get("type") == "items" or plan_id == self._checklist_id
        if is_checklist and "plan" not in self._version.update_kinds:
            self._checklist_id, self.plan = plan_id, JsonView.wrap_all(get_array(plan, "entries"))

    def _apply_plan_removal(self, update: Message) -> None:
        plan_id = get_text(update, "planId")
        self.plans.pop(plan_id, None)
        if plan_id == self._checklist_id:
            self._checklist_id, self.plan = None, []


def _apply_patch(target: Message, patch: Message) -> None:
    """Apply an upsert: `null` removes a field, and `_meta` is patched by top-level key."""
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif key == "_meta" and isinstance(value, dict):
            merged = get_object(target, key) | value
            target[key] = {name: item for name, item in merged.items() if item is not None}
        else:
            target[key] = value


_UPDATE_HANDLERS: dict[str, Callable[[SessionState, Message], None]] = {
    "current_mode_update": SessionState._apply_mode,
    "config_option_update": SessionState.apply_options,
    "available_commands_update": SessionState._apply_commands,
    "session_info_update": SessionState._apply_session_info,
    "usage_update": SessionState._apply_usage,
    "state_update": SessionState._apply_activity,
    "plan": SessionState._apply_plan,
    "plan_update": SessionState._apply_plan_update,
    "plan_removed": SessionState._apply_plan_removal,
}
