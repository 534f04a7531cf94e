"""Scripted behaviour, through the Python API."""

import signal
import time

import pytest

from acp_fake_agent.api import FakeAgent, read_journal
from acp_harness.wire.transcript import Eof, Exit, Junk, Stderr
from tests.fake.driver import build_permission_handler, find_violated_rules
from tests.support.processes import wait_until


def run_prompt_and_get_text(agent, prompt):
    agent.run_prompt(prompt)
    return "".join(agent.get_chunk_texts())


def test_turns_are_matched_and_consumed_across_processes(fake, connect):
    fake.turn({"say": "pong"}, when="ping").turn({"say": "${1} ${b}"}, match=r"(\d)-(?P<b>\d)")
    fake.turn({"say": "first"}).turn({"say": "second"}, times=2)
    agent = connect()
    assert [run_prompt_and_get_text(agent, p) for p in ("a", "ping", "1-2", "ping", "b")] == [
        *("first", "pong", "1 2", "pong", "second")
    ]
    later = connect()
    assert [run_prompt_and_get_text(later, p) for p in ("c", "echo")] == ["second", "echo"]
    fake.script(steps=[{"say": "${prompt} ${other}"}], turns=[{"steps": [{"say": "again"}]}])
    assert [run_prompt_and_get_text(later, p) for p in ("d", "e")] == ["again", "e ${other}"]


def test_turn_counts_reset_without_a_state_directory(spawn, tmp_path):
    (tmp_path / "s.yaml").write_text("turns:\n- steps: [say: first]\n")
    for _ in range(2):
        agent = spawn("--scenario", "s.yaml", "acp", program="acp-fake-agent")
        agent.send_initialize()
        agent.new_session()
        assert [run_prompt_and_get_text(agent, p) for p in "ab"] == ["first", "b"]


def test_tool_usage_and_stop_steps_send_valid_messages(fake, connect):
    options = [{"kind": "reject_once", "id": "no"}, "allow_always"]
    fake.turn(
        {"tool": {"title": "Find", "kind": "search", "input": {"q": 1}, "output": "hit"}},
        {"tool": {"title": "Ask", "options": options, "status": "failed"}},
        {"tool": {"title": "Open", "status": "pending"}},
        {"run": {"command": "rm -r x", "output": "pretended", "permission": False}},
        {"usage": {"input_tokens": 3, "output_tokens": 4, "cost": 0.5}},
        {"mode": "plan"},
        {"stop": "max_tokens"},
        {"say": "never"},
    )
    fake.turn({"fail": {"message": "No credit", "code": 402, "data": [1]}})
    agent = connect()
    agent.handlers["session/request_permission"] = build_permission_handler("allow_always")
    assert agent.run_prompt() == "max_tokens"
    assert agent.get_tool_statuses()[1::2] == ["completed", "failed", "completed"]
    [usage] = agent.get_updates("usage_update")
    assert (usage["used"], usage["cost"]) == (7, {"amount": 0.5, "currency": "USD"})
    assert agent.get_chunk_texts() == []
    assert agent.run_prompt() == {"code": 402, "message": "No credit", "data": [1]}
    assert find_violated_rules(agent) == set()


def test_edit_steps_change_files_without_updates(fake, connect, tmp_path):
    (tmp_path / "old").touch()
    add = {"edit": {"path": "a/b", "content": "x\r\n", "append": True}}
    fake.turn(add, add, {"edit": "old"}, {"edit": "old"})
    fake.turn({"edit": {"path": "a", "content": ""}})
    agent = connect()
    agent.run_prompt()
    assert len(agent.received) == 1
    assert (tmp_path / "a/b").read_bytes() == b"x\r\nx\r\n"
    assert not (tmp_path / "old").exists()
    assert "Is a directory" in agent.run_prompt()["data"]["details"]


def test_arbitrary_traffic_is_sent_with_its_placeholders_filled(fake, connect):
    fake.turn(
        {"update": {"sessionUpdate": "weather_update"}},
        {"request": {"method": "_make", "params": {"sessionId": "${sessionId}"}}},
        {"request": "_nothing"},
        {"request": {"method": "_ignored", "wait": False}},
        {"notify": {"method": "_use", "params": ["${thing}", "${requestId}", "${id}"]}},
        {"raw": {"text": "log ", "hex": "ff"}},
    )
    agent = connect()
    agent.handlers["_make"] = lambda params: {"thing": params["sessionId"]}
    agent.handlers["_nothing"] = lambda params: None
    assert agent.run_prompt() == "end_turn"
    assert agent.get_updates("weather_update")
    assert agent.received[-2]["params"] == [agent.session, "2", "3"]
    assert fake.transcript[-2].message == Junk(b"log \xff", "not-utf8")


def test_steps_run_around_methods_other_than_prompt(fake, spawn):
    commands = {"update": {"sessionUpdate": "available_commands_update", "availableCommands": []}}
    fake.script(
        startup=[{"delay": 0.01}, {"raw": "banner"}],
        before={"session/new": [commands], "logout": ["fail"], "initialize": ["stop"]},
        after={"session/cancel": [{"say": "late"}, "fail"]},
        results={"_ping": "pong"},
        capabilities={},
    )
    agent = spawn()
    assert agent.send_initialize()["agentCapabilities"] == {}
    assert agent.transcript[1].message == Junk(b"banner", "not-json")
    agent.new_session()
    assert agent.received[-2]["params"]["sessionId"] == agent.session
    assert agent.call_expecting_error("logout")["code"] == -32603
    agent.send_cancel()
    assert agent.call_method("_ping") == "pong"
    assert agent.get_chunk_texts() == ["late"]


def test_input_that_ends_during_start_up_is_still_answered(fake, run):
    fake.script(startup=[{"delay": 0.05}])
    line = '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}\n'
    assert '"result"' in run("acp", stdin=line + "{").stdout
    received = [entry.message for entry in fake.transcript if entry.sender == "client"]
    assert received[1:] == [Junk(b"{", "unended"), Eof()]


def test_a_start_that_hangs_still_ends_with_its_input(fake, run):
    fake.script(startup=["hang"])
    done = run("acp", stdin="{}\n")
    assert (done.returncode, done.stdout) == (0, "")


def test_split_bytes_are_delayed_and_arrive_complete(fake, connect):
    fake.turn({"split": {"size": 20, "interval": 0.01}}, {"say": "né 界 🙂"}, {"split": 0})
    fake.turn({"stream": {"chunks": ["a", "b"], "repeat": 2, "interval": 0.02}})
    agent = connect()
    for expected in ("né 界 🙂", "abab"):
        start = time.monotonic()
        assert run_prompt_and_get_text(agent, "Go") == expected
        assert time.monotonic() - start > 0.07


@pytest.mark.parametrize("status", [3, -signal.SIGTERM, -signal.SIGKILL])
def test_crash_step_writes_stderr_and_exits_with_its_status(fake, connect, status):
    fake.turn({"say": "x"}, {"stderr": "a"}, {"crash": {"status": status, "stderr": "b"}})
    agent = connect()
    agent.send_prompt("Go")
    assert (agent.process.wait(), agent.wait_for_exit(), agent.stderr) == (status, status, b"ab")
    assert [e.message for e in fake.transcript[-3:]] == [Stderr("a"), Stderr("b"), Exit(status)]


def test_hang_ignores_cancel_eof_and_sigterm(fake, connect):
    fake.script(steps=["hang"], ignore=["eof", "sigterm"])
    agent = connect()
    id = agent.send_prompt("Go")
    agent.send_cancel()
    agent.call_method("auth/status")
    assert all(message.get("id") != id for message in agent.received)
    agent.process.terminate()
    agent.process.stdin.close()
    wait_until(lambda: fake.transcript[-1].message == Eof())
    assert agent.process.poll() is None
    agent.process.kill()


def test_a_client_that_writes_much_before_it_reads_does_not_deadlock(connect):
    agent = connect()
    ids = [agent.send_prompt("x" * 500_000) for _ in range(4)]
    assert [agent.wait_for_response(id)["result"]["stopReason"] for id in ids] == ["end_turn"] * 4


def test_exits_silently_when_the_client_disconnects(fake, connect):
    fake.turn({"stream": 10**9})
    agent = connect()
    agent.process.stdout.close()
    agent.send_prompt("Go")
    assert (agent.process.wait(), agent.process.stderr.read()) == (0, b"")


def test_journal_is_readable_after_cleanup(fake, connect, env, tmp_path):
    with pytest.raises(LookupError, match="nothing has started"):
        _ = fake.argv
    env["MY_TOKEN"] = "dummy-secret-value"
    connect(None, "--model", "auto", "acp").run_prompt("Hello")
    fake.close()
    assert (fake.argv, fake.prompts) == (["--model", "auto", "acp"], ["Hello"])
    assert fake.environment["MY_TOKEN"] == "dummy-secret-value"
    assert fake.processes[0].cwd == str(tmp_path)
    assert "dummy" not in repr(fake.processes)
    assert not fake.bin.parent.exists()


def test_a_journal_file_holds_no_secret(run, env, tmp_path):
    env["MY_TOKEN"] = "dummy-secret-value"
    arguments = "--journal", "j", "--api-key", "dummy-key-value", "-p", "-f", "dummy-secret-value"
    assert run(*arguments, program="acp-fake-agent").stdout == "dummy-secret-value\n"
    assert "dummy-" not in (tmp_path / "j").read_text()
    assert read_journal(tmp_path / "j")[0].prompts == ["[redacted:MY_TOKEN]"]


def test_invalid_scenario_raises_in_the_caller():
    with pytest.raises(ValueError, match=r"steps\[0\].sya: unknown step 'sya'; did you mean 'say'"):
        FakeAgent(steps=[{"sya": "x"}])
