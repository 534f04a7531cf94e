"""ACP version 1."""

from collections.abc import Iterable, Sequence
from types import MappingProxyType
from typing import Any, Final

from acp_harness.protocol.builders import build_update
from acp_harness.protocol.methods import COMMON_UNSTABLE_UPDATE_KINDS
from acp_harness.protocol.v1.methods import (
    BOOLEAN_CAPABILITY_PREFIXES,
    CAPABILITY_PATHS,
    METHODS,
    UPDATE_KINDS,
)
from acp_harness.protocol.v1.turns import V1TurnTracker
from acp_harness.protocol.version import ProtocolVersion
from acp_harness.wire.json_access import get_object
from acp_harness.wire.jsonrpc import VERSION, build_result
from acp_harness.wire.transcript import AGENT, CLIENT, Message


class _Version1(ProtocolVersion):
    number = 1
    methods = METHODS
    update_kinds = UPDATE_KINDS
    unstable_update_kinds = COMMON_UNSTABLE_UPDATE_KINDS
    stop_reasons = frozenset(
        {"end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled"}
    )
    final_tool_statuses = frozenset({"completed", "failed"})
    capability_paths = CAPABILITY_PATHS
    capabilities_keys = MappingProxyType({CLIENT: "clientCapabilities", AGENT: "agentCapabilities"})
    info_keys = MappingProxyType({CLIENT: "clientInfo", AGENT: "agentInfo"})
    login_method = "authenticate"
    logout_method = "logout"
    load_method = "session/load"
    auth_method_id_key = "id"
    config_option_id_key = "id"
    has_upserts = False
    requires_stop_reason = True
    agent_cancels_requests = False

    def build_client_capabilities(self, names: Iterable[str]) -> Message:
        capabilities = self.build_capabilities(names)
        files = {"readTextFile": False, "writeTextFile": False} | capabilities.pop("fs", {})
        return {"fs": files, "terminal": False} | capabilities

    def create_turn_tracker(self) -> V1TurnTracker:
        return V1TurnTracker()

    def get_permission_tool_call(self, params: Any) -> Message:
        return get_object(params, "toolCall")

    def build_load_params(self, session_id: str, setup_params: Message) -> Message:
        return {"sessionId": session_id, **setup_params}

    def build_stdio_mcp_server(self, server: Message) -> Message:
        return {"args": [], "env": []} | {key: server[key] for key in server if key != "type"}

    def build_set_config_params(self, session_id: str, config_id: str, value: Any) -> Message:
        params = {"sessionId": session_id, "configId": config_id, "value": value}
        return params | {"type": "boolean"} if isinstance(value, bool) else params

    def build_tool_call(self, tool_call_id: str, title: str, **fields: Any) -> Message:
        return build_update("tool_call", toolCallId=tool_call_id, title=title, **fields)

    def build_plan(self, entries: Sequence[Message], plan_id: str = "plan") -> Message:
        return build_update("plan", entries=list(entries))

    def build_permission_params(
        self, session_id: str, tool_call: Message, options: Sequence[Message]
    ) -> Message:
        return {"sessionId": session_id, "toolCall": tool_call, "options": list(options)}

    def build_turn_start(self, request: Message, message_id: str) -> list[Message]:
        return []

    def build_turn_end(self, request: Message, stop_reason: str, **fields: Any) -> Message:
        return build_result(request["id"], {"stopReason": stop_reason, **fields})

    def build_turn_failure(self, request: Message, error: Message) -> Message:
        return {"jsonrpc": VERSION, "id": request["id"], "error": error}

    def _build_capability_marker(self, path: str) -> Any:
        return True if path.startswith(BOOLEAN_CAPABILITY_PREFIXES) else {}


V1: Final[ProtocolVersion] = _Version1()
