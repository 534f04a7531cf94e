"""The default agent: it has every capability and breaks no rule, in each protocol version."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from acp_fake_agent.agent import params
from acp_fake_agent.agent.dialects import create_dialect
from acp_fake_agent.agent.lifecycle import LifecycleAgent
from acp_fake_agent.agent.server import Handler, IncomingCall
from acp_fake_agent.agent.session import Session
from acp_fake_agent.scenario_context import ScenarioContext
from acp_harness.protocol import VERSIONS
from acp_harness.wire import jsonrpc
from acp_harness.wire.json_access import get_integer, get_nested
from acp_harness.wire.jsonrpc import RpcError
from acp_harness.wire.transcript import AGENT, CLIENT, Junk, Message

if TYPE_CHECKING:
    from acp_fake_agent.agent.turns.base import Turn

LOGIN_METHOD_ID = "fake-login"
UNSUPPORTED_VERSION = -32022


class DefaultAgent(LifecycleAgent):
    """Adds envelope validation, version negotiation and login to the session methods."""

    def __init__(self, script: ScenarioContext) -> None:
        super().__init__(script)
        self._select_dialect(min(script.protocol_versions))
        self.notification_handlers = {
            "session/cancel": self.cancel_turn,
            "$/cancel_request": self.cancel_request,
        }

    def create_turn(self, session: Session, request_id: Any) -> "Turn":
        from acp_fake_agent.agent.turns.default import DefaultTurn

        return DefaultTurn(self, session, request_id)

    def is_call(self, message: Message) -> bool:
        return (
            message.get("jsonrpc") == jsonrpc.VERSION
            and isinstance(message.get("method"), str)
            and ("id" not in message or self.dialect.is_valid_id(message["id"]))
        )

    def handle_invalid_message(self, item: Message | Junk) -> None:
        request_id, code = None, jsonrpc.INVALID_REQUEST
        if isinstance(item, Junk):
            if item.reason in ("blank", "unended"):
                return
            code = jsonrpc.PARSE_ERROR if item.reason in ("not-json", "not-utf8") else code
        elif jsonrpc.get_message_kind(item) in ("notification", "response"):
            return
        elif isinstance(item.get("method"), str) and self.dialect.is_valid_id(item["id"]):
            request_id = item["id"]
        self.link.send_message(jsonrpc.build_error(request_id, RpcError(code)))

    def validate_call(self, call: IncomingCall, *, known: bool) -> None:
        if self.client is None and call.method != "initialize":
            raise RpcError(jsonrpc.INVALID_REQUEST, data={"message": "initialize comes first"})
        self.dialect.validate_call(call)
        if not known:
            raise RpcError(jsonrpc.METHOD_NOT_FOUND, data={"method": call.method})
        if call.method != "initialize":  # Its schema depends on the version that it selects.
            params.validate_params(self.protocol, call.method, call.params)
        ends_work = call.method in ("session/cancel", "session/close")
        if call.method.startswith("session/") and not (self.script.logged_in or ends_work):
            raise RpcError(jsonrpc.AUTH_REQUIRED)

    def convert_update(self, update: Message) -> Iterable[Message]:
        return self.dialect.convert_update(update)

    def _select_dialect(self, version: int) -> None:
        self.dialect = create_dialect(version, self)
        self.protocol = self.dialect.protocol
        handlers: dict[str, Handler] = {
            "initialize": self._handle_initialize,
            self.protocol.login_method: self._log_in,
            self.protocol.logout_method: partial(self._set_logged_in, False),
            "auth/status": self._get_auth_status,
        }
        self.request_handlers = (
            handlers | self.build_session_handlers() | dict(self.dialect.handlers)
        )

    def _handle_initialize(self, call: IncomingCall) -> Message:
        version = self._negotiate_version(call.params)
        if version == call.params["protocolVersion"]:  # A newer client's params may differ.
            params.validate_params(VERSIONS[version], call.method, call.params)
        self._select_dialect(version)
        self.client = self.protocol.get_capabilities(CLIENT, call.params)
        build_method = self.dialect.build_auth_method
        methods = [
            build_method(
                LOGIN_METHOD_ID, "agent", name="Fake login", description="Succeeds at once"
            )
        ]
        if self.supports_feature("auth.terminal"):
            methods.append(
                build_method("fake-terminal", "terminal", name="Log in", args=["--login"])
            )
        info = {"name": "acp-fake-agent", "version": "1"}
        return self.protocol.build_initialize_payload(
            AGENT, self._build_capabilities(), info, authMethods=methods
        )

    def _negotiate_version(self, initialize_params: Any) -> int:
        """Return the highest served version that does not exceed the requested one."""
        requested = get_nested(initialize_params, "protocolVersion")
        if type(requested) is not int or not 0 <= requested < 2**16:
            raise params.build_invalid_params_error("protocolVersion: expected 0 to 65535")
        served = self.script.protocol_versions
        if "initialize" in self.scenario.results:  # Keep to the version that the client is told.
            scripted = get_integer(self.scenario.results, "initialize", "protocolVersion")
            return scripted if scripted in served else min(served)
        candidates = [version for version in served if version <= requested]
        if (
            not candidates and 1 not in served
        ):  # Only v1 answers a lower offer with its own version.
            data = {"requested": requested, "supported": sorted(served)}
            raise RpcError(UNSUPPORTED_VERSION, "Unsupported protocol version", data)
        return max(candidates, default=1)

    def _build_capabilities(self) -> Message:
        """Return the scenario's capabilities, converted if they are written for another version."""
        scripted = self.scenario.capabilities
        if scripted is None:
            return self.dialect.capabilities
        source = VERSIONS[2 if "session" in scripted else 1]
        if source is self.protocol:
            return scripted
        names = [
            name for name in source.capability_paths if source.supports_feature(scripted, name)
        ]
        return self.protocol.build_capabilities(["session/new", *names])

    def _log_in(self, call: IncomingCall) -> Message:
        if call.params["methodId"] != LOGIN_METHOD_ID:
            raise params.build_invalid_params_error(f"methodId must be {LOGIN_METHOD_ID}")
        return self._set_logged_in(True, call)

    def _get_auth_status(self, call: IncomingCall) -> Message:
        if not self.script.logged_in:
            return {"state": "unauthenticated"}
        return {"state": "authenticated", "accounts": [{"label": "Fake account", "active": True}]}

    def _set_logged_in(self, logged_in: bool, call: IncomingCall) -> Message:
        changed, self.script.logged_in = self.script.logged_in != logged_in, logged_in
        if changed and self.scenario.capabilities is None:
            update = jsonrpc.build_notification("auth/status_update", self._get_auth_status(call))
            call.after_response.append(lambda: self.link.send_message(update))
        return {}
