"""`agent acp` as Cursor implements it, including its protocol violations."""

import os
from typing import TYPE_CHECKING, Any

from acp_fake_agent.agent.params import build_invalid_params_error, find_schema_problems
from acp_fake_agent.agent.server import IncomingCall
from acp_fake_agent.agent.session import Session
from acp_fake_agent.agent.sessions import (
    MODES,
    SessionAgent,
    build_mode_option,
    build_mode_state,
    build_model_option,
    build_select_option,
)
from acp_fake_agent.cursor.profiles import (
    PARAMETERS,
    CursorInstallation,
    format_acp_model_id,
    generate_login_url,
)
from acp_fake_agent.runtime.tasks import TaskGenerator, Wait
from acp_fake_agent.state import LOGIN
from acp_harness.wire import jsonrpc
from acp_harness.wire.json_access import get_nested
from acp_harness.wire.jsonrpc import RpcError
from acp_harness.wire.transcript import Message

if TYPE_CHECKING:
    from acp_fake_agent.agent.turns.base import Turn

COMMANDS_DELAY = 0.5
CAPABILITIES = {
    "loadSession": True,
    "mcpCapabilities": {"http": True, "sse": True},
    "promptCapabilities": {"audio": False, "embeddedContext": False, "image": True},
    "sessionCapabilities": {"list": {}},
}
_LOGIN = {
    "id": "cursor_login",
    "name": "Cursor Login",
    "description": "Authenticate using existing Cursor login credentials. "
    "Run 'agent login' first if not logged in.",
}
_LOGGED_OUT = (
    "Authentication required. Please run 'agent login' first, "
    "then call authenticate() with methodId 'cursor_login'."
)


class CursorAgent(SessionAgent):
    """Ignores messages that are not calls, and uses Cursor's error codes."""

    def __init__(self, installation: CursorInstallation, model: str) -> None:
        super().__init__(installation.script)
        self.installation = installation
        self._model = model
        self._sessions_awaiting_commands: set[str] = set()
        self.request_handlers = {
            "initialize": self._handle_initialize,
            "authenticate": self._handle_authenticate,
            "session/new": self._create_session,
            "session/load": self._load_session,
            "session/list": self._list_sessions,
            "session/set_mode": self._handle_set_mode,
            "session/set_model": self._handle_set_model,
            "session/set_config_option": self._set_config_option,
            "session/prompt": self.run_prompt,
            "cursor/list_available_models": self._list_available_models,
        }
        self.notification_handlers = {"session/cancel": self.cancel_turn}

    def create_turn(self, session: Session, request_id: Any) -> "Turn":
        from acp_fake_agent.cursor.turn import CursorTurn

        return CursorTurn(self, session, request_id, self.installation)

    def is_call(self, message: Message) -> bool:
        return isinstance(message.get("method"), str)

    def validate_call(self, call: IncomingCall, *, known: bool) -> None:
        if not known:
            text = f'"Method not found": {call.method}'
            raise RpcError(jsonrpc.METHOD_NOT_FOUND, text, {"method": call.method})
        if found := find_schema_problems(self.protocol, call.method, call.params):
            issues = [
                {
                    "expected": expected,
                    "code": "invalid_type",
                    "path": path.split("."),
                    "message": f"Invalid input: expected {expected}",
                }
                for path, expected, _ in found
            ]
            raise RpcError(jsonrpc.INTERNAL_ERROR, data=issues)
        if call.method in ("session/new", "session/load", "session/list"):
            if not self.installation.is_authenticated:
                raise RpcError(jsonrpc.AUTH_REQUIRED, data={"message": _LOGGED_OUT})
            if self.installation.is_key_invalid:
                data = {"message": "Failed to initialize session services"}
                raise RpcError(jsonrpc.INTERNAL_ERROR, data=data)

    def get_active_session(self, call: IncomingCall) -> Session:
        session_id = str(call.params.get("sessionId"))
        if session_id not in self.active_session_ids:
            raise _build_internal_error(f"Session {session_id} not found")
        self._send_commands(session_id)
        return self.sessions_by_id[session_id]

    def _handle_initialize(self, call: IncomingCall) -> Message:
        self.client = call.params.get("clientCapabilities") or {}
        scripted = self.scenario.capabilities
        capabilities = CAPABILITIES if scripted is None else scripted
        return {"protocolVersion": 1, "agentCapabilities": capabilities, "authMethods": [_LOGIN]}

    def _handle_authenticate(self, call: IncomingCall) -> TaskGenerator[Message]:
        if (method := call.params["methodId"]) != _LOGIN["id"]:
            raise build_invalid_params_error(
                f"Unknown authentication method: {method}. Supported method: cursor_login"
            )
        if not self.installation.is_authenticated and os.environ.get("NO_OPEN_BROWSER"):
            raise build_invalid_params_error(
                f"Failed to open browser for login. Please visit: {generate_login_url()}"
            )
        while not self.installation.is_authenticated:  # The `login` command simulates the browser.
            yield Wait(seconds=0.05)
            self.script.logged_in = bool(self.script.state.get_value(LOGIN))
        return {}

    def _create_session(self, call: IncomingCall) -> Message:
        session = Session(
            call.params["cwd"], {"mode": self.installation.mode, "model": self._model}
        )
        return {"sessionId": session.id, **self._open_session(session, call)}

    def _load_session(self, call: IncomingCall) -> Message:
        from acp_fake_agent.cursor.turn import build_replay_updates

        session = self.find_session(call.params["sessionId"])
        if session is None or session.title is None:
            raise build_invalid_params_error(f'Session "{call.params["sessionId"]}" not found')
        for update in build_replay_updates(session.read_history(self.script.state)):
            self.send_update(session.id, update["sessionUpdate"], **update)
        return self._open_session(session, call)

    def _list_sessions(self, call: IncomingCall) -> Message:
        found = self.list_newest_first(call.params.get("cwd"))
        return {"sessions": [session.to_list_entry() for session in found if session.title]}

    def _handle_set_mode(self, call: IncomingCall) -> Message:
        self._set_mode(self.get_active_session(call), call.params["modeId"])
        return {}

    def _handle_set_model(self, call: IncomingCall) -> Message:
        self._set_model(self.get_active_session(call), call.params.get("modelId"))
        return {}

    def _set_config_option(self, call: IncomingCall) -> Message:
        session, option, value = (
            self.get_active_session(call),
            call.params["configId"],
            call.params["value"],
        )
        if option == "mode":
            self._set_mode(session, value)
        elif option == "model":
            self._set_model(session, value)
        elif self._uses_bare_model_ids and value in PARAMETERS.get(
            session.settings["model"], {}
        ).get(option, ()):
            session.settings[option] = value
        else:
            raise build_invalid_params_error(f"Invalid {option} value: {value}")
        return {"configOptions": self._build_config_options(session)}

    def _list_available_models(self, call: IncomingCall) -> Message:
        return {
            "models": [
                {
                    "value": format_acp_model_id(model, bare=True),
                    "name": name,
                    "configOptions": _build_parameter_options({"model": model}),
                }
                for model, name in self.installation.models.items()
            ]
        }

    @property
    def _uses_bare_model_ids(self) -> bool:
        return get_nested(self.client, "_meta", "parameterizedModelPicker") is True

    def _format_model_id(self, model: str) -> str:
        return format_acp_model_id(model, bare=self._uses_bare_model_ids)

    def _list_models(self) -> dict[str, str]:
        return {
            self._format_model_id(model): name for model, name in self.installation.models.items()
        }

    def _build_config_options(self, session: Session) -> list[Message]:
        model = build_model_option(
            self._format_model_id(session.settings["model"]), self._list_models()
        )
        return [
            build_mode_option(session),
            model,
            *(_build_parameter_options(session.settings) if self._uses_bare_model_ids else ()),
        ]

    def _open_session(self, session: Session, call: IncomingCall) -> Message:
        ignored: Message = {} if self.installation.profile.uses_mcp else {"mcpServers": []}
        self.activate_session(session, call.params | ignored)
        self._sessions_awaiting_commands.add(session.id)
        self.link.call_later(COMMANDS_DELAY, lambda: self._send_commands(session.id))
        available = [{"modelId": id, "name": name} for id, name in self._list_models().items()]
        models = {
            "currentModelId": self._format_model_id(session.settings["model"]),
            "availableModels": available,
        }
        return {
            "modes": build_mode_state(session),
            "models": models,
            "configOptions": self._build_config_options(session),
        }

    def _send_commands(self, session_id: str) -> None:
        """Send the available commands once: after a delay, or during the next request."""
        if session_id in self._sessions_awaiting_commands:
            self._sessions_awaiting_commands.remove(session_id)
            commands = [{"name": "simplify", "description": "Simplify the recent changes"}]
            self.send_update(session_id, "available_commands_update", availableCommands=commands)

    def _set_mode(self, session: Session, mode: str) -> None:
        if mode not in MODES:
            raise _build_internal_error(f"Invalid mode ID: {mode}. Valid modes: {', '.join(MODES)}")
        self.switch_mode(session, mode)

    def _set_model(self, session: Session, requested: object) -> None:
        for model in self.installation.models:
            if self._format_model_id(model) == requested:
                session.settings["model"] = model
                return
        raise build_invalid_params_error(f"Invalid model value: {requested}")


def _build_parameter_options(settings: Message) -> list[Message]:
    return [
        build_select_option(
            name,
            settings.get(name, values[0]),
            [{"value": value, "name": value} for value in values],
            "thought_level" if name == "effort" else "model_config",
            "A setting of the model",
        )
        for name, values in PARAMETERS.get(settings["model"], {}).items()
    ]


def _build_internal_error(details: str) -> RpcError:
    return RpcError(jsonrpc.INTERNAL_ERROR, data={"details": details})
