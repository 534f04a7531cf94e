"""The default agent's turns: cues, tools, cancellation, and what the client offers."""

import signal

import pytest

from acp_fake_agent import cues
from tests.fake.driver import ALL_CAPABILITIES, build_permission_handler, find_violated_rules
from tests.support.processes import is_running, wait_until

TOUR = cues.prompt(
    {"think": "Hm."},
    {"stream": 300},
    {"plan": ["one", {"content": "two", "status": "completed"}]},
    {"plan": []},
    {"write": {"path": "a.txt", "content": "1\n2\n3\n"}},
    {"read": {"path": "a.txt", "line": 2, "limit": 1}},
    {"run": "echo hi"},
    "ask",
    {"ask": "url"},
    "compact",
    {"notice": "Note"},
    {"subagent": {"steps": [{"say": "child"}, {"subagent": {"steps": [{"say": "grandchild"}]}}]}},
)
SERVICES = {
    "fs/read_text_file": lambda params: {"content": "from the editor"},
    "fs/write_text_file": lambda params: {},
    "terminal/create": lambda params: {"terminalId": "t"},
    "terminal/wait_for_exit": lambda params: {"exitCode": 0},
    "terminal/output": lambda params: {"output": "hi\n", "truncated": False},
    "terminal/release": lambda params: {},
    "elicitation/create": lambda params: {"action": "accept"},
}


def get_tool_outputs(agent):
    return [
        update["rawOutput"]
        for update in agent.get_updates("tool_call_update")
        if "rawOutput" in update
    ]


def test_a_plain_prompt_is_echoed(connect):
    agent = connect()
    assert agent.run_prompt("né 界 🙂\u2028${cwd}") == "end_turn"
    assert agent.get_chunk_texts() == ["né 界 🙂\u2028${cwd}"]


def test_valid_traceparent_is_echoed(connect):
    agent = connect()
    good = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}
    for meta, expected in ((good, good), ({"traceparent": "other"}, None)):
        result = agent.call_method("session/prompt", sessionId=agent.session, prompt=[], _meta=meta)
        assert result.get("_meta") == expected


def test_tools_run_locally_without_client_capabilities(connect, tmp_path):
    agent = connect()
    assert agent.run_prompt(TOUR) == "end_turn"
    assert set(agent.get_request_methods()) == {"session/request_permission"}
    assert "_acp-fake-agent/notice" in [message.get("method") for message in agent.received]
    assert get_tool_outputs(agent) == [{"content": "2\n"}, {"exitCode": 0, "output": "hi\n"}]
    assert agent.get_chunk_texts()[:300] == [f"w{n} " for n in range(300)]
    assert (tmp_path / "a.txt").read_text() == "1\n2\n3\n"
    assert find_violated_rules(agent) == set()


def test_tools_use_client_capabilities(connect, spawn, tmp_path):
    agent = connect(ALL_CAPABILITIES)
    agent.handlers |= SERVICES
    assert agent.run_prompt(TOUR) == "end_turn"
    assert set(agent.get_request_methods()) == {"session/request_permission", *SERVICES}
    assert get_tool_outputs(agent)[0] == {"content": "from the editor"}
    for kind in ("plan_update", "plan_removed", "notice", "compaction_update", "session_message"):
        assert agent.get_updates(kind), kind
    assert not (tmp_path / "a.txt").exists()
    assert find_violated_rules(agent) == set()
    for capabilities, children in ((ALL_CAPABILITIES, ["child", "grandchild"]), ({}, [])):
        later = spawn()
        later.send_initialize(capabilities)
        later.call_method("session/load", **later.build_setup_params(sessionId=agent.session))
        assert later.get_chunk_texts()[1:] == children
        assert find_violated_rules(later) == set()


@pytest.mark.parametrize("answer", [{"code": -32603, "message": "No"}, None, {"outcome": 1}])
def test_any_client_response_is_tolerated(connect, answer):
    agent = connect(ALL_CAPABILITIES)
    agent.handlers |= dict.fromkeys(SERVICES, lambda params: answer)
    assert agent.run_prompt(TOUR) == "end_turn"
    assert "failed" in agent.get_tool_statuses()
    assert find_violated_rules(agent) == set()


@pytest.mark.parametrize(
    ("handler", "reason"),
    [
        (build_permission_handler("reject_once"), "end_turn"),
        (lambda params: {"outcome": {"outcome": "selected", "optionId": "other"}}, "end_turn"),
        (lambda params: {"outcome": {"outcome": "_new"}}, "end_turn"),
        (lambda params: {"code": -32601, "message": "No"}, "end_turn"),
        (lambda params: {"outcome": {"outcome": "cancelled"}}, "cancelled"),
    ],
)
def test_nothing_is_done_without_permission(connect, tmp_path, handler, reason):
    (tmp_path / "outside").write_text("x")
    (tmp_path / "inside").mkdir()
    agent = connect(cwd=str(tmp_path / "inside"))
    agent.handlers["session/request_permission"] = handler
    steps = {"write": {"path": "a", "content": ""}}, {"run": "touch b"}, {"read": "../outside"}
    assert agent.run_prompt(cues.prompt(*steps)) == reason
    assert list((tmp_path / "inside").iterdir()) == get_tool_outputs(agent) == []


def test_a_stalled_turn_ends_by_cancel_close_or_cancel_request(connect):
    agent = connect()
    first = agent.send_prompt(cues.prompt("stall"))
    second = agent.send_prompt(cues.prompt({"fail": 500}))
    assert agent.wait_for_response(first)["result"] == {"stopReason": "cancelled"}
    agent.send_message(method="$/cancel_request", params={"requestId": second})
    assert agent.wait_for_response(second)["error"]["code"] == -32800
    third = agent.send_prompt(cues.prompt({"stream": {"chunks": 10**9}}))
    agent.call_method("session/close", sessionId=agent.session)
    assert agent.wait_for_response(third)["result"] == {"stopReason": "cancelled"}


def test_turns_of_many_sessions_run_at_once(connect):
    agent = connect()
    stalled = {}
    for _ in range(40):
        stalled[agent.session] = agent.send_prompt(cues.prompt({"say": "x"}, "stall"))
        agent.new_session()
    assert agent.run_prompt(cues.prompt({"fail": 400}))["data"] == {"status": 400}
    for session, id in stalled.items():
        agent.send_cancel(session)
        assert agent.wait_for_response(id)["result"] == {"stopReason": "cancelled"}
    assert find_violated_rules(agent) == set()


@pytest.mark.parametrize("held", ["terminal/create", "terminal/wait_for_exit"])
def test_a_cancelled_terminal_is_released(connect, held):
    agent = connect(ALL_CAPABILITIES)
    agent.handlers |= {name: update for name, update in SERVICES.items() if name != held}
    id = agent.send_prompt(cues.prompt({"run": "sleep 9"}))
    request = agent.wait_for_request(held)
    agent.send_cancel()
    assert agent.wait_for_response(id)["result"] == {"stopReason": "cancelled"}
    agent.send_message(id=request["id"], result=SERVICES[held](None))
    if "terminal/release" not in agent.get_request_methods():
        agent.wait_for_request("terminal/release")
    assert find_violated_rules(agent) == set()


def test_a_terminal_past_its_timeout_is_killed(connect):
    agent = connect(ALL_CAPABILITIES)
    agent.handlers |= SERVICES | {"terminal/kill": lambda params: {}}
    del agent.handlers["terminal/wait_for_exit"]
    id = agent.send_prompt(cues.prompt({"run": {"command": "sleep 9", "timeout": 0}}))
    waiting = agent.wait_for_request("terminal/wait_for_exit")
    agent.wait_for_request("terminal/kill")
    agent.send_message(id=waiting["id"], result={"signal": "SIGKILL"})
    agent.wait_for_response(id)
    assert get_tool_outputs(agent)[0]["exitCode"] == 137


@pytest.mark.parametrize("ending", ["cancel", "eof", "kill"])
def test_no_process_of_a_command_is_left(connect, tmp_path, ending):
    agent = connect()
    agent.send_prompt(cues.prompt({"run": "sleep 99 & echo $! > draft; mv draft pid; wait"}))
    agent.wait_for_request("session/request_permission")
    wait_until((tmp_path / "pid").exists)
    {"cancel": agent.send_cancel, "eof": agent.wait_for_exit, "kill": agent.process.kill}[ending]()
    wait_until(lambda: not is_running(int((tmp_path / "pid").read_text())))


def test_a_command_past_its_timeout_is_killed(connect):
    agent = connect()
    agent.run_prompt(cues.prompt({"run": {"command": "sleep 99", "timeout": 0}}))
    assert get_tool_outputs(agent)[0]["exitCode"] == 128 + signal.SIGKILL


def test_cancelled_elicitation_is_withdrawn(connect):
    agent = connect(ALL_CAPABILITIES)
    agent.send_prompt(cues.prompt("ask"))
    question = agent.wait_for_request("elicitation/create")
    agent.send_cancel()
    assert agent.wait_for_request("$/cancel_request")["params"] == {"requestId": question["id"]}


@pytest.mark.parametrize(("whom", "reason"), [("child", "end_turn"), ("parent", "cancelled")])
def test_subagent_is_cancelled_directly_or_with_its_parent(connect, whom, reason):
    agent = connect(ALL_CAPABILITIES)
    id = agent.send_prompt(cues.prompt({"subagent": {"steps": ["stall"]}}))
    agent.read_until(lambda message: agent.get_updates("subagent_update"))
    child = agent.get_updates("subagent_update")[0]["sessionId"]
    assert agent.call_expecting_error("session/delete", sessionId=child)["code"] == -32602
    agent.send_cancel(child if whom == "child" else None)
    assert agent.wait_for_response(id)["result"] == {"stopReason": reason}
    assert agent.get_updates("subagent_update")[-1]["state"]["stopReason"] == "cancelled"
    assert find_violated_rules(agent) == set()


def test_a_failing_subagent_fails_only_its_call(connect):
    agent = connect(ALL_CAPABILITIES)
    assert agent.run_prompt(cues.prompt({"subagent": {"steps": ["fail"]}})) == "end_turn"
    assert agent.get_tool_statuses()[-1] == "failed"
    assert find_violated_rules(agent) == set()


def test_cues_are_found_inside_an_agents_wrapping():
    [step] = cues.parse_cue(f"<user>\n{cues.prompt({'say': 'acp-cue: []'})}</user>\nReminder.")
    assert step == ("say", {"text": "acp-cue: []", "repeat": 1})
    assert cues.parse_cue("It mentions acp-cue: [] in passing.") is None
    with pytest.raises(ValueError, match="unknown step 'crash'"):
        cues.prompt("crash")
