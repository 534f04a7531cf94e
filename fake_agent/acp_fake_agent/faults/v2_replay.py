"""Faults of ACP v2 in `session/resume` and its replay."""

from collections.abc import Callable

from acp_fake_agent.faults.hooks import (
    Hook,
    InterceptedMessage,
    add_error_fault,
    on_error,
    on_request,
    on_result,
    on_update,
)
from acp_harness.protocol.builders import build_text_block
from acp_harness.wire.json_access import get_array, get_text
from acp_harness.wire.jsonrpc import INTERNAL_ERROR


def _hook_replayed_update(name: str, *kinds: str) -> Callable[[Hook], Hook]:
    """Like `on_update`, between a request for a replay and its marker."""

    @on_request(name, "session/resume")
    def _start_replay(intercepted: InterceptedMessage) -> None:
        if intercepted.params.get("replayFrom"):
            intercepted.fault_state[intercepted.session_id] = []

    @on_update(name, "replay_complete")
    def _end_replay(intercepted: InterceptedMessage) -> None:
        intercepted.output_messages += intercepted.fault_state.pop(intercepted.session_id, [])

    def register_fault(hook: Hook) -> Hook:
        on_update(name, *kinds)(
            lambda intercepted: (
                intercepted.session_id in intercepted.fault_state and hook(intercepted)
            )
        )
        return hook

    return register_fault


add_error_fault(
    "load.replays-all/v2-error",
    "session/resume",
    INTERNAL_ERROR,
    lambda intercepted: intercepted.params.get("replayFrom"),
)


@on_update("replay.complete", "replay_complete")
@_hook_replayed_update("load.replays-all/v2")
def _drop_update(intercepted: InterceptedMessage) -> None:
    intercepted.drop_message()


@_hook_replayed_update("load.replay-first/v2", "user_message")
def _delay_until_after_marker(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.session_id].append(intercepted.message)
    intercepted.drop_message()


@_hook_replayed_update("replay.history-only", "user_message")
def _replay_state(intercepted: InterceptedMessage) -> None:
    intercepted.append_update("state_update", state="running")


@_hook_replayed_update("replay.chunks-cleared", "user_message")
def _replay_as_chunks(intercepted: InterceptedMessage) -> None:
    intercepted.output_messages = [
        intercepted.build_update(
            "user_message_chunk", messageId=intercepted.update["messageId"], content=block
        )
        for block in get_array(intercepted.update, "content")
    ]


@_hook_replayed_update("replay.message-ids", "user_message", "user_message_chunk")
def _change_message_id(intercepted: InterceptedMessage) -> None:
    intercepted.update["messageId"] += "-replayed"


@on_request("resume.state", "session/resume")
def _record_resume(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.session_id] = "resuming"


@on_update("resume.state", "state_update")
def _drop_snapshot(intercepted: InterceptedMessage) -> None:
    if intercepted.fault_state.pop(intercepted.session_id, None):
        intercepted.drop_message()


@on_result("resume.no-replay/v2", "session/resume")
def _replay_without_request(intercepted: InterceptedMessage) -> None:
    if not intercepted.params.get("replayFrom"):
        intercepted.insert_update(
            "user_message", messageId="old", content=[build_text_block("Earlier")]
        )


@on_request("resume.bad-cursor", "session/resume")
def _ignore_unknown_cursor(intercepted: InterceptedMessage) -> None:
    if get_text(intercepted.params, "replayFrom", "type") != "start":
        intercepted.params.pop("replayFrom", None)


@on_error("resume.failure", "session/resume")
def _send_state_after_error(intercepted: InterceptedMessage) -> None:
    intercepted.append_update("state_update", state="idle")


@on_result("replay.message-ids/restart", "session/new")
def _record_own_session(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.result.get("sessionId")] = "created"


@on_update("replay.message-ids/restart", "user_message", "user_message_chunk")
def _change_stored_message_id(intercepted: InterceptedMessage) -> None:
    if intercepted.session_id not in intercepted.fault_state:
        _change_message_id(intercepted)


@on_update("replay.complete/overlap", "replay_complete")
def _record_marker(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.session_id] = "replayed"


@on_request("replay.complete/overlap", "session/resume")
def _reject_further_replay(intercepted: InterceptedMessage) -> None:
    if intercepted.session_id in intercepted.fault_state:
        intercepted.send_error(INTERNAL_ERROR)


@on_result("session.initial-state", "session/resume")
def _omit_commands(intercepted: InterceptedMessage) -> None:
    intercepted.result.pop("availableCommands", None)


@on_result("session.initial-state/state", "session/new")
def _report_state_only_before_response(intercepted: InterceptedMessage) -> None:
    intercepted.session_id = intercepted.result["sessionId"]
    intercepted.insert_update("state_update", state="running", background=[])


add_error_fault("resume.succeeds/v2", "session/resume", INTERNAL_ERROR)


@on_update("replay.history-only/notice", "replay_complete")
def _send_notice_before_marker(intercepted: InterceptedMessage) -> None:
    intercepted.insert_update("notice", severity="info", title="Restored")
