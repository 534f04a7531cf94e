"""v2 traffic without findings, and the selection of the protocol version."""

import pytest

from acp_harness.rules import NONEXISTENT_MARKER, check
from acp_harness.wire.transcript import CLIENT
from tests.rules.transcript_builder import INFO, TranscriptBuilder, build_text_block
from tests.rules.v2_builder import V2TranscriptBuilder

TOOL = {"type": "tool_call", "toolCallId": "t"}
TERMINAL = {"type": "terminal", "terminalId": "x"}

LEGAL = {
    "user message before the response": lambda t: (
        t.open_session()
        .send_prompt()
        .send_message()
        .send_result(messageId="u")
        .send_state("running")
        .end_turn()
    ),
    "whole turn before the response": lambda t: (
        t.open_session()
        .send_prompt()
        .send_message()
        .send_state("running")
        .send_chunk()
        .send_state("idle", "end_turn")
        .send_result(messageId="u")
    ),
    "running before a user message of chunks": lambda t: (
        t.open_session()
        .send_prompt()
        .send_state("running")
        .send_chunk("user_message", "h", messageId="u")
        .send_chunk("user_message", "i", messageId="u")
        .send_result(messageId="u")
        .end_turn()
    ),
    "repeated idle, with and without a stop reason": lambda t: (
        t.start_turn().end_turn().send_state("idle", "end_turn").send_state("idle")
    ),
    "unknown state": lambda t: (
        t.start_turn()
        .send_state("unknown")
        .send_state("running")
        .send_state("unknown")
        .send_state("idle")
    ),
    "custom state": lambda t: t.start_turn().send_state("_thinking").end_turn(),
    "resume repeats an old stop reason": lambda t: (
        t.start_turn()
        .send_cancel()
        .end_turn("cancelled")
        .send_resume()
        .send_state("idle", "cancelled")
        .send_bare_result()
        .send_prompt()
        .end_turn()
    ),
    "running again after a cancel": lambda t: (
        t.start_turn()
        .block_on_permission()
        .send_cancel()
        .withdraw_request()
        .select_option(None)
        .send_state("running")
        .send_tool_update(status="failed")
        .end_turn("cancelled")
    ),
    "two prompts share one idle": lambda t: (
        t.start_turn().send_prompt().accept_prompt("v").end_turn()
    ),
    "held prompt until the cancel": lambda t: (
        t.start_turn().send_prompt().send_cancel().send_error(-32800).end_turn("cancelled")
    ),
    "held prompt withdrawn": lambda t: (
        t.start_turn().send_prompt().withdraw_request(CLIENT).send_error(-32800).end_turn()
    ),
    "held prompt answered after the close": lambda t: (
        t.start_turn()
        .send_prompt()
        .send_in_session("session/close")
        .send_state("idle", "cancelled")
        .send_result()
        .send_error(-32800)
    ),
    "user and agent message share an id": lambda t: (
        t.start_turn()
        .send_chunk(messageId="u")
        .send_chunk("agent_thought", messageId="u")
        .end_turn()
    ),
    "tool call first seen in a subject": lambda t: (
        t.start_turn()
        .send_state("requires_action")
        .request_permission(title="Tool")
        .select_option()
        .send_state("running")
        .send_tool_update(status="in_progress")
        .send_tool_update(status="completed")
        .end_turn()
    ),
    "terminal with only an id, and an empty exit status": lambda t: (
        t.start_turn().send_terminal_update().send_terminal_update(exitStatus={}).end_turn()
    ),
    "session info without a field": lambda t: t.open_session().send_update("session_info_update"),
    "updates after idle": lambda t: (
        t.start_turn()
        .send_chunk()
        .end_turn()
        .send_update("usage_update", used=1)
        .send_update("session_info_update", title="A")
        .send_message("agent_message", "m")
    ),
    "updates between the marker and the response": lambda t: (
        t.add_handshake()
        .send_load()
        .send_message()
        .send_marker()
        .send_update("usage_update", used=1)
        .send_state("idle")
        .send_update("available_commands_update", availableCommands=[])
        .send_bare_result()
    ),
    "cancelled live and failed in the replay": lambda t: (
        t.start_turn()
        .send_tool_call(status="pending")
        .send_cancel()
        .send_tool_update(status="cancelled")
        .end_turn("cancelled")
        .send_load()
        .send_message()
        .send_tool_call(status="failed")
        .send_result()
    ),
    "a cursor without a capability": lambda t: (
        t.start_turn()
        .send_update(
            "cursor_update",
            cursorId="c",
            anchor={"type": "user_message", "messageId": "u", "position": "after"},
        )
        .end_turn()
    ),
    "work without a prompt": lambda t: (
        t.start_turn().end_turn().send_state("running").send_chunk().send_state("idle", "end_turn")
    ),
    "work starts blocked": lambda t: (
        t.open_session()
        .send_prompt()
        .send_result(messageId="u")
        .send_message()
        .send_state("requires_action")
        .request_form()
        .send_result(action="decline")
        .end_turn()
    ),
    "updates before the session/new response": lambda t: (
        t.add_handshake().send_new_session().send_state("idle").send_result(sessionId="s")
    ),
    "permission request while idle": lambda t: (
        t.open_session()
        .send_tool_call(status="pending")
        .send_state("idle", background=[TOOL])
        .request_permission()
        .select_option()
    ),
    "empty replay": lambda t: t.start_turn().end_turn().close_session().send_load().send_result(),
    "new agent message ids in the replay": lambda t: (
        t.start_turn()
        .send_chunk()
        .end_turn()
        .send_load()
        .send_message()
        .send_message("agent_message", "other")
        .send_result()
    ),
    "replayed user message that no client sent": lambda t: (
        t.start_turn()
        .end_turn()
        .send_load()
        .send_message()
        .send_message(id="z", text="[Interrupted]")
        .send_result()
    ),
    "replay of chunks": lambda t: (
        t.start_turn()
        .end_turn()
        .send_load()
        .send_update("user_message", messageId="u", content=[])
        .send_chunk("user_message", messageId="u")
        .send_update("user_message", messageId="u")
        .send_update("plan_removed", planId="p")
        .send_result()
    ),
    "replay during work": lambda t: (
        t.start_turn()
        .send_load()
        .send_chunk()
        .send_state("running")
        .send_message()
        .send_marker()
        .send_chunk()
        .send_state("running")
        .send_bare_result()
        .end_turn()
    ),
    "no session capability": lambda t: t.send_initialize().send_result(
        protocolVersion=2, info=INFO
    ),
    "cancel while idle gets no update": lambda t: (
        t.open_session().send_cancel().add_round_trip().send_prompt().end_turn()
    ),
    "cancel crosses the end of the work": lambda t: t.start_turn().send_cancel().end_turn(),
    "cancel before the work starts": lambda t: (
        t.open_session()
        .send_prompt()
        .send_result(messageId="u")
        .send_message()
        .send_cancel()
        .send_state("idle", "cancelled")
    ),
    "client answers before the withdrawal": lambda t: (
        t.start_turn()
        .block_on_permission()
        .send_cancel()
        .send_tool_update(status="cancelled")
        .end_turn("cancelled")
        .select_option(None)
        .add_round_trip()
    ),
    "answer crosses the withdrawal": lambda t: (
        t.start_turn().request_permission().withdraw_request().select_option()
    ),
    "base64 chunks split a character": lambda t: (
        t.start_turn()
        .send_update("terminal_output_chunk", terminalId="x", data="ww==")
        .send_update("terminal_output_chunk", terminalId="x", data="qQ==")
        .end_turn()
    ),
    "background request survives a cancel": lambda t: (
        t.start_turn()
        .send_tool_call(status="in_progress", content=[TERMINAL])
        .send_terminal_update()
        .send_state("running", background=[TERMINAL])
        .request_permission()
        .send_cancel()
        .end_turn("cancelled", background=[TERMINAL])
        .add_round_trip()
        .select_option()
    ),
    "background item moves to the foreground": lambda t: (
        t.open_session()
        .send_terminal_update()
        .send_state("idle", background=[TERMINAL])
        .send_state("running", background=[])
    ),
    "close ends background work": lambda t: (
        t.open_session()
        .send_terminal_update()
        .send_state("idle", background=[TERMINAL])
        .close_session()
        .send_resume()
        .send_state("idle", background=[])
        .send_bare_result()
    ),
    "close leaves the requests of another session": lambda t: (
        t.open_session().create_session("z").request_permission("z").close_session().select_option()
    ),
    "failed resume of an active session": lambda t: (
        t.open_session()
        .request_form()
        .send_load()
        .send_error(-32603)
        .send_update("session_info_update")
        .send_result(action="cancel")
    ),
    "failed resume leaves other requests": lambda t: (
        t.open_session()
        .request_form()
        .send_load("z")
        .send_error(-32603)
        .send_result(action="cancel")
    ),
    "overlapping resumes without replay": lambda t: (
        t.open_session().send_resume().send_resume().send_result().send_result()
    ),
    "forgotten key after a close": lambda t: (
        t.open_session()
        .send_keyed_prompt()
        .end_turn()
        .close_session()
        .send_resume()
        .send_result()
        .send_keyed_prompt()
        .end_turn()
    ),
    "key from an earlier connection": lambda t: (
        t.add_handshake().send_resume().send_result().send_keyed_prompt().send_result(messageId="u")
    ),
    "cancel of an item from an earlier connection": lambda t: (
        t.add_handshake()
        .send_resume()
        .send_result()
        .send_in_session("tool_call/cancel", toolCallId="t")
        .send_result()
    ),
    "draft MCP transport": lambda t: (
        t.send_initialize()
        .send_result(protocolVersion=2, info=INFO, capabilities={"session": {}})
        .send_new_session(mcpServers=[{"type": "acp", "name": "m", "serverId": "i"}])
    ),
    "turn fails while another session is cancelled": lambda t: (
        t.start_turn()
        .create_session("z")
        .send_cancel("z")
        .end_turn("error", error={"code": 1, "message": "Failed"})
    ),
    "other tools progress during a permission request": lambda t: (
        t.start_turn()
        .send_tool_call("a")
        .request_permission()
        .select_option("no")
        .send_tool_update(status="failed")
        .end_turn()
    ),
    "custom block type": lambda t: (
        t.open_session().send_prompt({"type": "_com.example/block"}).end_turn()
    ),
    "repeated initialize": lambda t: (
        t.add_handshake()
        .send_call("initialize", protocolVersion=1, clientInfo=INFO)
        .send_error(-32022, requested=1, supported=[2])
        .create_session()
        .send_prompt()
        .end_turn()
    ),
    "same prompt in two sessions": lambda t: (
        t.open_session()
        .create_session("z")
        .send_prompt(build_text_block("Rename the parser"), session="z")
        .end_turn()
        .send_prompt(build_text_block("Rename the parser"))
        .end_turn()
        .send_update("session_info_update", title="Rename the parser")
    ),
    "same prompt in a stored session": lambda t: (
        t.open_session()
        .send_prompt(build_text_block("Rename the parser"))
        .end_turn()
        .send_load("z")
        .send_message(text="Rename the parser", session="z")
        .send_result()
        .send_update("session_info_update", "z", title="Rename the parser")
    ),
    "rejection ends the turn while another session is cancelled": lambda t: (
        t.start_turn()
        .create_session("z")
        .block_on_permission()
        .send_cancel("z")
        .select_option("no")
        .send_tool_update(status="cancelled")
        .end_turn("cancelled")
    ),
}


@pytest.mark.parametrize("name", LEGAL)
def test_legal_behaviour_is_not_flagged(name):
    assert LEGAL[name](V2TranscriptBuilder()).close_connection().run_checker().findings == []


def test_retry_of_an_earlier_connection_needs_no_idle():
    builder = LEGAL["key from an earlier connection"](V2TranscriptBuilder())

    assert builder.run_checker(is_recording=True).findings == []


def test_handshake_selects_the_version():
    v2_offer = V2TranscriptBuilder().send_initialize()
    fallback = TranscriptBuilder()
    fallback.entries, fallback.pending_requests = v2_offer.entries.copy(), v2_offer.pending_requests
    fallback.send_initialize_result().create_session().send_prompt().end_turn()

    assert [check(entries).version for entries in ([], v2_offer.entries, fallback.entries)] == [
        1,
        2,
        1,
    ]
    assert check(fallback.entries).findings == []
    assert check([], default_version=2).version == 2


def test_late_initialize_does_not_change_the_version():
    builder = V2TranscriptBuilder().open_session().send_initialize(1).send_initialize_result(1)

    assert builder.run_checker().version == 2


def test_error_level_depends_on_the_version():
    builders = (TranscriptBuilder(), V2TranscriptBuilder())
    for builder in builders:
        builder.add_handshake().send_call(f"_{NONEXISTENT_MARKER}").send_error(-32603)

    assert [
        [finding.level for finding in builder.run_checker().findings] for builder in builders
    ] == [["SHOULD"], ["MUST"]]


def test_overlapping_replays_are_not_checked_for_a_child():
    builder = V2TranscriptBuilder().open_session().send_load().send_load()
    for _ in range(2):
        builder.announce_child().send_marker("c").send_result(0)

    assert [finding for finding in builder.run_checker().findings if finding.side != CLIENT] == []


def test_close_need_not_end_work_reported_only_before_the_session_existed():
    builder = V2TranscriptBuilder().add_handshake().send_new_session().send_state("running")

    assert builder.send_result(sessionId="s").close_session().run_checker().findings == []


def test_a_denied_step_of_a_running_tool_only_warns():
    builder = V2TranscriptBuilder().start_turn().send_tool_call(status="in_progress")
    builder.request_permission().select_option("no").send_tool_update(status="completed")

    assert [finding.level for finding in builder.run_checker().findings] == ["SHOULD"]


def test_a_new_session_may_get_the_id_of_a_failed_resume():
    builder = V2TranscriptBuilder().add_handshake().send_resume().send_error(-32002, sessionId="s")
    builder.send_new_session().send_state("idle").send_result(sessionId="s")

    assert "resume.failure" not in {finding.rule for finding in builder.run_checker().findings}


def test_a_replayed_child_message_may_be_repeated_or_new():
    builder = V2TranscriptBuilder().start_turn().announce_child()
    for message_id in "ab":
        builder.send_message("agent_message", message_id, session="c")
    builder.end_turn().close_session().send_load().announce_child()
    for message_id in "abac":
        builder.send_message("agent_message", message_id, session="c")

    assert builder.run_checker().findings == []
