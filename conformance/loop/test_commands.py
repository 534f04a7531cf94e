"""The commands beside `run`."""

import json
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.loop.fake_backend import (
    call_function,
    fail_turn,
    fail_with_rate_limit,
    finish,
    schedule_step,
    send_text,
    send_verdict,
    spend_dollars,
    tick_items,
)
from conformance.loop.workspace_fixture import HOOKS, KEY, RUN, LoopWorkspace

covers = pytest.mark.covers
working = send_text("Working.")


@covers("C-2", "X-5")
def test_doctor_shows_each_setting_and_its_source(workspace, snapshot):
    workspace.env |= {
        "CURSOR_API_KEY": KEY,
        "CURSORLOOP_MAX_DOLLARS": "5",
        "CURSORLOOP_COLOUR": "1",
    }
    workspace.write_file("cursorloop.toml", 'billing_lexicon = ["a", "b c"]')
    workspace.write_file("~/.config/cursorloop/config.toml", 'agent = "/bin/sh"')
    result = workspace.invoke_command(
        "doctor", "--offline", "--max-turns", "40", "--no-managed-hooks"
    )
    assert (result.code, workspace.normalize_output(result.out), result.err) == snapshot


def run_doctor_checks(workspace, *flags):
    result = workspace.invoke_command("doctor", "--json", "--offline", "--agent", "/bin/sh", *flags)
    checks = json.loads(result.out)["checks"]
    return result.code, [
        f"{entry['level']} {entry['name']}" for entry in checks if entry["level"] != "pass"
    ]


@covers("C-3")
def test_doctor_reports_failed_checks(workspace, snapshot):
    observed = {"no repository": run_doctor_checks(workspace)}
    subprocess.run(["git", "init", "-q"], cwd=workspace.directory, check=True, env=workspace.env)
    observed["not ignored"] = run_doctor_checks(workspace)
    workspace.run_until_crash([working])
    observed["after a crash"] = run_doctor_checks(workspace)
    observed["all well"] = run_doctor_checks(workspace)
    observed["no such agent"] = run_doctor_checks(workspace, "--agent", "no-such-agent acp")
    observed["root"] = run_doctor_checks(workspace, "--cwd", "/")
    observed["cap"] = run_doctor_checks(workspace, "--max-dollars", "5")
    observed["cap and price"] = run_doctor_checks(
        workspace, "--max-dollars", "5", "--turn-cost", "1"
    )
    observed["sdk without a key"] = run_doctor_checks(workspace, "--agent", "sdk")
    workspace.env["CURSOR_API_KEY"] = KEY
    observed["sdk with a key"] = run_doctor_checks(workspace, "--agent", "sdk")
    assert observed == snapshot


@covers("C-4", "X-25")
@pytest.mark.parametrize("loads_sessions", [True, False])
def test_resume_reuses_run_directory(workspace, snapshot, loads_sessions):
    workspace.agent.loads_sessions = loads_sessions
    workspace.run_until_crash(
        [tick_items(), spend_dollars(1), working],
        [spend_dollars(1)],
        flags="--max-turns 3 --model m",
    )
    assert workspace.invoke_command("runs").out == "r\tcrashed\tRUNNING\n"
    assert workspace.summarize_run(workspace.resume_run([spend_dollars(1), working])) == snapshot
    assert workspace.agent.opened == [("m", None), ("m", "session-1")]
    assert workspace.agent.sent[-1].prompt.startswith("Continue") == loads_sessions
    assert workspace.resume_run(finish, flags="--max-turns 4").code == 0
    assert workspace.resume_run()[::2] == (1, "cursorloop: run r is finished\n")


@covers("C-4")
def test_resume_rejects_redacted_or_moved_agent(workspace, snapshot):
    workspace.invoke_command(*RUN, "--max-turns", 1, "--agent", f"agent --api-key {KEY}")
    assert KEY not in workspace.read_all_files()
    outputs = [workspace.resume_run(), workspace.resume_run(flags="--agent ./mine").reason]
    workspace.directory = workspace.agent.directory = workspace.directory.rename(
        workspace.root / "clone"
    )
    outputs += [
        workspace.resume_run(),
        workspace.resume_run(finish, flags="--agent mine --max-turns 2")[:2],
    ]
    assert outputs == snapshot


@covers("C-5", "X-19")
@pytest.mark.parametrize("when", ["working", "finishing", "waiting"])
def test_stop_ends_run_after_turn_or_during_wait(workspace, snapshot, when):
    outputs = []
    stop = workspace.build_command_step("stop", into=outputs)
    scripts = {
        "working": [stop, working],
        "finishing": [stop, *finish],
        "waiting": [schedule_step(7.21, stop), fail_with_rate_limit()],
    }
    assert (workspace.summarize_run(workspace.run_plan(scripts[when])), outputs) == snapshot
    assert workspace.agent.closed_at < 8.21
    assert list((workspace.run_directory / "inbox").iterdir()) == []


@covers("C-5")
def test_resume_discards_stale_stop(workspace, snapshot):
    workspace.run_until_crash(
        [
            workspace.build_command_step("stop"),
            workspace.build_command_step("prompt", "Mind the gap."),
        ]
    )
    assert workspace.summarize_run(workspace.resume_run(finish)) == snapshot
    assert workspace.agent.sent[-1].prompt.endswith("Mind the gap.")


@covers("C-7", "A-4", "X-19")
@settings(max_examples=8)
@given(st.lists(st.from_regex(r"Note [a-zé]{1,9}\.", fullmatch=True), min_size=1, max_size=4))
def test_queued_text_joins_the_next_turn_once(notes):
    with LoopWorkspace() as workspace:
        queue = [workspace.build_command_step("prompt", note) for note in notes]
        write_invalid_command = call_function(
            lambda: (workspace.run_directory / "inbox/1-junk.cmd.json").write_text("[1")
        )
        workspace.run_plan([write_invalid_command, *queue, fail_turn()], working, working, finish)
        first, resend, second, third = (sent.prompt for sent in workspace.agent.sent)
        assert (resend, second) == (first, "\n\n".join([third, *notes]))
        assert [line["text"] for line in workspace.read_audit_records("control")] == notes
        assert workspace.invoke_command("prompt", " ").code == 2


@covers("C-14")
@pytest.mark.parametrize(("max_turns", "expected_reason"), [(1, "max_turns"), (2, "done")])
def test_text_queued_in_the_last_turn_is_not_dropped(
    workspace, snapshot, max_turns, expected_reason
):
    queue_text = workspace.build_command_step("prompt", "Also update the changelog.")
    result = workspace.run_plan([queue_text, *finish], finish, flags=f"--max-turns {max_turns}")
    assert (result.reason, result.exit_line) == (expected_reason, snapshot)
    workspace.resume_run(flags="--max-turns 2")
    assert [sent.prompt.endswith("changelog.") for sent in workspace.agent.sent] == [False, True]


@covers("C-6", "A-2", "A-3", "A-4", "X-24")
def test_status_logs_and_watch(workspace, snapshot):
    scripts = (
        [fail_with_rate_limit(1)],
        [spend_dollars(0.25), tick_items(), send_text("One done.")],
        [spend_dollars(0.5), *finish],
    )
    workspace.run_plan(
        *scripts, flags="--max-dollars 5 --billing-lexicon a --rate-limit-lexicon too_many"
    )
    for command, file in (
        ("status", "meta.json"),
        ("logs", "audit.jsonl"),
        ("watch", "events.jsonl"),
    ):
        printed = workspace.invoke_command(command).out
        assert printed == (workspace.run_directory / file).read_text()
        assert workspace.normalize_output(printed) == snapshot(name=command)


@covers("C-6", "C-11", "X-24")
def test_commands_select_newest_live_run(workspace, snapshot):
    outputs = {
        command: workspace.invoke_command(command)
        for command in ("status", "logs", "resume", "runs")
    }
    for run_id in ("z-old", "a-new"):
        workspace.run_plan(working, command=f"run --plan plan.md --max-turns 1 --run-id {run_id}")
    for command in ("runs", "stop", "prompt hello --run-id z-old", "logs --run-id other"):
        outputs[f"later {command}"] = workspace.invoke_command(*command.split())
    live = []
    workspace.resume_run(
        [workspace.build_command_step("status", into=live), *finish],
        flags="--run-id z-old --max-turns 2",
    )
    outputs["live"] = [json.loads(live[0].out)[key] for key in ("run_id", "status")]
    assert {
        name: workspace.normalize_output(repr(result)) for name, result in outputs.items()
    } == snapshot


@covers("C-6")
def test_active_run_without_process_is_crashed(workspace, snapshot):
    workspace.run_until_crash([working])
    assert (workspace.meta["status"], workspace.invoke_command("runs").out) == snapshot


@covers("C-6", "A-7")
@pytest.mark.parametrize("damage", ["{", "[]", "{}", '{"format_version": 2}', "no resume"])
def test_damaged_run_is_reported_and_others_are_listed(workspace, snapshot, damage):
    workspace.run_plan(working, flags="--max-turns 1")
    shutil.copytree(workspace.run_directory, workspace.run_directory.with_name("good"))
    text = json.dumps(workspace.meta | {"resume": {}}) if damage == "no resume" else damage
    (workspace.run_directory / "meta.json").write_text(text)
    result = workspace.resume_run(flags="--run-id r")
    assert (result.code, workspace.normalize_output(result.err)) == snapshot
    assert "good\tfailed\tFAILED\n" in workspace.invoke_command("runs").out


@covers("C-8", "H-4")
@pytest.mark.parametrize(
    "command", ["reset", "status", "logs", "runs", "stop", "doctor --offline", "run --plan gone.md"]
)
def test_the_next_command_restores_the_hooks(workspace, snapshot, command):
    workspace.write_file(".cursor/hooks.json", HOOKS)
    workspace.run_until_crash([working])
    assert workspace.hooks.read_bytes() != HOOKS
    workspace.invoke_command(*command.split())
    assert workspace.hooks.read_bytes() == HOOKS
    assert workspace.invoke_command("reset") == snapshot


@covers("C-9", "E-4")
def test_wind_down_writes_handoff(workspace, snapshot):
    workspace.env["CURSORLOOP_MAX_TURNS"] = "5"
    invalidate_setting = call_function(lambda: workspace.env.update(CURSORLOOP_MAX_TURNS="many"))
    request_wind_down = workspace.build_command_step("wind-down", "--reason", "Going home.")
    result = workspace.run_plan(
        [
            tick_items(),
            spend_dollars(1),
            invalidate_setting,
            request_wind_down,
            send_verdict(remaining_work=["the rest"]),
        ]
    )
    handoff = workspace.normalize_output((workspace.run_directory / "handoff.json").read_text())
    assert (
        workspace.summarize_run(result),
        workspace.meta["phase"],
        json.loads(handoff),
    ) == snapshot


@covers("C-9")
def test_hooks_commands_install_and_restore(workspace, snapshot):
    workspace.write_file(".cursor/hooks.json", HOOKS)
    steps = ("status", "install", "install", "status", "diff", "restore", "status")
    assert [
        workspace.normalize_output(workspace.invoke_command("hooks", step).out) for step in steps
    ] == snapshot
    assert workspace.hooks.read_bytes() == HOOKS
    workspace.write_file(".cursor/hooks.json", "[]")
    assert workspace.invoke_command("hooks", "install").err.endswith(
        "hooks.json is not a JSON object\n"
    )


@covers("C-9")
def test_doctor_classifies_saved_failure(workspace, snapshot):
    outputs = []
    for saved in (
        "You are out of credits",
        '{"code": -32000, "message": "No."}',
        '{"id": 1, "error": {"code": -32603, "message": "Oh.", "data": [{"why": "Slow down"}]}}',
        '{"event_type": "failure", "run_id": "billing", "text": "RetriableError"}',
    ):
        outputs.append(
            workspace.invoke_command(
                "doctor", "--explain-error", workspace.write_file("e", saved)
            ).out
        )
    assert outputs == snapshot
    assert workspace.invoke_command("doctor", "--explain-error", "gone").code == 2
    assert workspace.invoke_command("--version").out.startswith("cursorloop, version ")
