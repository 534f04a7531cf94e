"""Faults with stored sessions: loading, resuming, listing, naming and deleting."""

import os

from acp_fake_agent.faults.hooks import (
    InterceptedMessage,
    add_error_fault,
    on_request,
    on_result,
    on_update,
)
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, NOT_FOUND, RpcError

add_error_fault("load.replays-all/lost", "session/load", NOT_FOUND)
add_error_fault("resume.succeeds", "session/resume", NOT_FOUND)
add_error_fault("list.succeeds/error", "session/list", INTERNAL_ERROR)


def _add_withheld_replay_fault(name: str, *kinds: str, until_after: bool = False) -> None:
    """Declares a fault that omits `kinds` from a replay, or with `until_after` delays them."""

    @on_request(name, "session/load")
    def _start_withholding(intercepted: InterceptedMessage) -> None:
        intercepted.fault_state[intercepted.session_id] = []

    @on_update(name, *kinds)
    def _withhold_update(intercepted: InterceptedMessage) -> None:
        if intercepted.session_id in intercepted.fault_state:
            intercepted.fault_state[intercepted.session_id].append(intercepted.message)
            intercepted.drop_message()

    @on_result(name, "session/load")
    def _stop_withholding(intercepted: InterceptedMessage) -> None:
        held = intercepted.fault_state.pop(intercepted.session_id, [])
        intercepted.output_messages += held if until_after else []


_add_withheld_replay_fault("load.replays-all/nothing")
_add_withheld_replay_fault("load.replays-all/no-user", "user_message_chunk")
_add_withheld_replay_fault("load.replays-all/no-tools", "tool_call", "tool_call_update")
_add_withheld_replay_fault("load.replay-first/all", until_after=True)
_add_withheld_replay_fault(
    "load.replay-first/tools", "tool_call", "tool_call_update", until_after=True
)


@on_request("load.replays-all/notice", "session/load")
@on_request("path.absolute/replay", "session/load")
def _record_load(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.session_id] = "replayed"


@on_update("path.absolute/replay", "tool_call_update")
def _replay_relative_path(intercepted: InterceptedMessage) -> None:
    for part in intercepted.update.get("content") or ():
        if intercepted.session_id in intercepted.fault_state and "path" in part:
            part["path"] = os.path.basename(part["path"])


@on_update("load.replays-all/notice", "user_message_chunk")
def _replay_notice(intercepted: InterceptedMessage) -> None:
    if intercepted.session_id in intercepted.fault_state:
        notice = intercepted.build_update("notice", severity="info", title="An earlier notice")
        intercepted.output_messages.append(notice)


@on_result("resume.no-replay", "session/resume")
def _replay_on_resume(intercepted: InterceptedMessage) -> None:
    intercepted.output_messages.insert(0, intercepted.build_text_chunk("As I was saying"))


@on_result("list.succeeds/date", "session/list")
def _send_invalid_timestamp(intercepted: InterceptedMessage) -> None:
    for entry in intercepted.result.get("sessions", ()):
        entry["updatedAt"] = "yesterday"


@on_request("list.cwd-filter", "session/list")
def _ignore_cwd_filter(intercepted: InterceptedMessage) -> None:
    intercepted.params.pop("cwd", None)


@on_request("list.bad-cursor", "session/list")
def _ignore_cursor(intercepted: InterceptedMessage) -> None:
    intercepted.params.pop("cursor", None)


@on_request("delete.unlisted", "session/delete")
def _acknowledge_without_deleting(intercepted: InterceptedMessage) -> None:
    intercepted.send_result()


@on_request("delete.idempotent", "session/delete")
def _reject_second_delete(intercepted: InterceptedMessage) -> None:
    if intercepted.session_id in intercepted.fault_state:
        intercepted.send_error(NOT_FOUND)
    intercepted.fault_state[intercepted.session_id] = "deleted"


@on_request("title.set", "session/set_title")
def _acknowledge_without_renaming(intercepted: InterceptedMessage) -> None:
    intercepted.send_result(title=intercepted.params.get("title"))


@on_request("title.set/inactive", "session/close", "session/set_title")
def _reject_closed_session(intercepted: InterceptedMessage) -> None:
    if intercepted.message["method"] == "session/close":
        intercepted.fault_state[intercepted.session_id] = "closed"
    elif intercepted.session_id in intercepted.fault_state:
        intercepted.send_error(NOT_FOUND)


@on_result("title.set/replaced", "session/set_title")
def _record_title(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.session_id] = "renamed"


@on_request("title.set/replaced", "session/prompt")
def _generate_new_title(intercepted: InterceptedMessage) -> None:
    if intercepted.session_id in intercepted.fault_state:
        intercepted.fault_state[intercepted.session_id] = "generated"


@on_result("title.set/replaced", "session/list")
def _list_generated_title(intercepted: InterceptedMessage) -> None:
    for entry in intercepted.result.get("sessions", ()):
        if intercepted.fault_state.get(entry["sessionId"]) == "generated":
            entry["title"] = "Generated"


@on_request("list.succeeds/one-directory", "session/list")
def _default_to_root_directory(intercepted: InterceptedMessage) -> None:
    intercepted.params.setdefault("cwd", "/")


add_error_fault(
    "sysprompt.append/resume",
    "session/resume",
    INTERNAL_ERROR,
    lambda intercepted: intercepted.params.get("systemPrompt"),
)
add_error_fault(
    "roots.accepted/load",
    "session/load",
    INTERNAL_ERROR,
    lambda intercepted: intercepted.params.get("additionalDirectories"),
)


@on_request("sysprompt.rejects/v2-resumes", "session/resume")
def _resume_without_system_prompt(intercepted: InterceptedMessage) -> None:
    if prompt := intercepted.params.pop("systemPrompt", None):
        is_valid = prompt["mode"] == "append" and prompt["content"][0]["type"] == "text"
        intercepted.fault_state[intercepted.message["id"]] = is_valid


@on_result("sysprompt.rejects/v2-resumes", "session/resume")
def _reject_after_resuming(intercepted: InterceptedMessage) -> None:
    if not intercepted.fault_state.pop(intercepted.message["id"], True):
        intercepted.replace_response(RpcError(INVALID_PARAMS))
