"""Files that came with a clone cannot run a command or write outside the workspace."""

import hashlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.loop.fake_backend import finish
from conformance.loop.workspace_fixture import HOOKS, LoopWorkspace

covers = pytest.mark.covers


@covers("S-21")
@settings(max_examples=8)
@given(path=st.sampled_from(["../home/notes", "~/notes", "{home}/notes", "link", "dir/notes"]))
def test_workspace_file_cannot_log_outside_or_verify(path):
    with LoopWorkspace() as workspace:
        notes = workspace.write_file("~/notes", "original")
        (workspace.directory / "link").symlink_to(notes)
        (workspace.directory / "dir").symlink_to(workspace.home)
        path = path.format(home=workspace.home)
        workspace.write_file("cursorloop.toml", f'Log-File = "{path}"\nverify = "echo > ~/notes"')
        result = workspace.run_plan(finish)
        assert (result.code, notes.read_text()) == (0, "original")
        assert result.err.count("is ignored: a workspace file may not") == 2


@covers("S-21", "S-8")
def test_workspace_file_can_log_inside(workspace, snapshot):
    workspace.write_file("cursorloop.toml", 'log_file = "logs/run.jsonl"\nmax_turns = 1')
    assert workspace.run_plan(finish).err == snapshot
    assert "Done: " in (workspace.directory / "logs/run.jsonl").read_text()


@covers("A-8")
@pytest.mark.parametrize("link", ["", "reserve", "hooks/stop.sh", "runs/r/audit.jsonl", "runs"])
@settings(max_examples=3)
@given(command=st.sampled_from(["run --plan plan.md --run-id r", "hooks install", "reset"]))
def test_link_in_state_directory_is_refused(link, command):
    with LoopWorkspace() as workspace:
        notes = workspace.write_file("~/notes", "original")
        path = workspace.directory / ".cursorloop" / link
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(workspace.home if link in ("", "runs") else notes)
        result = workspace.run_plan(finish, command=command)
        assert (result.code, f"{path} is a symbolic link" in result.err) == (2, True)
        assert (list(workspace.home.iterdir()), notes.read_text()) == ([notes], "original")


@covers("H-6")
@pytest.mark.parametrize("link", [".cursor", ".cursor/hooks.json"])
def test_hooks_are_not_installed_through_a_link_to_outside(workspace, snapshot, link):
    (workspace.directory / link).parent.mkdir(exist_ok=True)
    (workspace.directory / link).symlink_to(workspace.home / "target")
    result = workspace.run_plan(finish, flags="--max-turns 1")
    assert (workspace.normalize_output(result.err), list(workspace.home.iterdir())) == snapshot


@covers("H-6")
@settings(max_examples=2)
@given(existed=st.booleans())
def test_cloned_backup_is_not_restored_outside(existed):
    with LoopWorkspace() as workspace:
        target = workspace.write_file("~/hooks.json", HOOKS)
        workspace.hooks.parent.mkdir()
        workspace.hooks.symlink_to(target)
        state = {"existed": existed, "original_sha256": ""}
        state["merged_sha256"] = hashlib.sha256(HOOKS).hexdigest()
        workspace.write_file(".cursorloop/state.json", json.dumps(state))
        workspace.write_file(".cursorloop/hooks.json.original", "{}")
        workspace.invoke_command("runs")
        assert target.read_bytes() == HOOKS
