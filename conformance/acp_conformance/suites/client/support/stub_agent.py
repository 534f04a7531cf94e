"""The agent that the harness presents. It rejects nothing, so that one fault hides no other."""

import itertools
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import Final

from acp_conformance.peer import HOLD, Peer
from acp_harness.protocol import V1, ProtocolVersion
from acp_harness.protocol.builders import build_text_block, build_update, build_update_notification
from acp_harness.protocol.v2 import build_state_update
from acp_harness.protocol.version import BASELINE, has_capability
from acp_harness.wire.json_access import (
    collect_strings,
    get_array,
    get_nested,
    get_object,
    get_text,
)
from acp_harness.wire.jsonrpc import AUTH_REQUIRED, NOT_FOUND, RpcError, build_result
from acp_harness.wire.transcript import AGENT, CLIENT, Message

MAX_AUTH_ERRORS: Final = 20
"""After this many consecutive auth errors, the agent exits."""

_CURSOR: Final = "cGFnZSAy+/=="
_AGENT_INFO: Final = {"name": "acp-harness", "version": "1"}
_FEATURES: Final = (
    *("session/load", "session/list", "session/resume", "session/close", "session/delete"),
    *("session/set_title", "session.additionalDirectories", "session.systemPrompt"),
    *("prompt.image", "prompt.audio", "prompt.resource", "mcp.http", "mcp.sse"),
    "mcp.stdio",
    *("logout", "auth/status"),
)
_MODES: Final = ("agent", "plan", "ask")


def build_select_option(id: str, *values: str, **fields: str) -> Message:
    """Return a config option whose current value is the first of `values`."""
    choices = [{"value": value, "name": value} for value in values]
    option = {"id": id, "name": id, "type": "select", "currentValue": values[0]}
    return option | {"options": choices} | fields


DEFAULT_OPTIONS: Final = (
    build_select_option("mode", *_MODES, category="mode"),
    build_select_option("model", "auto", "fast", category="model"),
)


@dataclass(frozen=True)
class StubAgentConfig:
    """How the agent differs from a plain one with every capability."""

    reported_version: int | None = None
    """The `protocolVersion` to report in place of the real one."""
    is_minimal: bool = False
    """It has no capability, login, mode or option."""
    options: tuple[Message, ...] = DEFAULT_OPTIONS
    sends_early_updates: bool = False
    """It sends updates just before the response to `session/new`, and in one write with it."""
    prompt_error_code: int | None = None
    """The code with which the first prompt fails."""
    rejects_deletions: bool = False
    """It answers `session/delete` with -32002."""
    responds_after_turn: bool = False
    """It sends a whole turn, which has no stop reason, before the prompt's response (v2)."""
    holds_turn: bool = False
    """It leaves the first turn open for the cases."""


class StubAgent:
    """Serves one connection. `on_prompt` takes each prompt, and returns whether it is the first."""

    def __init__(
        self,
        peer: Peer,
        protocol: ProtocolVersion,
        config: StubAgentConfig,
        on_prompt: Callable[["StubAgent", Message], bool],
    ) -> None:
        self.peer = peer
        self.protocol = protocol
        self.client_capabilities: Message = {}
        self.roots: dict[str, list[str]] = {}
        """By session id. The cwd is first."""
        self.auth_error_indexes: list[int] = []
        """The transcript indexes at which a prompt got -32000 after a logout."""
        self._config = config
        self._on_prompt = on_prompt
        self._options: dict[str, list[Message]] = {}
        self._is_logged_out = False
        self._message_ids: dict[tuple[str, str], str] = {}
        """By session id and idempotency key."""
        self._session_numbers = itertools.count(1)
        peer.assume_version(protocol.number)
        peer.handlers = {
            "initialize": self._handle_initialize,
            protocol.login_method: self._handle_login_or_logout,
            protocol.logout_method: self._handle_login_or_logout,
            "auth/status": self._handle_auth_status,
            "session/new": self._handle_new,
            "session/load": self._handle_load,
            "session/resume": self._handle_resume,
            "session/list": self._handle_list,
            "session/close": lambda request: {},
            "session/delete": self._handle_delete,
            "session/set_title": lambda request: {"title": get_text(request, "params", "title")},
            "session/set_mode": self._handle_set_mode,
            "session/set_config_option": self._handle_set_option,
            "session/prompt": self._handle_prompt,
            "tool_call/cancel": lambda request: {},
            "terminal/cancel": lambda request: {},
        }

    def supports_feature(self, feature: str) -> bool:
        """Return whether the client advertises a named feature or a capability path."""
        path = self.protocol.capability_paths.get(feature, feature)
        return path == BASELINE or has_capability(self.client_capabilities, path)

    def build_chunk(
        self, session_id: str, content: str | Message, kind: str = "agent_message_chunk"
    ) -> Message:
        """Return a `session/update` with a chunk, which in v2 is a message of its own."""
        message_id = f"{kind}-{len(self.peer.transcript)}" if self.protocol.has_upserts else None
        update = self.protocol.build_chunk(content, kind, message_id)
        return build_update_notification(session_id, update)

    def build_minimal_initialize_result(self) -> Message:
        """Return the least that an agent with sessions can send."""
        if self.protocol is V1:
            return {"protocolVersion": V1.number}
        return self.protocol.build_initialize_payload(AGENT, {"session": {}}, _AGENT_INFO)

    def format_options(self, options: Iterable[Message]) -> list[Message]:
        """Return a copy of config `options` with this version's key for the id."""
        id_key = self.protocol.config_option_id_key
        return [
            {id_key if key == "id" else key: deepcopy(option[key]) for key in option}
            for option in options
        ]

    def _handle_initialize(self, request: Message) -> Message:
        protocol = self.protocol
        self.client_capabilities = protocol.get_capabilities(CLIENT, request.get("params"))
        version = {"protocolVersion": self._config.reported_version or protocol.number}
        if self._config.is_minimal:
            return self.build_minimal_initialize_result()
        # Clients of Cursor's CLI use this id without reading the list.
        methods = [{protocol.auth_method_id_key: "cursor_login", "name": "Log in"}]
        if protocol is not V1:
            methods[0]["type"] = "agent"
        capabilities = protocol.build_capabilities(_FEATURES)
        result = protocol.build_initialize_payload(AGENT, capabilities, _AGENT_INFO)
        return result | {"authMethods": methods} | version

    def _handle_login_or_logout(self, request: Message) -> Message:
        self._is_logged_out = request["method"] == self.protocol.logout_method
        return {}

    def _handle_auth_status(self, request: Message) -> Message:
        return {"state": "unauthenticated" if self._is_logged_out else "authenticated"}

    def _handle_new(self, request: Message) -> object:
        session_id = f"session-{next(self._session_numbers)}"
        result = {"sessionId": session_id} | self._open_session(session_id, request)
        if not self._config.sends_early_updates:
            return result
        commands = [{"name": "review", "description": "Review the changes"}]
        if self.protocol is not V1:
            commands[0]["type"] = "command"
        update = build_update("available_commands_update", availableCommands=commands)
        notification = build_update_notification(session_id, update)
        self.peer.send_messages(notification)
        self.peer.send_messages(build_result(request["id"], result), notification)
        return HOLD

    def _handle_load(self, request: Message) -> Message:
        session_id = get_session_id(request)
        prompt = self.build_chunk(session_id, "Say hello.", "user_message_chunk")
        self.peer.send_messages(prompt, self.build_chunk(session_id, "Hello."))
        return self._open_session(session_id, request)

    def _handle_resume(self, request: Message) -> Message:
        session_id = get_session_id(request)
        if self.protocol is not V1:
            content, updates = [build_text_block("Say hello.")], [build_state_update("idle")]
            if get_nested(request, "params", "replayFrom"):
                history = build_update("user_message", messageId="stored", content=content)
                updates = [history, build_update("replay_complete"), *updates]
            self.peer.send_messages(
                *(build_update_notification(session_id, update) for update in updates)
            )
        return self._open_session(session_id, request)

    def _open_session(self, session_id: str, request: Message) -> Message:
        directories = collect_strings(get_array(request, "params", "additionalDirectories"))
        self.roots[session_id] = [get_text(request, "params", "cwd"), *directories]
        if self._config.is_minimal:
            return {}
        self._options[session_id] = deepcopy([*self._config.options])
        modes = [{"id": mode, "name": mode} for mode in _MODES]
        result: Message = {"configOptions": self.format_options(self._options[session_id])}
        if self.protocol is V1:
            result["modes"] = {"currentModeId": _MODES[0], "availableModes": modes}
        return result

    def _handle_list(self, request: Message) -> Message:
        is_first_page = get_nested(request, "params", "cursor") is None
        session_id = "stored-1" if is_first_page else "stored-2"
        info = {"sessionId": session_id, "cwd": get_text(request, "params", "cwd") or "/"}
        return {"sessions": [info]} | ({"nextCursor": _CURSOR} if is_first_page else {})

    def _handle_delete(self, request: Message) -> Message:
        if self._config.rejects_deletions:
            raise RpcError(NOT_FOUND, data={"sessionId": get_session_id(request)})
        return {}

    def _handle_set_mode(self, request: Message) -> Message:
        self._store_option(request, "mode", get_nested(request, "params", "modeId"))
        return {}

    def _handle_set_option(self, request: Message) -> Message:
        params = get_object(request, "params")
        options = self._store_option(request, params.get("configId"), params.get("value"))
        return {"configOptions": options}

    def _store_option(self, request: Message, option_id: object, value: object) -> list[Message]:
        options = self._options.get(get_session_id(request), [])
        for option in options:
            if option["id"] == option_id:
                option["currentValue"] = value
        return self.format_options(options)

    def _handle_prompt(self, request: Message) -> object:
        if self._is_logged_out:
            self.auth_error_indexes.append(len(self.peer.transcript))
            if len(self.auth_error_indexes) > MAX_AUTH_ERRORS:
                self.peer.send_eof()
            raise RpcError(AUTH_REQUIRED)
        session_id, key = get_session_id(request), get_text(request, "params", "idempotencyKey")
        if key and (session_id, key) in self._message_ids:
            return {"messageId": self._message_ids[session_id, key]}
        is_first = self._on_prompt(self, request)
        if is_first and self._config.prompt_error_code:
            raise RpcError(self._config.prompt_error_code, "The model is unavailable")
        message_id = f"user-{len(self.peer.transcript)}"
        if messages := self.protocol.build_turn_start(request, message_id):
            self._message_ids[session_id, key] = message_id
        if not (is_first and self._config.holds_turn):
            messages.append(self.build_chunk(session_id, "Hello."))
            messages.append(self.protocol.build_turn_end(request, "end_turn"))
        if self._config.responds_after_turn:
            idle = build_update_notification(session_id, build_state_update("idle"))
            messages = [*messages[1:-1], idle, idle, messages[0]]
        for message in messages:
            self.peer.send_messages(message)
        return HOLD


def get_session_id(message: Message) -> str:
    """Return the `sessionId` param of `message`, or the empty string."""
    return get_text(message, "params", "sessionId")
