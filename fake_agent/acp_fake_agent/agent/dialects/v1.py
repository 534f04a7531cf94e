"""ACP v1: the prompt response ends the turn, and `session/load` replays the history."""

from typing import TYPE_CHECKING, Any

from acp_fake_agent.agent.dialects import COMMAND, Dialect
from acp_fake_agent.agent.params import build_invalid_params_error
from acp_fake_agent.agent.server import IncomingCall
from acp_fake_agent.agent.session import Session, is_subagent_update
from acp_fake_agent.agent.sessions import MODES, build_mode_state
from acp_fake_agent.runtime.tasks import YIELD_CONTROL, TaskGenerator
from acp_harness.protocol import V1
from acp_harness.protocol.builders import build_update_notification
from acp_harness.wire.transcript import Message

if TYPE_CHECKING:
    from acp_fake_agent.agent.default import DefaultAgent

CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "audio": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True},
    "sessionCapabilities": {
        name: {}
        for name in (
            *("list", "resume", "close", "delete", "title", "additionalDirectories"),
            *("systemPrompt", "fork", "archive", "options", "status"),
        )
    },
    "auth": {"logout": {}, "status": {}},
}


class V1Dialect(Dialect):
    protocol = V1
    capabilities = CAPABILITIES

    def __init__(self, agent: "DefaultAgent") -> None:
        super().__init__(agent)
        self.handlers = {
            "session/load": self._load_session,
            "session/set_mode": self._set_mode,
            "session/prompt": self._run_prompt,
        }

    def is_valid_id(self, request_id: Any) -> bool:
        return request_id is None or type(request_id) in (str, int, float)

    def build_auth_method(self, method_id: str, method_type: str, **fields: Any) -> Message:
        return {"id": method_id, **fields} | (
            {} if method_type == "agent" else {"type": method_type}
        )

    def build_setup_result(self, session: Session) -> Message:
        options = self.agent.build_config_options(session)
        return {"modes": build_mode_state(session), "configOptions": options}

    def handle_session_opened(self, session: Session, call: IncomingCall) -> None:
        if not self.agent.scenario.scripted:
            commands = [COMMAND | {"input": {"hint": "text"}}]
            call.after_response.append(
                lambda: self.agent.send_update(
                    session.id, "available_commands_update", availableCommands=commands
                )
            )

    def _run_prompt(self, call: IncomingCall) -> TaskGenerator[Message]:
        result = yield from self.agent.run_prompt(call)
        return result | call.build_trace_context()

    def _load_session(self, call: IncomingCall) -> TaskGenerator[Message]:
        agent = self.agent
        session = agent.get_existing_session(call)
        result = agent.open_session(session, call)
        for params in session.read_history(agent.script.state):
            kind = params["update"]["sessionUpdate"]
            if agent.supports_update("subagent_update" if is_subagent_update(params) else kind):
                agent.link.send_message(
                    build_update_notification(params["sessionId"], params["update"])
                )
            if agent.link.congested:
                yield YIELD_CONTROL
        return result

    def _set_mode(self, call: IncomingCall) -> Message:
        session = self.agent.get_active_session(call)
        if call.params["modeId"] not in MODES:
            raise build_invalid_params_error(f"modeId must be one of {', '.join(MODES)}")
        self.agent.switch_mode(session, call.params["modeId"])
        return {}
