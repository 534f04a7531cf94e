"""Declaring a fault as one or more small hooks.

    @on_result("init.info", "initialize")
    def _omit_agent_info(intercepted: InterceptedMessage) -> None:
        intercepted.result.pop("agentInfo", None)

A fault is named for the rule that it breaks, with `/variant` where a rule has several. A variant
that starts with `v2` breaks a shared rule in ACP v2. Hooks under one name make up one fault, and
share `intercepted.fault_state`.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeAlias, TypeVar

from acp_fake_agent.faults.overlay import Overlay
from acp_harness.protocol.builders import build_text_block, build_update, build_update_notification
from acp_harness.wire import jsonrpc
from acp_harness.wire.json_access import get_object
from acp_harness.wire.jsonrpc import RpcError, get_message_kind
from acp_harness.wire.transcript import Message

FAULTS: dict[str, Callable[[], Overlay]] = {}


class InterceptedMessage:
    """A message in transit. A hook may modify it in place, or replace `output_messages`."""

    def __init__(self, fault: "_HookOverlay", message: Message, request: Message | None) -> None:
        self.fault = fault
        self.fault_state = fault.fault_state
        self.message = message
        self.output_messages: list[Any] = [message]
        self.params = get_object((request or message), "params")
        """For a response, the params of its request."""
        self.result = get_object(message, "result")
        self.error = get_object(message, "error")
        self.update = get_object(self.params, "update")
        self.session_id: Any = self.params.get("sessionId")

    def drop_message(self) -> None:
        self.output_messages = []

    def send_error(self, code: int) -> None:
        """Drop the client's request and respond to it with error `code`."""
        self.drop_message()
        self.fault.send(jsonrpc.build_error(self.message["id"], RpcError(code)))

    def send_result(self, **result: Any) -> None:
        """Drop the client's request and respond to it with `result`."""
        self.drop_message()
        self.fault.send(jsonrpc.build_result(self.message["id"], result))

    def replace_response(self, outcome: Message | RpcError) -> None:
        """Replace the response with one that carries `outcome`, a result or an error."""
        if isinstance(outcome, RpcError):
            self.output_messages = [jsonrpc.build_error(self.message["id"], outcome)]
        else:
            self.output_messages = [jsonrpc.build_result(self.message["id"], outcome)]

    def crash_process(self) -> None:
        self.drop_message()
        self.fault.link.queue_exit(1)

    def build_update(self, kind: str, **fields: Any) -> Message:
        """Return a `session/update` of `kind` for the same session."""
        return build_update_notification(self.session_id, build_update(kind, **fields))

    def insert_update(self, kind: str, **fields: Any) -> None:
        """Send an update of the same session ahead of the message."""
        self.output_messages.insert(-1, self.build_update(kind, **fields))

    def append_update(self, kind: str, **fields: Any) -> None:
        """Send an update of the same session after the message."""
        self.output_messages.append(self.build_update(kind, **fields))

    def build_text_chunk(self, text: str, kind: str = "agent_message_chunk") -> Message:
        """Return a text chunk for the same session."""
        return self.build_update(kind, content=build_text_block(text))


Hook: TypeAlias = Callable[[InterceptedMessage], object]
Key: TypeAlias = tuple[str, str]
OverlayClass = TypeVar("OverlayClass", bound=type[Overlay])

_HOOKS: dict[str, dict[Key, Hook]] = {}


class _HookOverlay(Overlay):
    def __init__(self, hooks: dict[Key, Hook]) -> None:
        super().__init__()
        self.fault_state: dict[Any, Any] = {}
        self._hooks = hooks

    def incoming(self, message: Message, request: Message | None) -> Iterable[Message]:
        event = "request" if request is None else "reply"
        return self._run_hooks([(event, (request or message).get("method", ""))], message, request)

    def outgoing(self, message: Message, request: Message | None) -> Iterable[Message | bytes]:
        return self._run_hooks(_get_outgoing_keys(message, request), message, request)

    def _run_hooks(
        self, keys: Iterable[Key], message: Message, request: Message | None
    ) -> list[Any]:
        intercepted = InterceptedMessage(self, message, request)
        for event, subject in keys:
            if hook := self._hooks.get((event, str(subject))) or self._hooks.get((event, "*")):
                hook(intercepted)
        return intercepted.output_messages


def _get_outgoing_keys(message: Message, request: Message | None) -> Iterator[Key]:
    if get_message_kind(message) == "response":
        yield "error" if "error" in message else "result", (request or {}).get("method", "")
    elif message.get("method") == "session/update":
        update = get_object(message, "params", "update")
        yield "update", update.get("sessionUpdate", "")
    else:
        yield "call", message.get("method", "")


def _register_hook(event: str, name: str, *subjects: str) -> Callable[[Hook], Hook]:
    def register_fault(hook: Hook) -> Hook:
        hooks = _HOOKS.setdefault(name, {})
        hooks.update({(event, subject): hook for subject in subjects or ("*",)})
        FAULTS[name] = partial(_HookOverlay, hooks)
        return hook

    return register_fault


# Each takes a fault's name, and then the methods or update kinds that it is for (default: all).
on_request = partial(_register_hook, "request")
"""A request or notification from the client."""
on_client_response = partial(_register_hook, "reply")
"""The client's response to a request of the agent."""
on_result = partial(_register_hook, "result")
on_error = partial(_register_hook, "error")
on_update = partial(_register_hook, "update")
on_call = partial(_register_hook, "call")
"""Any other request or notification from the agent."""


def register_overlay(name: str) -> Callable[[OverlayClass], OverlayClass]:
    """Register a whole `Overlay`, for a fault that works on bytes."""

    def register_fault(cls: OverlayClass) -> OverlayClass:
        FAULTS[name] = cls
        return cls

    return register_fault


def add_error_fault(
    name: str, method: str, code: int, predicate: Hook = lambda intercepted: True
) -> None:
    """Declare a fault that responds to `method` with error `code` if `predicate` holds."""

    @on_request(name, method)
    def _reject_request(intercepted: InterceptedMessage) -> None:
        if predicate(intercepted):
            intercepted.send_error(code)


def add_assumed_capability_fault(name: str, **capabilities: Any) -> None:
    """Declare a fault that assumes that the client advertised `capabilities`."""

    @on_request(name, "initialize")
    def _add_capabilities(intercepted: InterceptedMessage) -> None:
        offered = get_object(intercepted.params, "clientCapabilities")
        intercepted.params["clientCapabilities"] = offered | capabilities


def get_rule_id(name: str) -> str:
    """Return the id of the rule that the fault `name` violates."""
    return name.partition("/")[0]
