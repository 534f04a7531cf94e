"""Builds a v2 transcript through the interface of `TranscriptBuilder`.

Arguments in the shape of v1 are translated, and a result sends the updates that v2 requires with
it, so that one case serves both versions. `send_bare_result` sends only the response.
"""

from acp_harness.protocol import V1, V2
from acp_harness.wire.transcript import AGENT
from tests.rules.transcript_builder import (
    AGENT_CAPABILITIES,
    CLIENT_CAPABILITIES,
    INFO,
    OPTIONS,
    TranscriptBuilder,
    build_text_block,
)

REPLAY = {"type": "start"}
_DRAFT_CAPABILITIES = ("promptSuggestions", "archive", "fork")
_RENAMED_METHODS = {"authenticate": "auth/login", "logout": "auth/logout"}


def translate_capabilities(capabilities, *baseline):
    names = [
        name
        for name, path in V1.capability_paths.items()
        if path and V1.supports_feature(capabilities, name)
    ]
    translated = V2.build_capabilities([*baseline, *names])
    for group in ("session", "sessionCapabilities"):
        for name, value in (capabilities.get(group) or {}).items():
            if name in _DRAFT_CAPABILITIES:
                translated.setdefault("session", {})[name] = value
    return translated


def translate_payload(payload):
    """Renames the id keys of config options and auth methods."""
    payload = dict(payload)
    for key, id_key, defaults in (
        ("configOptions", "configId", {}),
        ("authMethods", "methodId", {"type": "agent"}),
    ):
        if payload.get(key):
            payload[key] = [
                defaults
                | {id_key if name == "id" else name: value for name, value in entry.items()}
                for entry in payload[key]
            ]
    return payload


class V2TranscriptBuilder(TranscriptBuilder):
    protocol = V2

    def send_call(self, method, *arguments, **params):
        return super().send_call(_RENAMED_METHODS.get(method, method), *arguments, **params)

    def send_initialize(self, version=2, capabilities=None, **extra):
        capabilities = translate_capabilities(CLIENT_CAPABILITIES | (capabilities or {}))
        return self.send_call(
            "initialize",
            **{"protocolVersion": version, "info": INFO, "capabilities": capabilities} | extra,
        )

    def send_initialize_result(self, version=2, capabilities=None, **extra):
        capabilities = translate_capabilities(
            AGENT_CAPABILITIES | (capabilities or {}), "session/new", "mcp.stdio"
        )
        return self.send_result(
            **{"protocolVersion": version, "info": INFO, "capabilities": capabilities} | extra
        )

    def find_pending_request(self, request_position=-1):
        sender, id = self.pending_requests[request_position]
        return next(
            entry.message
            for entry in reversed(self.entries)
            if entry.sender == sender
            and "method" in entry.message
            and entry.message.get("id", ...) == id
        )

    def send_bare_result(self, request_position=-1, /, **result):
        return super().send_result(request_position, **translate_payload(result))

    def send_result(self, request_position=-1, /, **result):
        request = self.find_pending_request(request_position)
        session = request["params"].get("sessionId")
        if request["method"] == "session/resume":
            if request["params"].get("replayFrom"):
                self.send_marker(session)
            self.send_state("idle", session=session)
        elif request["method"] == "session/set_config_option" and "configOptions" in result:
            self.send_update("config_option_update", session, **result)
        return self.send_bare_result(request_position, **result)

    def send_update(self, kind, /, session="s", **fields):
        return super().send_update(kind, session, **translate_payload(fields))

    def send_load(self, session="s", **params):
        return self.send_resume(session, **{"replayFrom": REPLAY} | params)

    def send_resume(self, session="s", **params):
        return self.send_in_session("session/resume", session, **{"cwd": "/work"} | params)

    def send_marker(self, session="s"):
        return self.send_update("replay_complete", session)

    def send_state(self, state, reason=None, session="s", **fields):
        return self.send_update(
            "state_update",
            session,
            state=state,
            **fields,
            **{"stopReason": reason} if reason else {},
        )

    def send_message(self, who="user_message", id="u", text="hi", session="s"):
        return self.send_update(who, session, messageId=id, content=[build_text_block(text)])

    def send_keyed_prompt(self, key="k", text="hi"):
        return self.send_in_session(
            "session/prompt", prompt=[build_text_block(text)], idempotencyKey=key
        )

    def accept_prompt(self, id="u", request_position=-1, **state_fields):
        """Sends the response, the user message and `running`."""
        params = self.find_pending_request(request_position)["params"]
        session = params["sessionId"]
        self.send_bare_result(request_position, messageId=id)
        self.send_update("user_message", session, messageId=id, content=params["prompt"])
        return self.send_state("running", session=session, **state_fields)

    def start_turn(self, client=None, agent=None, **result):
        return super().start_turn(client, agent, **result).accept_prompt()

    def end_turn(self, reason="end_turn", request_position=-1, **fields):
        """Accepts the prompt first, if it is still pending."""
        session = "s"
        if (
            self.pending_requests
            and (request := self.find_pending_request(request_position))["method"]
            == "session/prompt"
        ):
            session = request["params"]["sessionId"]
            self.accept_prompt(f"u{len(self.entries)}", request_position)
        return self.send_state("idle", reason, session, **fields)

    def send_chunk(self, who="agent_message", text="hi", **fields):
        return super().send_chunk(who, text, **{"messageId": "m"} | fields)

    def send_tool_call(self, id="t", status="completed", **fields):
        return self.send_tool_update(id, title="Tool", status=status, **fields)

    def send_terminal_update(self, id="x", **fields):
        return self.send_update("terminal_update", terminalId=id, **fields)

    def request_permission(self, session="s", options=OPTIONS, **tool):
        params = V2.build_permission_params(session, {"toolCallId": "t", **tool}, options)
        return self.send_call("session/request_permission", **params)

    def block_on_permission(self):
        return (
            self.send_tool_call(status="pending").send_state("requires_action").request_permission()
        )

    def withdraw_request(self, by=AGENT):
        id = next(id for sender, id in reversed(self.pending_requests) if sender == by)
        return self.send_call("$/cancel_request", by, requestId=id)

    def set_option(self, value="b", id="model", **params):
        return super().set_option(value, id, **{"type": "id"} | params)
