"""The idle-turn limit, the total time limit, and answering a blocked run."""

from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acp_harness.loop import file_changes
from conformance.loop.fake_backend import (
    call_function,
    edit_file,
    fail_with_rate_limit,
    finish,
    hang,
    send_text,
    send_tool_call,
    send_verdict,
    tick_items,
    wait_for_cancel,
)
from conformance.loop.workspace_fixture import KEY, PLAN, LoopWorkspace

covers = pytest.mark.covers
working = send_text("Working.")


def build_append_step(workspace, name):
    def append_line():
        (workspace.directory / name).parent.mkdir(exist_ok=True)
        with (workspace.directory / name).open("a") as file:
            file.write("A line.\n")

    return call_function(append_line)


@covers("V-10", "S-19")
def test_only_ticks_and_new_file_contents_are_progress(snapshot):
    def build_cases(workspace):
        append, cache = (build_append_step(workspace, name) for name in ("out", "__pycache__/a"))
        replies = [send_text(f"Reply {number}.") for number in range(12)]
        ticked = PLAN.replace("[ ]", "[x]", 1)
        (workspace.directory / "src").mkdir()
        (workspace.directory / "link").symlink_to("src")
        obsolete = [workspace.write_file(f"old{number}", "") for number in range(3)]
        return {
            "same reply": [working],
            "append without a tool": [[append, reply] for reply in replies],
            "tool without a change": [[send_tool_call(), reply] for reply in replies],
            "cache changed": [[send_tool_call(), cache, reply] for reply in replies],
            "same turn appends": [[send_tool_call(), append]],
            "new turn appends": [[send_tool_call(), append, reply] for reply in replies],
            "edit without a tool": [
                [call_function(partial(workspace.write_file, "a", str(number))), working]
                for number in range(12)
            ],
            "same content rewritten": [[edit_file("a", "x"), reply] for reply in replies],
            "two contents alternate": [edit_file("a", str(n % 2)) for n in range(12)],
            "tick undone and redone": [edit_file("plan.md", p) for p in [ticked, PLAN] * 6],
            "tick in turn 4": [working, working, working, [tick_items(), working], working],
            "three deletions": [
                *([send_tool_call(rawInput=p.name), call_function(p.unlink)] for p in obsolete),
                working,
            ],
            "new content each turn": [edit_file("src/a", str(number)) for number in range(12)],
        }

    outcomes = {}
    with LoopWorkspace() as workspace:
        names = list(build_cases(workspace))
    for name in names:
        with LoopWorkspace() as workspace:
            result = workspace.run_plan(*build_cases(workspace)[name], flags="--max-turns 12")
            outcomes[name] = f"{result.reason} after {len(workspace.agent.sent)}"
    assert outcomes == snapshot


@covers("V-10", "S-19")
@settings(max_examples=6)
@given(limit=st.integers(1, 3), is_waiting=st.booleans())
def test_waiting_agent_gets_four_times_the_idle_limit(limit, is_waiting):
    reply = send_verdict(remaining_work=["wait for CI" if is_waiting else "the rest"])
    with LoopWorkspace(CURSORLOOP_MAX_IDLE_TURNS=str(limit)) as workspace:
        assert workspace.run_plan(reply).reason == "no_progress"
        assert len(workspace.agent.sent) == limit * (4 if is_waiting else 1)


@covers("V-10")
def test_tick_in_a_plan_outside_the_workspace_is_progress(workspace, snapshot):
    (directory := workspace.root / "other").mkdir()
    flags = ("--plan", workspace.plan, "--cwd", directory, "--max-idle-turns", 1)
    workspace.agent.set_scripts([tick_items(), working])
    assert workspace.invoke_command("run", *flags).exit_line == snapshot


@covers("V-10")
def test_log_file_in_workspace_is_not_progress(workspace, snapshot):
    scripts = [send_tool_call(rawInput=number) for number in range(9)]
    assert workspace.run_plan(*scripts, flags="--log-file log --max-turns 9").exit_line == snapshot


@covers("L-5")
@pytest.mark.parametrize("excess", [0, 1])
def test_oversized_workspace_counts_as_changed(workspace, snapshot, monkeypatch, excess):
    assert file_changes.MAX_FILE_COUNT == 100_000
    monkeypatch.setattr(file_changes, "MAX_FILE_COUNT", 1 - excess)
    scripts = [send_tool_call(rawInput=number) for number in range(9)]
    assert workspace.run_plan(*scripts, flags="--max-turns 9").reason == snapshot


@covers("T-3", "S-20")
@pytest.mark.parametrize("when", ["handshake", "turn", "wait"])
@settings(max_examples=2)
@given(limit=st.integers(1, 99))
def test_max_time_ends_the_run_in_any_phase(when, limit):
    with LoopWorkspace(CURSORLOOP_MAX_TIME=str(limit)) as workspace:
        workspace.agent.handshake_steps = [hang] * (when == "handshake")
        result = workspace.run_plan(hang if when == "turn" else fail_with_rate_limit())
        assert (result.code, result.reason, workspace.agent.closed_at) == (1, "max_time", limit)


@covers("T-3", "C-4")
def test_max_time_is_summed_over_resumes(workspace, snapshot):
    turn = [wait_for_cancel(40), working]
    reasons = [
        workspace.run_plan(turn, flags="--max-turns 2 --max-time 100").reason,
        workspace.resume_run(flags="--max-turns 9").reason,
        workspace.resume_run().reason,
    ]
    assert (reasons, workspace.agent.cancels, len(workspace.agent.opened)) == snapshot
    assert workspace.resume_run(finish, flags="--max-time 101").code == 0


@covers("C-14")
@pytest.mark.parametrize("method", ["--answer", "prompt"])
@pytest.mark.parametrize("tick_count", [1, 3])
def test_answer_to_blocked_run_reaches_the_agent(workspace, snapshot, method, tick_count):
    workspace.env["CURSOR_API_KEY"] = KEY
    blocked = [tick_items(tick_count), send_verdict(True, blocked_on="Which database?")]
    assert workspace.run_plan(blocked, finish).reason == "blocked"
    assert workspace.invoke_command("resume", "--answer", " ").code == 2
    answer = [method, f"Use SQLite with {KEY}."]
    queued = workspace.invoke_command(*answer).out if method == "prompt" else None
    assert workspace.invoke_command("resume", *answer * (method != "prompt")).code == 0
    assert (queued, workspace.agent.sent[1].prompt.rpartition("\n\n")[2]) == snapshot
    assert KEY not in workspace.read_all_files()


@covers("C-14")
def test_answer_is_sent_even_if_the_plan_was_ticked_meanwhile(workspace, snapshot):
    workspace.run_plan(working, flags="--max-turns 1")
    workspace.plan.write_text(PLAN.replace("[ ]", "[x]"))
    assert workspace.resume_run(flags="--answer Check. --max-turns 2").code == 0
    assert workspace.agent.sent[1].prompt.rpartition("\n\n")[2] == snapshot
