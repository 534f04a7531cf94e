"""`--verify`: the command must succeed before the run is done."""

import asyncio
import signal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acp_harness.loop.verify import VerifyResult, run_verify_command
from conformance.loop.fake_backend import edit_file, finish, send_signal_to_self, send_text
from conformance.loop.workspace_fixture import KEY, LoopWorkspace
from tests.support.processes import is_running

covers = pytest.mark.covers


@covers("V-11", "S-18", "A-5")
def test_failed_command_sends_its_output_to_the_agent(workspace, snapshot):
    workspace.use_virtual_time = False
    workspace.env["CURSOR_API_KEY"] = KEY
    workspace.env["CURSORLOOP_VERIFY"] = (
        'cat; echo "key $CURSOR_API_KEY"; test -e fixed || { echo missing >&2; exit 3; }'
    )
    result = workspace.run_plan(finish, edit_file("fixed", ""), flags="--max-turns 3")
    audit = [(r["success"], r["output"]) for r in workspace.read_audit_records("verify")]
    assert (result, workspace.agent.sent[1].prompt.partition("\n\n")[2], audit) == snapshot
    assert KEY not in workspace.read_all_files()


@covers("V-11", "V-7", "V-10")
@pytest.mark.parametrize("plan", ["- [x] a", "- [ ] a", "Free text."])
@settings(max_examples=2)
@given(max_turns=st.sampled_from([2, 9]))
def test_run_never_exits_0_while_the_command_fails(plan, max_turns):
    async def fail_verification(*_):
        return VerifyResult("exited with status 1")

    with LoopWorkspace(plan, CURSORLOOP_VERIFY="false") as workspace:
        workspace.run_verify_command = fail_verification
        result = workspace.run_plan(finish, flags=f"--max-turns {max_turns}")
        assert result.reason == ("max_turns" if max_turns == 2 else "no_progress")
        assert workspace.agent.sent[-1].prompt.endswith("Its output:\n(none)")
        del workspace.env["CURSORLOOP_VERIFY"]
        assert workspace.resume_run().code == 1


@covers("V-11")
def test_ticked_plan_that_passes_starts_no_agent(snapshot):
    with LoopWorkspace("- [x] a") as workspace:
        workspace.use_virtual_time = False
        result = workspace.run_plan(flags="--verify true --max-turns 1")
        assert (result, workspace.agent.opened) == snapshot


@covers("V-11", "T-3", "R-7")
@pytest.mark.parametrize("cause", ["signal", "max_time"])
def test_interrupt_cancels_the_command(workspace, snapshot, cause):
    async def hang_verification(command, directory, environ, timeout):
        assert timeout == 77
        if cause == "signal":
            await send_signal_to_self(signal.SIGINT)(None)
        await asyncio.sleep(10**6)

    workspace.run_verify_command = hang_verification
    result = workspace.run_plan(finish, flags="--verify slow --max-time 9 --turn-timeout 77")
    assert (result.exit_line, workspace.agent.closed_at) == snapshot


@covers("V-11", "C-4")
def test_moved_run_does_not_run_its_saved_command(workspace, snapshot):
    workspace.run_plan(send_text("Working."), flags="--verify true --max-turns 1")
    workspace.directory = workspace.directory.rename(workspace.root / "clone")
    assert workspace.resume_run() == snapshot


@covers("V-11")
def test_timeout_and_exit_end_the_process_group(tmp_path, snapshot):
    environ = {"PATH": "/usr/bin:/bin"}
    results = [
        asyncio.run(run_verify_command(command, directory, environ, timeout))
        for command, directory, timeout in [
            ("sleep 600 & echo $! > pid", tmp_path, 60),
            ("sleep 600", tmp_path, 0.01),
            ("true", tmp_path / "gone", 60),
        ]
    ]
    assert not is_running(int((tmp_path / "pid").read_text()))
    assert [str(result.problem).partition(": ")[0] for result in results] == snapshot


@covers("L-6")
@settings(max_examples=3)
@given(size=st.sampled_from([16384, 16385, 10**6]))
def test_only_the_end_of_long_output_is_kept(size):
    command = f"head -c {size - 3} /dev/zero; printf end"
    output = asyncio.run(run_verify_command(command, "/", {"PATH": "/usr/bin:/bin"}, 60)).output
    assert output == "…" * (size > 16384) + "\0" * 16381 + "end"
