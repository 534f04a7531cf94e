"""Traffic without findings: legal behaviour, crossed messages, responses to invalid input."""

import pytest

from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.jsonrpc import RpcError, build_error, build_result
from acp_harness.wire.transcript import AGENT, CLIENT, Eof, Exit, Junk, Stderr
from tests.rules.transcript_builder import (
    INFO,
    TranscriptBuilder,
    build_modes,
    build_select,
    build_text_block,
)
from tests.rules.violations.table import ARCHIVE, BOTH, CANCELLABLE, DRAFTS, LOGIN, SWITCH

EMBEDDED = [{"type": "terminal", "terminalId": "x"}]
GROUPED = build_select() | {
    "options": [{"group": "g", "name": "G", "options": build_select()["options"]}]
}
USAGE = {"totalTokens": 2, "inputTokens": 1, "outputTokens": 1}

LEGAL = {
    "json-form": lambda t: (
        t.start_turn()
        .send_chunk(text="\u2028" + "é" * 99_999)
        .rewrite_last_line(
            lambda line: (
                b" " + line.replace(b"jsonrpc", b"\\u006asonrpc").replace(b":", b" : ") + b"\r"
            )
        )
        .end_turn()
    ),
    "ids: strings, zero, reuse": lambda t: (
        t.add_handshake()
        .send_call("_a", id="0")
        .send_call("_a", id=0)
        .send_result(0)
        .send_result()
        .send_call("_a", id=0)
        .send_result()
    ),
    "ids: the same both ways": lambda t: (
        t.add_handshake()
        .send_call("_a", id=5)
        .send_call("_a", AGENT, id=5)
        .send_result(0)
        .send_result()
    ),
    "minimal": lambda t: (
        t.send_call("initialize", protocolVersion=1, clientInfo=INFO)
        .send_result(
            protocolVersion=1, agentInfo=INFO, agentCapabilities={"mcpCapabilities": {"http": True}}
        )
        .create_session(modes=None, _meta={"a": [1]})
        .send_prompt()
        .end_turn()
    ),
    "minimal: no params": lambda t: (
        t.add_handshake()
        .send_call("logout")
        .edit_last_message("params")
        .send_result()
        .send_call("logout")
        .edit_last_message(params=None)
        .send_result()
    ),
    "ignore-cancel-request": lambda t: (
        t.open_session()
        .send_prompt()
        .send_call("$/cancel_request", requestId=4)
        .send_chunk()
        .end_turn()
        .send_call("$/progress", notify=True)
    ),
    "cancel-race": lambda t: (
        t.start_turn()
        .send_cancel()
        .end_turn()
        .send_prompt()
        .request_permission()
        .select_option()
        .send_cancel()
        .send_error(-32603)
    ),
    "cancel-race: permission withdrawn": lambda t: (
        t.start_turn()
        .request_permission()
        .advance_clock(2)
        .send_cancel()
        .send_call("$/cancel_request", AGENT, requestId=5)
        .send_error(-32800)
        .end_turn()
    ),
    "updates-after-cancel": lambda t: (
        t.start_turn()
        .send_tool_call(status="pending")
        .send_cancel()
        .send_chunk()
        .send_tool_update()
        .end_turn("cancelled")
        .send_prompt()
        .send_tool_call("u", "pending")
        .end_turn("max_tokens")
    ),
    "updates-after-cancel: crossed": lambda t: (
        t.start_turn().send_tool_call(status="pending").send_cancel().end_turn()
    ),
    "updates-outside-turn": lambda t: (
        t.add_handshake()
        .send_new_session()
        .send_update("current_mode_update", currentModeId="a")
        .send_update("available_commands_update", availableCommands=[])
        .send_result(sessionId="s", modes=build_modes())
        .send_prompt()
        .send_cancel()
        .end_turn("cancelled")
        .send_update("usage_update", used=1, size=2)
    ),
    "updates-outside-turn: two setups": lambda t: (
        t.add_handshake()
        .send_new_session()
        .send_new_session()
        .send_chunk(session="z")
        .send_result(sessionId="s")
        .send_result(sessionId="z")
    ),
    "updates-outside-turn: failed setup": lambda t: (
        t.add_handshake().send_new_session().send_chunk().send_error(-32603)
    ),
    "updates-outside-turn: children": lambda t: (
        t.start_turn()
        .announce_child()
        .send_tool_call(status="in_progress")
        .end_turn()
        .send_prompt()
        .send_cancel()
        .end_turn("cancelled")
        .send_chunk(session="c")
        .send_chunk()
    ),
    "updates-outside-turn: background tool": lambda t: (
        t.start_turn()
        .send_tool_call(status="in_progress")
        .end_turn("max_tokens")
        .send_prompt()
        .send_cancel()
        .end_turn("cancelled")
        .send_tool_update(status="completed")
    ),
    "updates-outside-turn: mode confirmed": lambda t: (
        t.start_turn(modes=build_modes())
        .send_cancel()
        .end_turn("cancelled")
        .send_in_session("session/set_mode", modeId="b")
        .send_chunk()
        .send_result()
    ),
    "updates-outside-turn: greeting": lambda t: (
        t.add_handshake().send_load().send_result().send_chunk().send_tool_call()
    ),
    "quiet-turn": lambda t: t.start_turn().end_turn().send_prompt().send_error(-32603),
    "tool-shapes": lambda t: (
        t.start_turn()
        .request_permission()
        .select_option("no")
        .send_tool_update(status="failed", rawInput=5, rawOutput=[None])
        .send_tool_call("u")
        .send_tool_update("u")
        .end_turn()
        .close_connection()
    ),
    "tool-shapes: only asked": lambda t: (
        t.start_turn().request_permission().select_option("no").end_turn()
    ),
    "tool-shapes: refined": lambda t: (
        t.start_turn()
        .send_tool_call(status="pending")
        .send_tool_call(status="in_progress")
        .request_permission()
        .select_option()
        .send_tool_call()
        .send_tool_call()
        .end_turn()
    ),
    "tool-shapes: embedded again": lambda t: (
        t.start_turn()
        .create_terminal()
        .send_tool_call(content=EMBEDDED)
        .send_terminal_request("release")
        .send_result()
        .send_tool_update(content=EMBEDDED)
    ),
    "tool-shapes: display terminal": lambda t: t.start_turn(
        {"_meta": {"terminal_output": True}}
    ).send_tool_call(content=EMBEDDED),
    "tool-shapes: one message, two parts": lambda t: (
        t.start_turn()
        .send_chunk("agent_thought", messageId="m")
        .send_chunk(messageId="m")
        .end_turn()
        .send_prompt()
        .send_chunk(messageId="m")
        .send_chunk(messageId="n")
        .end_turn()
    ),
    "changing-state": lambda t: (
        t.open_session(configOptions=[GROUPED, SWITCH])
        .set_option()
        .send_result(configOptions=[build_select(current="b")])
        .send_in_session("session/set_title", title=" A ")
        .send_result(title="A")
        .send_update("usage_update", used=1, size=2, cost={"amount": 1, "currency": "credits"})
    ),
    "changing-state: crossed set": lambda t: (
        t.open_session(configOptions=[build_select()])
        .send_update("config_option_update", configOptions=[build_select(values="a")])
        .set_option()
        .send_error(-32602)
    ),
    "changing-state: two sets": lambda t: (
        t.open_session(configOptions=[build_select()])
        .set_option("b")
        .set_option("a")
        .send_result(0, configOptions=[build_select()])
        .send_result(configOptions=[build_select()])
    ),
    "changing-state: mode withdrawn": lambda t: (
        t.open_session(**BOTH)
        .send_update(
            "config_option_update",
            configOptions=[build_select("mode", values="a", category="mode")],
        )
        .send_in_session("session/set_mode", modeId="b")
        .send_error(-32602)
    ),
    "changing-state: model refused": lambda t: (
        t.open_session(configOptions=[build_select()]).set_option().send_error(-32603)
    ),
    "replay-form": lambda t: (
        t.start_turn()
        .send_chunk(messageId="m")
        .create_terminal()
        .send_tool_call(content=EMBEDDED)
        .send_terminal_request("release")
        .send_result()
        .end_turn()
        .send_load()
        .send_chunk("user_message")
        .send_chunk(messageId="m")
        .send_tool_call(content=EMBEDDED)
        .send_tool_call(status="pending")
        .send_tool_update("u")
        .send_update("compaction_update", compactionId="k", status="in_progress")
        .send_result(**BOTH)
        .send_update("session_info_update")
        .send_prompt()
        .end_turn()
        .close_connection()
    ),
    "replay-form: settings from before": lambda t: (
        t.add_handshake()
        .send_resume()
        .send_result()
        .send_in_session("session/set_mode", modeId="a")
        .send_result()
        .set_option()
        .send_result(configOptions=[])
    ),
    "replay-form: late chunk": lambda t: (
        t.start_turn().end_turn().send_resume().send_chunk().send_result()
    ),
    "close-unknown": lambda t: (
        t.open_session().close_session().close_session().close_session(NONEXISTENT_MARKER)
    ),
    "a rename is refused": lambda t: (
        t.open_session()
        .send_in_session("session/set_title", title="A")
        .send_error(-32602)
        .send_in_session("session/set_title", title="B")
        .send_error(-32603)
    ),
    "a session does not survive a restart": lambda t: (
        t.add_handshake()
        .send_load()
        .send_error(-32002, sessionId="s")
        .send_resume()
        .send_error(-32002, sessionId="s")
    ),
    "a child sends a live request during a load": lambda t: (
        t.add_handshake()
        .send_load()
        .announce_child()
        .request_permission("c")
        .select_option("no")
        .create_terminal("c", cwd="/a")
        .send_result()
    ),
    "a child asks again with other options during a load": lambda t: (
        t.start_turn()
        .announce_child()
        .request_permission("c")
        .select_option("no")
        .end_turn()
        .close_session()
        .send_load()
        .announce_child()
        .request_permission("c", title="Again")
    ),
    "an agent without options ignores initial values": lambda t: (
        t.open_session(agent=ARCHIVE)
        .send_new_session(configOptions=[{"configId": "a", "value": "b"}])
        .send_result(sessionId="z")
    ),
    "options of an existing session": lambda t: (
        t.open_session(agent=ARCHIVE)
        .send_in_session("session/options", cwd="/work")
        .send_result(configOptions=[])
    ),
    "an auth status repeats": lambda t: (
        t.add_handshake()
        .send_call("auth/status_update", state="unknown")
        .send_call("auth/status_update", state="unknown")
    ),
    "a tool name is corrected": lambda t: (
        t.start_turn().send_tool_call(name="read").send_tool_update(name="read_file")
    ),
    "a live notice precedes a replay": lambda t: (
        t.add_handshake()
        .send_load()
        .send_update("notice", severity="info", title="Loading")
        .send_chunk("user_message")
        .send_chunk()
        .send_result()
    ),
    "undefined: deleted": lambda t: (
        t.open_session()
        .send_in_session("session/delete")
        .send_result()
        .send_call("session/list")
        .send_session_list("s")
        .send_load()
        .send_result()
    ),
    "undefined: deleted while active": lambda t: (
        t.open_session().send_in_session("session/delete").send_result().send_prompt().end_turn()
    ),
    "undefined: logout": lambda t: (
        t.add_handshake(authMethods=LOGIN)
        .create_session()
        .send_call("authenticate", methodId="key")
        .send_result()
        .send_call("logout")
        .send_result()
        .send_prompt()
        .send_error(-32603)
        .send_new_session()
        .send_error(-32000)
    ),
    "undefined: second initialize": lambda t: (
        t.open_session()
        .send_initialize()
        .send_error(-32600)
        .add_handshake({"terminal": False}, {"loadSession": False, "auth": {}})
        .send_prompt()
        .create_terminal()
        .send_load()
        .send_call("authenticate", methodId="a")
        .send_result()
        .send_call("logout")
        .send_result()
        .send_call("auth/status")
        .send_result(state="unknown")
    ),
    "undefined: second prompt": lambda t: (
        t.start_turn()
        .send_tool_call(status="pending")
        .send_prompt()
        .request_permission()
        .send_cancel()
        .select_option(None)
        .end_turn()
        .end_turn()
    ),
    "auth-required": lambda t: (
        t.add_handshake(authMethods=LOGIN)
        .send_load(NONEXISTENT_MARKER)
        .send_error(-32000)
        .send_call("session/list")
        .send_error(-32000)
        .send_call("authenticate", methodId="key")
        .send_error(-32602)
        .send_new_session()
        .send_error(-32000)
    ),
    "auth-required: only by terminal": lambda t: (
        t.add_handshake({"auth": {}}).send_new_session().send_error(-32000)
    ),
    "auth-required: v2 requires info": lambda t: t.send_initialize(99).send_error(-32602),
    "client-choices": lambda t: (
        t.open_session()
        .send_cancel()
        .send_cancel("z")
        .send_prompt()
        .request_form(["a"], a={"type": "string"})
        .send_result(action="accept")
        .create_terminal(outputByteLimit=9)
        .send_terminal_request("output")
        .send_result(output="ab", truncated=True)
        .add_event(AGENT, Stderr("log"))
    ),
    "client-choices: crossed cancel": lambda t: (
        t.start_turn()
        .request_permission()
        .send_cancel()
        .select_option()
        .end_turn("cancelled")
        .send_prompt()
        .request_permission()
        .send_cancel()
        .close_connection()
    ),
    "client-choices: leaves mid-turn": lambda t: (
        t.start_turn().create_terminal().close_connection()
    ),
    "client-choices: custom field": lambda t: (
        t.start_turn()
        .request_form(a={"type": "_colour"})
        .send_result(action="accept", content={"a": "red"})
    ),
    "unstable": lambda t: (
        t.start_turn(DRAFTS, ARCHIVE)
        .send_result(stopReason="end_turn", usage=USAGE)
        .send_load(method="session/fork")
        .send_result(sessionId="z")
        .send_chunk(session="z")
        .send_in_session("session/archive")
        .send_result()
        .send_call("session/set_model")
        .send_result()
        .send_update("cursor_update", "z", cursorId="k")
    ),
    "unstable: custom anchor": lambda t: t.open_session(DRAFTS).send_update(
        "cursor_update", cursorId="k", anchor={"type": "_line"}
    ),
    "unstable: not advertised": lambda t: (
        t.add_handshake().send_in_session("session/archive", NONEXISTENT_MARKER).send_result()
    ),
    "an extension makes a session": lambda t: (
        t.add_handshake()
        .send_call("_spawn")
        .send_chunk()
        .send_result(sessionId="s")
        .send_prompt()
        .end_turn()
    ),
    "an id is reused after its end": lambda t: (
        t.start_turn()
        .send_tool_call()
        .end_turn()
        .close_session()
        .create_session()
        .send_prompt()
        .send_tool_call()
        .end_turn()
    ),
    "a list crosses a delete": lambda t: (
        t.open_session()
        .close_session()
        .send_call("session/list")
        .send_in_session("session/delete")
        .send_result()
        .send_session_list("s")
        .send_call("session/list", cwd="/a")
        .send_session_list()
    ),
    "a delete of a stored session fails": lambda t: (
        t.add_handshake().send_in_session("session/delete").send_error(-32603)
    ),
    "a list resolves a link": lambda t: (
        t.open_session()
        .send_call("session/list", cwd="/work")
        .send_session_list("s", cwd="/real")
        .send_call("session/list", cwd="/gone")
        .send_error(-32602)
    ),
    "a cancel crosses a child's end": lambda t: (
        t.start_turn()
        .announce_child(**CANCELLABLE)
        .send_cancel("c")
        .announce_child(state={"state": "idle"})
    ),
    "a child's permission fails": lambda t: (
        t.start_turn().announce_child().request_permission("c").send_error(-32603)
    ),
    "a summary follows its end": lambda t: (
        t.start_turn()
        .send_update("compaction_update", compactionId="k", status="completed")
        .send_update("compaction_summary_chunk", compactionId="k", content=build_text_block())
        .end_turn()
        .close_connection()
    ),
    "a terminal fails": lambda t: (
        t.start_turn()
        .send_in_session("terminal/create", command="a")
        .send_error(-32603)
        .create_terminal()
        .send_terminal_request("output")
        .send_error(-32603)
        .end_turn()
        .close_connection(-9)
    ),
    "the agent is killed mid-line": lambda t: (
        t.start_turn()
        .add_event(AGENT, Junk(b'{"jsonrpc":"2', "unended"))
        .add_event(AGENT, Exit(-9))
        .add_event(CLIENT, Eof())
    ),
    "a slice of the agent's side": lambda t: t.send_tool_update().send_chunk(),
}

RESPONSES_TO_INVALID_INPUT = {
    "no response to junk": lambda t: t.add_lines(CLIENT, b"x", b"[]").add_round_trip(),
    "an error for each fragment": lambda t: (
        t.add_lines(CLIENT, b"a\rb")
        .add_event(AGENT, build_error(None, RpcError(-32700)))
        .add_event(AGENT, build_error(None, RpcError(-32700)))
    ),
    "an id read from a truncated line": lambda t: t.add_lines(CLIENT, b'{"id":77,"meth').add_event(
        AGENT, build_error(77, RpcError(-32700))
    ),
    "a lenient parser": lambda t: t.add_lines(CLIENT, b"{id:77,method:'_a'}").add_event(
        AGENT, build_result(77, {})
    ),
    "a batch that is served": lambda t: (
        t.send_new_session()
        .rewrite_last_line(lambda line: b"[%s]" % line)
        .send_result(sessionId="z")
        .send_chunk(session="z")
    ),
    "an error for an unmatched response": lambda t: t.add_event(
        CLIENT, build_result(77, {})
    ).add_event(AGENT, build_error(77, RpcError(-32600))),
    "a malformed cancel is dropped": lambda t: (
        t.send_prompt()
        .request_permission()
        .send_cancel()
        .edit_last_message(jsonrpc="1")
        .select_option(None)
        .end_turn()
    ),
    "a malformed response fails the turn": lambda t: (
        t.send_prompt().request_permission().send_cancel().send_result(outcome=5).send_error(-32603)
    ),
    "a prompt without an id is run": lambda t: (
        t.send_prompt()
        .send_cancel()
        .end_turn("cancelled")
        .send_in_session("session/prompt", notify=True, prompt=[])
        .send_chunk()
    ),
    "a bad optional field is ignored": lambda t: t.send_new_session(
        additionalDirectories=5
    ).send_result(sessionId="z"),
    "a bad $/cancel_request is ignored": lambda t: t.send_call("$/cancel_request").add_round_trip(),
    "the error quotes the input": lambda t: t.send_call("a\nb").send_error(-32601, "No a\nb"),
    "a prompt during its load": lambda t: (
        t.send_load("z").send_prompt(session="z").end_turn().send_result()
    ),
}


@pytest.mark.parametrize("name", LEGAL)
def test_legal_behaviour_is_not_flagged(name):
    assert LEGAL[name](TranscriptBuilder()).run_checker().findings == []


@pytest.mark.parametrize("name", RESPONSES_TO_INVALID_INPUT)
def test_only_the_sender_of_invalid_input_gets_a_finding(name):
    findings = (
        RESPONSES_TO_INVALID_INPUT[name](TranscriptBuilder().open_session()).run_checker().findings
    )

    assert {finding.side for finding in findings} == {CLIENT}


def test_unstable_features_are_reported_as_such():
    assert {"session/fork", "session/prompt"} <= LEGAL["unstable"](
        TranscriptBuilder()
    ).run_checker().unstable


def test_junk_does_not_excuse_a_second_response():
    builder = TranscriptBuilder().open_session().add_lines(CLIENT, b"x")
    builder.add_event(AGENT, builder.entries[3].message)

    assert builder.run_checker().findings[-1].rule == "rpc.one-response"


def test_junk_excuses_one_error_per_line():
    builder = (
        TranscriptBuilder()
        .open_session()
        .add_lines(CLIENT, b"x")
        .add_event(AGENT, build_error(None, RpcError(-32700)))
    )
    builder.send_cancel().add_event(AGENT, build_error(None, RpcError(-32601)))

    assert builder.run_checker().findings[-1].rule == "rpc.notification-silent"
