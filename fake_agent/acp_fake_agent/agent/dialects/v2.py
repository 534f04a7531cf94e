"""ACP v2: state updates end the turn, and `session/resume` replays the history."""

import os
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from acp_fake_agent.agent.dialects import COMMAND, Dialect, v2_updates
from acp_fake_agent.agent.dialects.v2_prompts import PromptScheduler
from acp_fake_agent.agent.params import build_invalid_params_error
from acp_fake_agent.agent.server import IncomingCall
from acp_fake_agent.agent.session import Session
from acp_harness.protocol import V2
from acp_harness.protocol.builders import build_update_notification
from acp_harness.wire import jsonrpc
from acp_harness.wire.json_access import get_nested, get_objects
from acp_harness.wire.jsonrpc import RpcError
from acp_harness.wire.transcript import Message

if TYPE_CHECKING:
    from acp_fake_agent.agent.default import DefaultAgent

MAX_SAFE_INTEGER = 2**53 - 1
CAPABILITIES: Message = {
    "session": {
        "prompt": {"image": {}, "audio": {}, "embeddedContext": {}},
        "mcp": {"stdio": {}, "http": {}},
        **{name: {} for name in ("delete", "title", "additionalDirectories", "systemPrompt")},
        **{name: {} for name in ("fork", "archive", "options", "status")},
    },
    "auth": {"status": {}},
}


class V2Dialect(Dialect):
    protocol = V2
    capabilities = CAPABILITIES

    def __init__(self, agent: "DefaultAgent") -> None:
        super().__init__(agent)
        self._scheduler = PromptScheduler(agent)
        self._has_received_request = False
        self.handlers = {
            "session/prompt": self._scheduler.accept_prompt,
            "session/resume": self._resume_session,
            "session/set_config_option": self._set_config_option,
            "tool_call/cancel": partial(self._cancel_background_work, "toolCallId"),
            "terminal/cancel": partial(self._cancel_background_work, "terminalId"),
        }

    def is_valid_id(self, request_id: Any) -> bool:
        is_integer = type(request_id) is int or (
            type(request_id) is float and request_id.is_integer()
        )
        return type(request_id) is str or (is_integer and abs(request_id) <= MAX_SAFE_INTEGER)

    def validate_call(self, call: IncomingCall) -> None:
        if call.method != "initialize":
            self._has_received_request |= call.is_request
        elif self._has_received_request:
            raise RpcError(jsonrpc.INVALID_REQUEST, data={"message": "already initialized"})
        if call.method.startswith("session/"):
            _validate_mcp_servers(get_objects(call.params, "mcpServers"))
            for entry in get_objects(call.params, "configOptions"):
                if entry.get("type") not in ("id", "boolean"):
                    raise build_invalid_params_error("a config value's type must be id or boolean")

    def build_auth_method(self, method_id: str, method_type: str, **fields: Any) -> Message:
        return {"type": method_type, "methodId": method_id, **fields}

    def build_setup_result(self, session: Session) -> Message:
        result = {"configOptions": self.agent.build_config_options(session)}
        if not self.agent.scenario.scripted:
            command = {"type": "command", **COMMAND, "input": {"type": "text", "hint": "text"}}
            result["availableCommands"] = [command]
        return result

    def stop_session_work(self, session: Session, *, is_closing: bool) -> None:
        self._scheduler.cancel_held_prompts(session)
        for work in list(session.background_work.values()) if is_closing else ():
            work.cancel()

    def convert_update(self, update: Message) -> Iterable[Message]:
        return v2_updates.convert_update(update)

    def _resume_session(self, call: IncomingCall) -> Message:
        """Send the replay without yielding, so that no live update can come in between."""
        agent, replay_from = self.agent, call.params.get("replayFrom")
        session = agent.get_existing_session(call)
        if replay_from is not None and replay_from["type"] != "start":
            raise build_invalid_params_error("replayFrom.type must be start")
        result = agent.open_session(session, call, interrupt=False)
        if replay_from is not None:
            history = session.read_history(agent.script.state)
            for session_id, update in v2_updates.build_replay(session.id, history):
                agent.link.send_message(build_update_notification(session_id, update))
        for work in session.background_work.values():
            agent.link.send_message(build_update_notification(session.id, work.update))
        agent.report_state(session, session.state)
        if session.title is not None and not agent.scenario.scripted:
            agent.send_update(session.id, "session_info_update", title=session.title)
        return result

    def _set_config_option(self, call: IncomingCall) -> Message:
        result = self.agent.set_config_option(call)
        self.agent.send_update(call.params["sessionId"], "config_option_update", **result)
        return result

    def _cancel_background_work(self, id_key: str, call: IncomingCall) -> Message:
        work = self.agent.get_active_session(call).background_work.get(call.params[id_key])
        if work is None or id_key not in work.update:
            raise build_invalid_params_error(f"{id_key} names nothing that can be cancelled")
        call.after_response.append(work.cancel)
        return {}


def _validate_mcp_servers(servers: list[Message]) -> None:
    if len({str(server.get("name")) for server in servers}) < len(servers):
        raise build_invalid_params_error("two MCP servers have the same name")
    for server in servers:
        if server.get("type") not in ("stdio", "http"):
            raise build_invalid_params_error("an MCP server's type must be stdio or http")
        if server["type"] == "stdio" and not os.path.isabs(str(get_nested(server, "command"))):
            raise build_invalid_params_error("an MCP server's command must be an absolute path")
