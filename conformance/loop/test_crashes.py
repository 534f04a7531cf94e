"""SIGKILL before each change to the disk, and a disk that fills up."""

import errno
import itertools
import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
from decimal import Decimal
from functools import partial

import pytest

from acp_harness.loop import records
from conformance.loop.fake_backend import FakeBackend, finish, send_text, spend_dollars, tick_items
from conformance.loop.workspace_fixture import HOOKS, RUN
from tests.support.processes import is_running

covers = pytest.mark.covers


def is_disk_write(event, arguments):
    if event == "open":
        return bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
    return event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod")


def copy_before_each_write(workspace, action, output_directory):
    """Run `action`, and return a copy of the files that a SIGKILL before each write would leave."""
    if (pid := os.fork()) == 0:  # An audit hook cannot be removed.
        write_indexes, copying = itertools.count(), threading.Lock()

        def copy_workspace(event, arguments):
            is_loop_write = is_disk_write(event, arguments) and "agent" not in str(arguments[0])
            if is_loop_write and not copying.locked():
                with copying:
                    shutil.copytree(workspace.root, output_directory / f"{next(write_indexes):03}")

        status = 1
        try:
            sys.addaudithook(copy_workspace)
            status = int(action().reason != "max_turns")
        finally:
            os._exit(status)
    assert os.waitpid(pid, 0)[1] == 0
    return sorted(output_directory.iterdir())


def build_charging_turn(workspace):
    """Return an account file that survives a kill, and a script that charges $1 to it."""
    account = workspace.write_file("~/agent account", "")

    async def charge_dollar(agent):
        with account.open("a") as file:
            file.write("$")
        agent.total = Decimal(len(account.read_text()) - 1)
        await spend_dollars(1)(agent)

    return account, [send_text("Working on it."), charge_dollar]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("original", [HOOKS, None], ids=["with hooks", "without"])
def test_kill_before_any_write_loses_no_data(workspace, original, tmp_path):
    if original:
        workspace.write_file(".cursor/hooks.json", original).chmod(0o640)
    account, turn = build_charging_turn(workspace)
    run_plan = partial(workspace.run_plan, turn, flags="--max-turns 3")
    copies = copy_before_each_write(workspace, run_plan, tmp_path)
    assert len(copies) > 40
    for copy in copies:
        shutil.rmtree(workspace.root)
        shutil.move(copy, workspace.root)
        workspace.agent = FakeBackend(workspace.directory)
        started = workspace.invoke_command("status").code == 0
        if original:
            assert os.listdir(workspace.hooks.parent) == ["hooks.json"]
            assert workspace.hooks.read_bytes() == HOOKS
            assert workspace.hooks.stat().st_mode & 0o777 == 0o640
        else:
            assert not workspace.hooks.parent.exists()
        workspace.agent.session_id = "session-1"
        result = workspace.resume_run(turn) if started else run_plan()
        assert (result.reason, workspace.meta["turns_spent"]) == ("max_turns", 3)
        assert workspace.read_json_lines("audit.jsonl")[-1]["event_type"] == "finished"
        assert len(account.read_text()) == 3
        # Only a later report can make up for one that the kill kept from the disk.
        assert workspace.meta["dollars_spent"] in ((3,) if workspace.agent.sent else (2, 3))


@covers("R-9")
@pytest.mark.parametrize("file_name", ["meta.json", "events.jsonl", "audit.jsonl", "log"])
def test_a_write_that_fails_ends_the_run(workspace, snapshot, monkeypatch, file_name):
    workspace.write_file(".cursor/hooks.json", HOOKS)

    def patch_writer(write, get_path):
        def write_unless_full(first, *rest, **options):
            if get_path(first).name == file_name and workspace.agent.sent:
                raise OSError(errno.ENOSPC, "No space left on device", str(get_path(first)))
            write(first, *rest, **options)

        return write_unless_full

    monkeypatch.setattr(
        records, "write_atomically", patch_writer(records.write_atomically, lambda p: p)
    )
    append = patch_writer(records.JsonLinesWriter.append, lambda lines: lines.path)
    monkeypatch.setattr(records.JsonLinesWriter, "append", append)
    result = workspace.run_plan(
        [spend_dollars(1), tick_items(), send_text("One. ")],
        finish,
        flags="--max-turns 2 --log-file log",
    )
    assert (
        result.code,
        workspace.normalize_output(result.err),
        workspace.agent.cancels,
    ) == snapshot
    assert workspace.hooks.read_bytes() == HOOKS


def has_mount_namespaces():
    try:
        return subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


@pytest.mark.skipif(not has_mount_namespaces(), reason="needs a small file system of its own")
def test_full_file_system_ends_run_with_io_error(workspace, fake):
    workspace.write_file(".cursor/hooks.json", HOOKS)
    fake.turn(
        {"usage": {"cost": 1}}, {"stream": {"chunks": ["word " * 2000], "repeat": 200}}, "stall"
    )
    script = f"""
        mkdir ../disk && mount -t tmpfs -o size=512k none ../disk && cp -a . ../disk || exit 99
        cd ../disk; "$@"; code=$?
        cp -a . {shlex.quote(str(workspace.directory))}; exit $code
    """
    result = workspace.run_process(*RUN, wrapper=["unshare", "-rm", "sh", "-c", script, "sh"])
    assert (result.code, result.reason) == (1, "io_error")
    assert result.exit_line.endswith("events.jsonl: No space left on device")
    assert (workspace.meta["status"], workspace.meta["dollars_spent"]) == ("failed", 1)
    assert workspace.read_audit_records("finished")[0]["reason"] == "io_error"
    assert all(map(json.dumps, workspace.read_json_lines("events.jsonl")))
    assert (workspace.hooks.read_bytes(), is_running(fake.processes[0].pid)) == (HOOKS, False)


@covers("R-9")
def test_unwritable_state_directory_starts_no_agent(workspace, snapshot):
    workspace.write_file(".cursorloop", "in the way")
    assert (
        workspace.normalize_output(workspace.run_plan().err),
        workspace.agent.opened,
    ) == snapshot
