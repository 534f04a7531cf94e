"""The JSON-RPC layer of a scripted agent: dispatch, requests to the client, and startup steps."""

import re
from collections.abc import Callable, Mapping
from types import GeneratorType
from typing import Any, TypeAlias

from acp_fake_agent.runtime.stdio import Behavior
from acp_fake_agent.runtime.tasks import Task, TaskGenerator, Wait
from acp_fake_agent.scenario.model import Scenario
from acp_fake_agent.scenario.steps import Step
from acp_fake_agent.scenario_context import ScenarioContext
from acp_harness.wire import jsonrpc
from acp_harness.wire.json_access import get_text
from acp_harness.wire.jsonrpc import RpcError
from acp_harness.wire.request_tracker import RequestTracker
from acp_harness.wire.transcript import Junk, Message

_TRACEPARENT = "00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}"


class RequestCancelledError(Exception):
    """The client sent `$/cancel_request` for the call that is being served."""


class PendingRequest:
    """A request to the client. `response` is None until the response arrives."""

    def __init__(self, id: int) -> None:
        self.id = id
        self.response: Message | None = None

    def wait_for_response(self) -> TaskGenerator[Message]:
        while self.response is None:
            yield Wait(lambda: self.response)
        return self.response

    def wait_for_result(self) -> TaskGenerator[Any]:
        """Return the result, or raise `RpcError` for an error response."""
        response = yield from self.wait_for_response()
        if "error" in response:
            raise RpcError(jsonrpc.INTERNAL_ERROR, f"The client refused: {response['error']}")
        return response.get("result")


class IncomingCall:
    """A call from the client, while it is being served."""

    def __init__(self, message: Message) -> None:
        self.id: Any = message.get("id")
        self.is_request = "id" in message
        self.method: str = message["method"]
        self.params: Any = {} if message.get("params") is None else message["params"]
        self.task: Task
        self.after_response: list[Callable[[], object]] = []
        """Callbacks to run once a result has been sent."""

    def build_trace_context(self) -> Message:
        """Return the `_meta` field that echoes the call's W3C `traceparent`, if it is valid."""
        traceparent = get_text(self.params, "_meta", "traceparent")
        is_valid = traceparent and re.fullmatch(_TRACEPARENT, traceparent)
        return {"_meta": {"traceparent": traceparent}} if is_valid else {}


Handler: TypeAlias = Callable[[IncomingCall], Any]
"""Returns the call's result, or a generator that returns it."""


class RpcServer(Behavior):
    """Dispatches each call to its handler, in a task of its own."""

    request_handlers: Mapping[str, Handler]
    notification_handlers: Mapping[str, Handler]

    def __init__(self, script: ScenarioContext) -> None:
        self.script = script
        self._serving = RequestTracker[Task]()
        self._pending = RequestTracker[PendingRequest]()
        self._next_id = 0
        self._deferred_input: list[Message | Junk] | None = None

    @property
    def scenario(self) -> Scenario:
        return self.script.scenario

    def handle_start(self) -> None:
        if self.scenario.startup:
            self._deferred_input = []
            self.link.start_task(self._run_startup_steps())

    def handle_input(self, item: Message | Junk) -> None:
        if self._deferred_input is not None:
            self._deferred_input.append(item)
        elif isinstance(item, Junk):
            self.handle_invalid_message(item)
        elif "method" not in item and ("result" in item or "error" in item):
            if pending := self._pending.pop(item.get("id")):
                pending.response = item
        elif not self.is_call(item):
            self.handle_invalid_message(item)
        else:
            call = IncomingCall(item)
            call.task = self.link.start_task(
                self._handle_request(call) if "id" in item else self._handle_notification(call)
            )
            call.task.advance_generator()

    def handle_eof(self) -> None:
        if "eof" in self.scenario.ignore:
            return
        if self._deferred_input and all(step.name != "hang" for step in self.scenario.startup):
            # A client that writes and closes stdin at once still gets its responses.
            self.link.call_later(0.01, self.handle_eof)
        else:
            super().handle_eof()

    def is_call(self, message: Message) -> bool:
        """Return whether `message` is a request or notification with a usable envelope."""
        raise NotImplementedError

    def handle_invalid_message(self, item: Message | Junk) -> None:
        """Handle a line that is neither a call nor a response."""

    def validate_call(self, call: IncomingCall, *, known: bool) -> None:
        """Raise `RpcError` to reject `call` before dispatch.

        `known` tells whether it has a handler.
        """
        raise NotImplementedError

    def run_hook_steps(
        self, call: IncomingCall, result: Any, steps: list[Step]
    ) -> TaskGenerator[None]:
        """Execute the scenario's `before` or `after` steps for `call`."""
        raise NotImplementedError

    def send_request(self, method: str, params: Any) -> PendingRequest:
        """Send a request to the client without waiting for its response."""
        pending = PendingRequest(self._next_id)
        self._pending.add(pending.id, pending)
        self._next_id += 1
        self.link.send_message(jsonrpc.request(pending.id, method, params))
        return pending

    def cancel_request(self, call: IncomingCall) -> None:
        if task := self._serving.get(call.params.get("requestId")):
            task.advance_generator(RequestCancelledError())

    def _run_startup_steps(self) -> TaskGenerator[None]:
        from acp_fake_agent.steps.executor import StepExecutor

        yield from StepExecutor(self.link, "").execute_steps(self.scenario.startup)
        deferred, self._deferred_input = self._deferred_input or [], None
        for item in deferred:
            self.handle_input(item)

    def _handle_notification(self, call: IncomingCall) -> TaskGenerator[None]:
        try:
            if call.method in self.notification_handlers or call.method in self.scenario.after:
                yield from self._invoke_handler(call, self.notification_handlers)
                yield from self._run_after_hooks(call, None)
        except RpcError:
            return  # A notification never gets a response, even if it is invalid.

    def _handle_request(self, call: IncomingCall) -> TaskGenerator[None]:
        self._serving.add(call.id, call.task)
        try:
            result = yield from self._invoke_handler(call, self.request_handlers)
        except RpcError as error:
            self.link.send_message(jsonrpc.build_error(call.id, error))
            return
        finally:
            self._serving.remove(call.id, call.task)
        self.link.send_message(jsonrpc.build_result(call.id, result))
        yield from self._run_after_hooks(call, result)

    def _run_after_hooks(self, call: IncomingCall, result: Any) -> TaskGenerator[None]:
        for action in call.after_response:
            action()
        if steps := self.scenario.after.get(call.method):
            try:
                yield from self.run_hook_steps(call, result, steps)
            except (RpcError, OSError, ValueError) as error:
                self.link.queue_stderr(f"acp-fake-agent: after {call.method}: {error}\n")

    def _invoke_handler(
        self, call: IncomingCall, handlers: Mapping[str, Handler]
    ) -> TaskGenerator[Any]:
        try:
            self.script.reload_scenario()
            results, before = self.scenario.results, self.scenario.before.get(call.method)
            self.validate_call(call, known=call.method in handlers or call.method in results)
            needs_session = call.method == "session/new"  # Its steps need the session.
            if before and not needs_session:
                yield from self.run_hook_steps(call, None, before)
            result = handlers[call.method](call) if call.method in handlers else None
            if isinstance(result, GeneratorType):
                result = yield from result
            if before and needs_session:
                yield from self.run_hook_steps(call, result, before)
        except RequestCancelledError:
            raise RpcError(jsonrpc.REQUEST_CANCELLED) from None
        except (OSError, ValueError) as error:  # Such as a full disk, or NUL in a path.
            raise RpcError(jsonrpc.INTERNAL_ERROR, data={"details": str(error)}) from None
        return results.get(call.method, result)
