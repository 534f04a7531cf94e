"""The real command on the fake agent, over real pipes."""

import json
import os
import signal
import subprocess
from collections import Counter

import pytest

from acp_harness.loop import backend_factory
from acp_harness.settings.loop import LoopSettings
from conformance.loop.fake_backend import build_verdict_block
from conformance.loop.workspace_fixture import HOOKS, KEY, RUN, build_tick_step, wait_for_result
from tests.support.processes import is_running, wait_until

covers = pytest.mark.covers
DONE = [build_tick_step(3), {"say": build_verdict_block(True, summary="All three are done.")}]


def get_client_messages(fake):
    """The client's messages to the last process."""
    events = (event for sender, event, *_ in fake.transcript if sender == "client")
    return [event for event in events if isinstance(event, dict)]


def get_client_methods(fake):
    return [message["method"] for message in get_client_messages(fake) if "method" in message]


@covers("C-1", "B-1", "B-3", "T-1", "E-1", "E-2")
@pytest.mark.parametrize("bound", ["done", "max_turns", "max_dollars", "turn_timeout"])
def test_example_command_ends_at_each_limit(workspace, fake, snapshot, bound):
    workspace.env |= {"CURSORLOOP_MAX_DOLLARS": "5", "CURSORLOOP_MAX_IDLE_TURNS": "0"}
    workspace.env["CURSORLOOP_AGENT"] = f"{fake.path} acp"
    price = 2 if bound == "max_dollars" else 0.1
    turns = [[{"say": "Working."}, {"usage": {"cost": price * turn}}] for turn in range(1, 42)]
    turns[1] += {"done": DONE, "turn_timeout": [*DONE, "hang"]}.get(bound, [])
    fake.script(turns=[{"steps": steps} for steps in turns])
    timeout = 3 if bound == "turn_timeout" else 300
    result = workspace.run_process(*RUN, "--max-turns", 40, "--turn-timeout", timeout)
    assert (
        result.code,
        result.exit_line,
        len(fake.prompts),
        workspace.meta["dollars_spent"],
    ) == snapshot
    assert not is_running(fake.processes[0].pid)


@covers("S-22")
@pytest.mark.parametrize(("agent_versions", "expected_version"), [([1, 2], 2), ([1], 1)])
def test_version_2_is_offered_on_request(
    workspace, fake, agent_versions, expected_version, snapshot
):
    first = [{"say": "Working."}, {"run": "touch made"}, {"usage": {"cost": 0.25}}]
    last = [*DONE, {"usage": {"cost": 0.5}}]
    fake.script(turns=[{"steps": first}, {"steps": last}], protocol_versions=agent_versions)
    workspace.env["CURSORLOOP_AGENT"] = f"{fake.path} acp"
    workspace.env["CURSORLOOP_PROTOCOL_VERSION"] = "2"
    assert workspace.run_process(*RUN).code == 0
    assert get_client_messages(fake)[0]["params"]["protocolVersion"] == expected_version
    assert (len(fake.prompts), workspace.meta["dollars_spent"]) == (2, 0.5) == snapshot
    assert (workspace.directory / "made").exists()


@covers("S-22")
def test_verdict_in_a_whole_message_is_read(workspace, fake, snapshot):
    content = [{"type": "text", "text": build_verdict_block(True, summary="Sent whole.")}]
    update = {"sessionUpdate": "agent_message", "messageId": "whole", "content": content}
    fake.script(steps=[build_tick_step(3), {"update": update}])
    workspace.env["CURSORLOOP_AGENT"] = f"{fake.path} acp"
    result = workspace.run_process(*RUN, "--protocol-version", 2, "--max-turns", 1)
    assert (result.code, "Sent whole." in result.out + result.err) == (0, True) == snapshot


@covers("R-4", "S-1", "S-9", "S-14")
def test_handshake_authenticates_and_sets_model(workspace, fake, snapshot):
    fake.script(steps=DONE, logged_in=False, models=[{"id": id, "name": id} for id in "ab"])
    workspace.write_file("cursorloop.toml", f'api_key = "{KEY}"')
    workspace.env["CURSORLOOP_AGENT"] = (
        f"{os.path.relpath(fake.path, workspace.root)} --model 'a' acp"
    )
    plan = ("run", "--plan", workspace.plan, "--cwd", workspace.directory)
    assert workspace.run_process(*plan, "--model", "b", cwd=workspace.root).code == 0
    assert (
        fake.argv,
        get_client_methods(fake)[: get_client_methods(fake).index("session/prompt")],
    ) == snapshot
    initialize, new = (message["params"] for message in get_client_messages(fake)[:2])
    offered = initialize["clientCapabilities"]
    assert not offered.get("terminal") and not any(offered.get("fs", {}).values())
    assert (initialize["protocolVersion"], new) == (
        1,
        {"cwd": str(workspace.directory), "mcpServers": []},
    )
    assert fake.processes[0].cwd == fake.environment["PWD"] == str(workspace.directory)
    assert fake.environment["CURSOR_API_KEY"] == KEY


@covers("R-4")
def test_handshake_timeout_is_60_seconds(workspace, snapshot, monkeypatch):
    monkeypatch.setattr("acp_harness.backends.acp.AcpBackend", lambda command, **options: options)
    assert (
        backend_factory.create_backend(LoopSettings({}), workspace.directory)["handshake_timeout"]
        == snapshot
    )


@covers("R-6", "R-4", "C-3")
@pytest.mark.parametrize(
    ("scenario", "flags"),
    [
        ({}, ["--agent", "no-such-agent"]),
        ({"startup": [{"crash": {"status": 7, "stderr": "Oh no."}}]}, []),
        ({"before": {"session/new": [{"fail": {"code": -32000}}]}}, []),
        ({}, ["--model", "no-such-model"]),
    ],
    ids=["missing", "dies", "logged out", "model"],
)
def test_startup_failure_sends_no_prompt(workspace, fake, snapshot, scenario, flags):
    fake.script(**scenario)
    result, doctor = workspace.run_process(*RUN, *flags), workspace.invoke_command("doctor", *flags)
    assert (result.code, result.reason, doctor.code, doctor.out.splitlines()[-1][:4]) == snapshot
    assert (fake.prompts, workspace.hooks.parent.exists()) == ([], False)


@covers("C-3")
def test_doctor_opens_session_without_prompt(workspace, fake, snapshot):
    assert (workspace.invoke_command("doctor", "--offline").code, fake.processes) == (0, [])
    assert json.loads(workspace.invoke_command("doctor", "--json").out)["checks"][-1] == snapshot
    assert (fake.prompts, is_running(fake.processes[0].pid)) == ([], False)


@covers("R-5", "A-5")
def test_agent_requests_are_answered_and_stray_output_is_skipped(workspace, fake, snapshot):
    workspace.env["CURSOR_API_KEY"] = KEY
    fake.turn(
        {"tool": {"title": "Build", "permission": True}},
        {"request": {"method": "cursor/ask_question", "params": {}}},
        {"request": {"method": "fs/read_text_file", "params": {}}},
        {"stderr": {"text": "x" * 999 + "\n", "repeat": 300}},
        *({"stderr": piece} for piece in (f"key {KEY[:9]}", f"{KEY[9:]}\n")),
        {"raw": f"Loading {KEY}"},
        {"stream": {"chunks": list(KEY), "interval": 0.002}},
        *DONE,
    )
    result = workspace.run_process(
        *RUN, "--log-level", "debug", "--log-file", "log", stdin=subprocess.PIPE
    )
    answers = [
        entry.get("result") or entry["error"]["code"]
        for entry in get_client_messages(fake)
        if "method" not in entry
    ]
    assert (
        result.code,
        answers,
        sorted(line for line in result.err.splitlines() if "***" in line),
    ) == snapshot
    events = [line["payload"].get("content") for line in workspace.read_json_lines("events.jsonl")]
    joined = "".join(content["text"] for content in events if isinstance(content, dict))
    assert joined.startswith("***")
    assert KEY not in workspace.read_all_files() + result.err


@covers("R-5")
def test_stray_line_warnings_are_limited(workspace, fake, snapshot):
    fake.turn({"raw": "noise\n" * 5000}, *DONE)
    result = workspace.run_process(*RUN, "--max-turns", 1)
    assert Counter(result.err.splitlines()).most_common() == snapshot


@covers("T-2")
def test_stderr_does_not_reset_stall_timeout(workspace, fake, snapshot):
    fake.turn(*[{"stderr": "still here\n"}, {"delay": 0.1}] * 600)
    result = workspace.run_process(*RUN, "--stall-timeout", 0.5)
    assert (
        result.code,
        result.exit_line,
        get_client_methods(fake).count("session/cancel"),
    ) == snapshot


@covers("F-1", "F-2", "W-1")
@pytest.mark.parametrize(
    ("profile", "failure"),
    [
        ("2026.10", {"message": "Upgrade your plan to continue"}),
        (None, {"message": "Internal error", "data": {"why": ["Slow down"], "retryAfter": "9s"}}),
    ],
    ids=["notice", "error answer"],
)
def test_notice_and_error_response_are_classified(workspace, fake, snapshot, profile, failure):
    fake.script(profile=profile, steps=[{"fail": failure}])
    result = workspace.run_process(*RUN, "--max-wait", 0.2)
    assert (result.code, result.exit_line.partition(" after ")[0], len(fake.prompts)) == snapshot


@covers("R-7")
def test_no_process_outlives_a_signal(workspace, fake, snapshot):
    workspace.write_file(".cursor/hooks.json", HOOKS)
    fake.script(ignore=["eof", "sigterm"], steps=["hang"])
    wrapper = f"trap '' TERM; sleep 300 & echo $! > child; exec {fake.path} acp"
    workspace.write_file("agent.sh", wrapper)
    run = workspace.start_process(*RUN, "--agent", "sh agent.sh")
    wait_until(lambda: fake.prompts)
    run.terminate()
    wait_until(lambda: "session/cancel" in get_client_methods(fake))
    run.send_signal(signal.SIGINT)  # A second signal must not abort the cleanup.
    result = wait_for_result(run)
    assert (result.code, result.exit_line, workspace.meta["status"]) == snapshot
    assert not is_running(fake.processes[0].pid)
    assert not is_running(int((workspace.directory / "child").read_text()))
    assert workspace.hooks.read_bytes() == HOOKS


@covers("C-4", "H-4", "R-8")
def test_resume_after_a_real_kill(workspace, fake, snapshot):
    workspace.write_file(".cursor/hooks.json", HOOKS)
    fake.turn(
        {"say": build_verdict_block(blocked_on="Old news.")},
        {"say": build_verdict_block()},
        {"usage": {"cost": 1}},
    )
    fake.turn({"usage": {"cost": 2}}, "stall")
    fake.turn({"usage": {"cost": 3}}, *DONE)
    run = workspace.start_process(*RUN, "--max-dollars", 5, "--agent", f"{fake.path} acp")
    wait_until(lambda: len(fake.prompts) == 2 and workspace.meta["dollars_spent"] == 2)
    run.kill()
    run.wait()
    wait_until(lambda: not is_running(fake.processes[0].pid))
    assert json.loads(workspace.run_process("status").out)["status"] == "crashed"
    assert workspace.hooks.read_bytes() == HOOKS
    result = workspace.run_process("resume")
    assert (result, workspace.meta["turns_spent"], workspace.meta["dollars_spent"]) == snapshot
    assert get_client_methods(fake)[:3] == ["initialize", "session/load", "session/prompt"]


def test_watch_follows_a_run_that_another_terminal_stops(workspace, fake):
    fake.script(
        steps=[{"say": "Wait for it. "}, {"say": build_verdict_block(remaining_work=["wait"])}]
    )
    run = workspace.start_process(*RUN)
    wait_until(lambda: fake.prompts)
    watch = workspace.start_process("watch", "--follow")
    assert "Wait for it." in watch.stdout.readline()
    assert workspace.run_process("stop").code == 0
    assert (wait_for_result(run).code, wait_for_result(watch).code) == (130, 0)


def test_ctrl_c_ends_a_watch_but_not_the_run(workspace, fake):
    fake.turn({"say": "Wait for it. "}, "stall")
    run = workspace.start_process(*RUN)
    wait_until(lambda: fake.prompts)
    watch = workspace.start_process("watch", "--follow")
    watch.stdout.readline()
    watch.send_signal(signal.SIGINT)
    assert (wait_for_result(watch)[::2], run.poll()) == ((130, "cursorloop: interrupted\n"), None)


def test_closed_output_pipe_does_not_end_run(workspace, fake):
    fake.script(steps=DONE)
    run = workspace.start_process(*RUN)
    run.stderr.close()
    run.stdout.close()
    assert (run.wait(120), workspace.meta["status"]) == (0, "finished")


@pytest.mark.parametrize("command", ["status", "logs", "watch", "runs"])
def test_closed_or_full_stdout_is_handled(workspace, command):
    workspace.run_plan(flags="--max-turns 1")
    assert workspace.run_process(command, wrapper=["sh", "-c", '"$@" >&-', "sh"])[::2] == (0, "")
    full = workspace.run_process(command, wrapper=["sh", "-c", '"$@" >/dev/full', "sh"])
    assert (full.code, full.err) == (1, "cursorloop: No space left on device\n")


def test_run_works_in_c_locale_without_home(workspace, fake):
    workspace.env |= {"LANG": "C", "LC_ALL": "C", "HOME": "/no/such/home"}
    fake.script(steps=[build_tick_step(3), {"say": build_verdict_block(True, summary="Fertig ✓")}])
    assert workspace.run_process(*RUN, encoding="utf-8")[:2] == (0, "Done: Fertig ✓\n")
    assert json.loads(workspace.run_process("status").out)["cwd"] == str(workspace.directory)
    assert "Usage: cursorloop" in workspace.run_process().err


def test_unencodable_characters_are_escaped(workspace, fake):
    workspace.env["PYTHONIOENCODING"] = "ascii"
    fake.script(steps=[build_tick_step(3), {"say": build_verdict_block(True, summary="Fertig ✓")}])
    assert workspace.run_process(*RUN)[:2] == (0, "Done: Fertig \\u2713\n")


def test_an_interrupted_doctor_leaves_no_agent(workspace, fake):
    fake.script(before={"initialize": ["hang"]}, ignore=["eof"])
    doctor = workspace.start_process("doctor")
    wait_until(lambda: fake.processes and get_client_methods(fake))
    doctor.terminate()
    assert wait_for_result(doctor) == (130, "", "cursorloop: interrupted\n")
    assert not is_running(fake.processes[0].pid)
