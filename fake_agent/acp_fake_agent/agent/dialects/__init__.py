"""The default agent's behaviour in each ACP version. `initialize` selects one dialect."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from acp_fake_agent.agent.server import IncomingCall
from acp_fake_agent.agent.session import Session
from acp_harness.protocol import ProtocolVersion
from acp_harness.wire.transcript import Message

if TYPE_CHECKING:
    from acp_fake_agent.agent.default import DefaultAgent

COMMAND: Message = {"name": "echo", "description": "Say it back"}


class Dialect:
    """The parts of `agent` that depend on the protocol version."""

    protocol: ProtocolVersion
    capabilities: Message
    """The capabilities that the agent advertises unless the scenario sets others."""
    handlers: Mapping[str, Callable[[IncomingCall], Any]]
    """The handlers of the requests that only this version has, or that it serves differently."""

    def __init__(self, agent: "DefaultAgent") -> None:
        self.agent = agent

    def is_valid_id(self, request_id: Any) -> bool:
        raise NotImplementedError

    def validate_call(self, call: IncomingCall) -> None:
        """Raise `RpcError` for a call that passes the schema but breaks a rule of this version."""

    def build_auth_method(self, method_id: str, method_type: str, **fields: Any) -> Message:
        raise NotImplementedError

    def build_setup_result(self, session: Session) -> Message:
        """Return the fields that every session setup response has."""
        raise NotImplementedError

    def handle_session_opened(self, session: Session, call: IncomingCall) -> None:
        """Called before the response to `call`, which made `session` active."""

    def stop_session_work(self, session: Session, *, is_closing: bool) -> None:
        """Called before the running turn of `session` is cancelled."""

    def convert_update(self, update: Message) -> Iterable[Message]:
        """Return the updates to send for `update`. Steps and stored history use v1's shapes."""
        return (update,)


def create_dialect(version: int, agent: "DefaultAgent") -> Dialect:
    """Import only the dialect of `version`, to keep the start fast."""
    if version == 2:
        from acp_fake_agent.agent.dialects.v2 import V2Dialect

        return V2Dialect(agent)
    from acp_fake_agent.agent.dialects.v1 import V1Dialect

    return V1Dialect(agent)
