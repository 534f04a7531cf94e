"""Faults in cancelling a turn or a request."""

from collections.abc import Iterable

from acp_fake_agent.faults.hooks import (
    InterceptedMessage,
    on_call,
    on_client_response,
    on_error,
    on_request,
    on_result,
    on_update,
    register_overlay,
)
from acp_fake_agent.faults.overlay import Overlay
from acp_harness.wire import jsonrpc
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, RpcError
from acp_harness.wire.lazy_codec import encode
from acp_harness.wire.transcript import Message

RULE = "cancel.stop-reason"


def _add_cancelled_turn_fault(name: str, outcome: Message | RpcError, marker: str) -> None:
    """Declares a fault that ends a cancelled turn with `outcome` if it contained `marker`."""

    @on_request(name, "session/prompt")
    @on_call(name)
    def _record_marker(intercepted: InterceptedMessage) -> None:
        intercepted.fault_state[intercepted.session_id] = intercepted.fault_state.get(
            intercepted.session_id
        ) or marker in str(intercepted.message)

    @on_result(name, "session/prompt")
    def _replace_outcome(intercepted: InterceptedMessage) -> None:
        if (
            intercepted.fault_state.pop(intercepted.session_id, False)
            and intercepted.result.get("stopReason") == "cancelled"
        ):
            intercepted.replace_response(outcome)


_add_cancelled_turn_fault(f"{RULE}/streaming", {"stopReason": "end_turn"}, '"stall"')
_add_cancelled_turn_fault(RULE, {"stopReason": "end_turn"}, "request_permission")
_add_cancelled_turn_fault(f"{RULE}/retry", {"stopReason": "end_turn"}, '"fail"')
_add_cancelled_turn_fault(f"{RULE}/error", RpcError(INTERNAL_ERROR, "Aborted"), "")


@register_overlay(f"{RULE}/first-prompt")
class EarlyCancelErrorFault(Overlay):
    """Fails a turn whose cancel came in the same read, as if before the turn had been set up."""

    _read = b""

    def handle_input_bytes(self, data: bytes) -> Iterable[bytes]:
        self._read = data
        return (data,)

    def incoming(self, message: Message, request: Message | None) -> Iterable[Message]:
        if message.get("method") == "session/prompt":
            params = {"sessionId": message.get("params", {}).get("sessionId")}
            if encode(jsonrpc.build_notification("session/cancel", params)) in self._read:
                self.send(jsonrpc.build_error(message["id"], RpcError(INTERNAL_ERROR)))
                return ()
        return (message,)


@on_client_response("prompt.stop-reason/rejection", "session/request_permission")
def _record_rejection(intercepted: InterceptedMessage) -> None:
    chosen = intercepted.result.get("outcome", {}).get("optionId")
    kinds = [
        option["kind"] for option in intercepted.params["options"] if option["optionId"] == chosen
    ]
    intercepted.fault_state[intercepted.session_id] = kinds == ["reject_once"]


@on_result("prompt.stop-reason/rejection", "session/prompt")
def _end_rejected_turn_as_cancelled(intercepted: InterceptedMessage) -> None:
    if intercepted.fault_state.pop(intercepted.session_id, False):
        intercepted.result["stopReason"] = "cancelled"


@on_result("cancel.no-late-updates", "session/prompt")
def _send_late_update(intercepted: InterceptedMessage) -> None:
    if intercepted.result.get("stopReason") == "cancelled":
        intercepted.output_messages.append(intercepted.build_text_chunk("and one more thing"))


@on_request("cancel.stops-work", "session/cancel")
def _drop_cancel(intercepted: InterceptedMessage) -> None:
    intercepted.drop_message()


@on_error("cancel-request.answered")
def _replace_cancelled_error(intercepted: InterceptedMessage) -> None:
    if intercepted.error.get("code") == jsonrpc.REQUEST_CANCELLED:
        intercepted.replace_response(RpcError(INTERNAL_ERROR, "Aborted"))


@on_request("cancel-request.harmless", "$/cancel_request")
def _crash_on_cancel_request(intercepted: InterceptedMessage) -> None:
    intercepted.crash_process()


@on_update("prompt.stop-reason/rejection", "state_update")
def _end_rejected_work_as_cancelled(intercepted: InterceptedMessage) -> None:
    if intercepted.update.get("stopReason") and intercepted.fault_state.pop(
        intercepted.session_id, False
    ):
        intercepted.update["stopReason"] = "cancelled"
