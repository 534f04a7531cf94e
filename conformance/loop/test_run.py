"""Phases, the priority of exit reasons, timeouts, the lock and exit codes."""

import shutil
import signal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acp_harness.loop.policy.attempt import choose_permission_option
from conformance.loop.fake_backend import (
    call_function,
    end_turn,
    fail_turn,
    fail_with_rate_limit,
    finish,
    hang,
    request_permission,
    schedule_step,
    send_keepalive,
    send_signal_to_self,
    send_text,
    send_verdict,
    spend_dollars,
    wait_for_cancel,
)
from conformance.loop.workspace_fixture import HOOKS, LoopWorkspace

covers = pytest.mark.covers
working = send_text("Working.")


@covers("R-1", "R-2", "A-2", "X-18", "X-24")
def test_meta_tracks_phases(workspace, snapshot):
    observed = []

    def record_phase():
        meta = workspace.meta
        observed.append(
            (meta["status"], meta["phase"], meta["turns_spent"], bool(meta["waiting_until"]))
        )

    workspace.agent.handshake_steps = [call_function(record_phase)]
    limited = [
        call_function(record_phase),
        schedule_step(1, call_function(record_phase)),
        fail_with_rate_limit(),
    ]
    workspace.run_plan(
        limited,
        limited,
        [call_function(record_phase), working],
        [call_function(record_phase), *finish],
    )
    record_phase()
    assert observed == snapshot
    assert (len(workspace.agent.opened), len(workspace.agent.sent)) == (1, 4)


ORDER = [
    "stopped",
    "stalled",
    "cancelled for cost",
    "auth",
    "blocked",
    "done",
    "wind_down",
    "max_turns",
]


@covers("R-3")
@pytest.mark.parametrize("first", range(len(ORDER)), ids=ORDER)
@settings(max_examples=8)
@given(others=st.sets(st.sampled_from(ORDER)).map(lambda left_out: set(ORDER) - left_out))
def test_the_first_reason_that_applies_wins(first, others):
    causes = {ORDER[first]} | (others & set(ORDER[first:]))
    with LoopWorkspace() as workspace:
        scripts = {
            "wind_down": [workspace.build_command_step("wind-down")],
            "done": finish,
            "blocked": [send_verdict(True, blocked_on="The network.")],
            "stalled": [schedule_step(0, send_keepalive), ignore_cancel_for(700)],
            "cancelled for cost": [spend_dollars(9)],
            "stopped": [send_signal_to_self(signal.SIGINT)],
            "auth": [fail_turn(code=-32000)],
        }
        script = [run_step for cause in scripts if cause in causes for run_step in scripts[cause]]
        flags = "--max-dollars 5" + (" --max-turns 1" if "max_turns" in causes else "")
        reason = workspace.run_plan([working, *script, end_turn("max_tokens")], flags=flags).reason
        assert reason == ORDER[first].replace("cancelled for cost", "max_dollars")


def ignore_cancel_for(seconds):
    async def run_step(agent):
        await wait_for_cancel(seconds)(agent)

    return run_step


@covers("T-1", "S-5", "X-6")
@pytest.mark.parametrize("seconds", [1799.5, 1800.5])
def test_turn_timeout_applies_despite_messages(workspace, snapshot, seconds):
    keepalive_steps = [wait_for_cancel(seconds / 4), send_keepalive] * 4
    assert workspace.summarize_run(workspace.run_plan([*finish, *keepalive_steps])) == snapshot


@covers("T-2", "S-6", "X-6")
@pytest.mark.parametrize("seconds", [599.5, 600.5])
def test_a_silent_turn_stalls(workspace, snapshot, seconds):
    assert (
        workspace.summarize_run(
            workspace.run_plan([wait_for_cancel(100), *finish, wait_for_cancel(seconds)])
        )
        == snapshot
    )


@covers("T-1", "T-2")
@settings(max_examples=5)
@given(limit=st.integers(2, 14))
def test_timeouts_exclude_handshake_and_waits(limit):
    with LoopWorkspace() as workspace:
        workspace.agent.handshake_steps = [wait_for_cancel(50)]
        flags = f"--turn-timeout {limit} --stall-timeout {limit}"
        result = workspace.run_plan(
            [wait_for_cancel(limit - 1), fail_with_rate_limit(0)],
            [wait_for_cancel(limit - 1), *finish],
            flags=flags,
        )
        assert (result.code, workspace.agent.cancels) == (0, [])


@covers("R-5")
@settings(max_examples=15)
@given(st.lists(st.sampled_from(["allow_once", "allow_always", "reject_once"]), unique=True))
def test_allow_once_is_preferred(kinds):
    with LoopWorkspace() as workspace:
        workspace.run_plan(
            [request_permission(*kinds), spend_dollars(9), request_permission(*kinds)],
            flags="--max-dollars 1",
        )
        best = [f"id-{kind}" for kind in ("allow_once", "allow_always") if kind in kinds]
        assert workspace.agent.permission_responses == [best[0] if best else None, None]
    assert (
        choose_permission_option({"options": 3})
        is choose_permission_option({"options": kinds})
        is None
    )


@covers("R-4", "R-6")
@pytest.mark.parametrize(
    "failure",
    [
        fail_turn(code=-32000),
        fail_turn(code=-32602),
        fail_turn("Slow down"),
        fail_turn("billing", gone=True),
    ],
    ids=["auth", "model", "limited", "gone"],
)
def test_handshake_failure_is_classified(workspace, snapshot, failure):
    workspace.agent.handshake_steps = [failure]
    assert workspace.summarize_run(workspace.run_plan()) == snapshot


@covers("R-7", "E-4")
@pytest.mark.parametrize("when", ["handshake", "turn", "wait"])
@settings(max_examples=4)
@given(number=st.sampled_from([signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT]))
def test_a_signal_ends_the_run_at_once_and_cleanly(when, number):
    with LoopWorkspace() as workspace:
        workspace.write_file(".cursor/hooks.json", HOOKS)
        workspace.agent.handshake_steps = [hang] if when == "handshake" else []
        workspace.agent.handshake_steps.insert(0, schedule_step(5, send_signal_to_self(number)))
        ignored = signal.signal(
            signal.SIGHUP, signal.SIG_DFL
        )  # As it is, if pytest is under nohup.
        workspace.callback(signal.signal, signal.SIGHUP, ignored)
        result = workspace.run_plan(hang if when == "turn" else fail_with_rate_limit())
        assert result.code == 130
        assert result.exit_line == f"Run failed: stopped: interrupted by {number.name}"
        assert (workspace.agent.closed_at, workspace.agent.cancels) == (
            5,
            [5] if when == "turn" else [],
        )
        assert (workspace.hooks.read_bytes(), workspace.meta["status"]) == (HOOKS, "stopped")


@covers("R-7")
def test_under_nohup_a_hangup_changes_nothing(workspace, snapshot):
    workspace.callback(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, signal.SIG_IGN))
    assert (
        workspace.summarize_run(workspace.run_plan([send_signal_to_self(signal.SIGHUP), *finish]))
        == snapshot
    )


@covers("R-8", "X-23")
def test_workspace_lock_excludes_second_run(workspace, snapshot):
    others = []
    commands = ("run --plan plan.md", "resume", "reset", "hooks install")
    attempts = [workspace.build_command_step(*command.split(), into=others) for command in commands]
    hooked = call_function(lambda: others.append("stop.sh" in workspace.hooks.read_text()))
    assert workspace.run_plan([*attempts, hooked, *finish]).code == 0
    assert others == snapshot
    assert workspace.invoke_command("runs").out == "r\tfinished\tCOMPLETE\n"


@covers("R-8", "A-6", "H-4")
def test_deleted_state_directory_is_recreated(workspace, snapshot):
    workspace.write_file(".cursor/hooks.json", HOOKS)
    clean, others = call_function(lambda: shutil.rmtree(workspace.directory / ".cursorloop")), []
    second = workspace.build_command_step("run", "--plan", "plan.md", into=others)
    result = workspace.run_plan(
        [clean, second, working], [workspace.build_command_step("stop"), working]
    )
    assert (workspace.summarize_run(result), others) == snapshot
    assert workspace.hooks.read_bytes() == HOOKS
    assert (workspace.directory / ".cursorloop/.gitignore").read_text() == "*\n"


@covers("E-1", "E-2", "E-4", "C-1", "X-20")
def test_exit_code_depends_only_on_reason(snapshot):
    wording = "database stopped; max wait; handoff"
    runs = {
        "done": ([finish], ""),
        "max_turns": ([working], "--max-turns 1"),
        "max_dollars": ([working], "--max-dollars 1 --turn-cost 1"),
        "max_time": ([hang], "--max-time 9"),
        "no_progress": ([working], ""),
        "cost_unknown": ([working], "--max-dollars 1"),
        "turn_timeout": ([hang], "--turn-timeout 1"),
        "stalled": ([hang], ""),
        "billing": ([fail_turn(wording, http_status=402)], ""),
        "blocked": ([send_verdict(blocked_on=wording)], ""),
        "config": ([fail_turn(wording, code=-32602)], ""),
        "agent_error": ([fail_turn(wording)], ""),
        "auth": ([fail_turn(wording, code=-32000)], ""),
        "max_wait": ([fail_with_rate_limit()], "--max-wait 0"),
        "stopped": ([send_signal_to_self(signal.SIGTERM)], ""),
    }
    ends = {}
    for reason, (scripts, flags) in runs.items():
        with LoopWorkspace() as workspace:
            result = workspace.run_plan(*scripts, flags=flags)
            assert result.err.startswith("Run id: r\n")
            assert (result.reason, bool(result.out)) == (reason, reason == "done")
            ends[reason] = f"{result.code} {workspace.meta['status']} {workspace.meta['phase']}"
    assert ends == snapshot


@covers("C-1", "L-3")
def test_control_characters_are_escaped(snapshot):
    with LoopWorkspace("Free text.") as workspace:
        result = workspace.run_plan(
            send_verdict(True, summary="a\x1b[2J\nb\u202e\ud800" + "c" * 3000)
        )
        assert result.out.count("c") == 2000 - len("Done: a?[2J b??…")
        assert result.out.replace("c", "") == snapshot
