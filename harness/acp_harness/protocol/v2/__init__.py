"""ACP version 2."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any, Final

from acp_harness.protocol.builders import build_update, build_update_notification
from acp_harness.protocol.methods import COMMON_UNSTABLE_UPDATE_KINDS
from acp_harness.protocol.turns import Turn
from acp_harness.protocol.v2.methods import CAPABILITY_PATHS, METHODS, UPDATE_KINDS
from acp_harness.protocol.v2.turns import V2TurnTracker
from acp_harness.protocol.version import ProtocolVersion
from acp_harness.wire.json_access import get_array, get_nested, get_object, get_string
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, REQUEST_CANCELLED, build_result
from acp_harness.wire.transcript import AGENT, CLIENT, Message


def build_state_update(state: str, **fields: Any) -> Message:
    """Return a `state_update` for `running`, `requires_action`, `idle` or `unknown`."""
    return build_update("state_update", state=state, **fields)


class _Version2(ProtocolVersion):
    number = 2
    methods = METHODS
    update_kinds = UPDATE_KINDS
    unstable_update_kinds = COMMON_UNSTABLE_UPDATE_KINDS | {"session_rewound"}
    stop_reasons = frozenset(
        {"end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled", "error"}
    )
    final_tool_statuses = frozenset({"completed", "failed", "cancelled"})
    capability_paths = CAPABILITY_PATHS
    capabilities_keys = MappingProxyType({CLIENT: "capabilities", AGENT: "capabilities"})
    info_keys = MappingProxyType({CLIENT: "info", AGENT: "info"})
    login_method = "auth/login"
    logout_method = "auth/logout"
    load_method = "session/resume"
    auth_method_id_key = "methodId"
    config_option_id_key = "configId"
    has_upserts = True
    requires_stop_reason = False
    agent_cancels_requests = True

    def get_turn_outcome(self, turn: Turn) -> tuple[Message, Any]:
        if (
            turn.cancel_requested
            and get_nested(turn.response, "error", "code") == REQUEST_CANCELLED
        ):
            return {"stopReason": "cancelled"}, None  # Cancelled before insertion.
        fields = get_object(turn.response, "result") | turn.result
        result = {key: fields[key] for key in fields if key not in ("sessionUpdate", "state")}
        if turn.stop_reason == "error" and turn.error is None:
            return result, {"code": INTERNAL_ERROR, "message": "The turn failed without details"}
        return result, turn.error

    def create_turn_tracker(self) -> V2TurnTracker:
        return V2TurnTracker()

    def get_permission_tool_call(self, params: Any) -> Message:
        subject = get_object(params, "subject")
        if subject.get("type") == "tool_call":
            return get_object(subject, "toolCall")
        tool_call_id = get_string(subject, "toolCallId")
        return {} if tool_call_id is None else {"toolCallId": tool_call_id}

    def build_load_params(self, session_id: str, setup_params: Message) -> Message:
        return {"sessionId": session_id, **setup_params, "replayFrom": {"type": "start"}}

    def build_stdio_mcp_server(self, server: Message) -> Message:
        return {"type": "stdio", **server}

    def build_set_config_params(self, session_id: str, config_id: str, value: Any) -> Message:
        value_type = "boolean" if isinstance(value, bool) else "id"
        return {"sessionId": session_id, "configId": config_id, "type": value_type, "value": value}

    def build_tool_call(self, tool_call_id: str, title: str, **fields: Any) -> Message:
        return build_update("tool_call_update", toolCallId=tool_call_id, title=title, **fields)

    def build_plan(self, entries: Sequence[Message], plan_id: str = "plan") -> Message:
        plan = {"type": "items", "planId": plan_id, "entries": list(entries)}
        return build_update("plan_update", plan=plan)

    def build_permission_params(
        self, session_id: str, tool_call: Message, options: Sequence[Message]
    ) -> Message:
        return {
            "sessionId": session_id,
            "title": get_string(tool_call, "title") or "Allow this tool call?",
            "subject": {"type": "tool_call", "toolCall": tool_call},
            "options": list(options),
        }

    def build_turn_start(self, request: Message, message_id: str) -> list[Message]:
        content = get_array(request, "params", "prompt")
        user_message = build_update("user_message", messageId=message_id, content=content)
        return [
            build_result(request["id"], {"messageId": message_id}),
            _build_notification_for(request, user_message),
            _build_notification_for(request, build_state_update("running")),
        ]

    def build_turn_end(self, request: Message, stop_reason: str, **fields: Any) -> Message:
        update = build_state_update("idle", stopReason=stop_reason, **fields)
        return _build_notification_for(request, update)

    def build_turn_failure(self, request: Message, error: Message) -> Message:
        return self.build_turn_end(request, "error", error=error)


def _build_notification_for(request: Message, update: Message) -> Message:
    return build_update_notification(get_nested(request, "params", "sessionId"), update)


V2: Final[ProtocolVersion] = _Version2()
