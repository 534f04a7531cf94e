"""On a real terminal: the live line, Ctrl-C, and a window that closes."""

import signal

import pexpect
import pytest

from conformance.loop.workspace_fixture import HOOKS, RUN, build_tick_step
from tests.support.processes import is_running, wait_until

SHOW_CURSOR = "\x1b[?25h"


@pytest.fixture
def spawn_terminal(workspace, fake):
    def spawn_run(*flags):
        child = pexpect.spawn(
            "cursorloop",
            [*RUN, *flags],
            cwd=workspace.directory,
            env=workspace.env | {"TERM": "xterm"},
            encoding="utf-8",
            timeout=60,
            dimensions=(24, 120),
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
        )
        workspace.callback(child.close, force=True)
        return child

    workspace.write_file(".cursor/hooks.json", HOOKS)
    return spawn_run


@pytest.mark.covers("C-12")
def test_status_line_shows_wait_countdown(fake, spawn_terminal, snapshot):
    fake.turn(build_tick_step(1), {"say": "One."}, {"usage": {"cost": 1.25}})
    fake.turn({"fail": {"message": "[bold]Too many requests", "data": {"retryAfter": 100}}})
    child = spawn_terminal("--max-turns", "40", "--max-dollars", "5", "--turn-cost", "0")
    child.expect_exact("window failure: [bold]Too many requests")
    child.expect(r"(Turn [^\r\x1b]*, waiting) (\d:\d\d) \(rate limit\)")
    progress_text, first = child.match.groups()
    child.expect(rf"waiting (?!{first})(\d:\d\d)")
    assert "0:30" < child.match[1] < first <= "1:55"
    child.sendintr()
    child.expect_exact(SHOW_CURSOR)
    child.expect(r"Run failed: [^\r]*")
    assert (progress_text, child.match[0], child.wait()) == snapshot


def test_ctrl_c_cancels_the_turn_and_cleans_up(workspace, fake, spawn_terminal):
    fake.turn("stall")
    child = spawn_terminal()
    child.expect_exact("Turn 1, 0 of 3 items done, spend unknown, working")
    wait_until(lambda: fake.prompts)
    child.sendintr()
    child.expect(pexpect.EOF)
    assert (child.wait(), workspace.read_audit_records("turn")[0]["stop_reason"]) == (
        130,
        "cancelled",
    )
    assert "Traceback" not in child.before
    assert (workspace.hooks.read_bytes(), is_running(fake.processes[0].pid)) == (HOOKS, False)


def test_closing_the_window_leaves_nothing_running(workspace, fake, spawn_terminal):
    fake.turn("stall")
    child = spawn_terminal()
    wait_until(lambda: fake.prompts)
    child.ptyproc.fileobj.close()
    assert child.wait() == 130
    assert workspace.read_audit_records("finished")[0]["detail"] == "interrupted by SIGHUP"
    assert (workspace.hooks.read_bytes(), is_running(fake.processes[0].pid)) == (HOOKS, False)
