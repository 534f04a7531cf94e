"""Managed hooks: the user's file is always restored."""

import hashlib
import json
import shutil
import stat
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.loop.fake_backend import call_function, finish, send_text
from conformance.loop.workspace_fixture import HOOKS, LoopWorkspace

covers = pytest.mark.covers
MANAGED_ENTRY = {"command": ".cursorloop/hooks/stop.sh"}

entries = st.lists(
    st.sampled_from([{"command": "./é.sh", "timeout": 3}, MANAGED_ENTRY, "odd"]), max_size=2
)
documents = st.fixed_dictionaries(
    {},
    optional={
        "version": st.just(2),
        "note": st.text(),
        "hooks": st.dictionaries(st.sampled_from(["stop", "afterFileEdit"]), entries),
    },
)


def capture_during_run(workspace, action):
    """Run the plan, and return the value of `action` at the handshake and the result."""
    observed = []
    workspace.agent.handshake_steps = [call_function(lambda: observed.append(action()))]
    result = workspace.run_plan(finish, flags="--max-turns 1")
    assert result.code == 0
    return observed[0], result


@covers("H-1")
def test_the_scripts_allow_everything(workspace, snapshot):
    workspace.run_plan(finish)
    answers = {}
    for script in sorted((workspace.directory / ".cursorloop/hooks").iterdir()):
        assert stat.S_IMODE(script.stat().st_mode) == 0o700
        answers[script.name] = json.loads(subprocess.check_output([script], input=b"{}" * 99_999))
    preamble = answers["beforeSubmitPrompt.sh"].pop("additional_context")
    assert workspace.agent.sent[0].prompt.startswith(preamble + "\n\n# Chores")
    assert answers == snapshot


@covers("H-2", "H-3", "H-4", "X-22")
@settings(max_examples=20)
@given(documents, st.sampled_from(["utf-8", "utf-8-sig"]), st.sampled_from([0o600, 0o664, 0o444]))
def test_entries_are_added_and_file_is_restored(document, encoding, mode):
    original = json.dumps(document, indent=3).replace("\n", "\r\n").encode(encoding)
    with LoopWorkspace() as workspace:
        workspace.write_file(".cursor/hooks.json", original).chmod(mode)
        files = (
            workspace.hooks,
            *map(
                workspace.directory.joinpath,
                (".cursorloop/hooks.json.original", ".cursorloop/state.json"),
            ),
        )
        (merged, backup, state), _ = capture_during_run(
            workspace, lambda: [f.read_bytes() for f in files]
        )
        user_hooks, hooks = document.get("hooks", {}), json.loads(merged)["hooks"]
        assert json.loads(merged) == {"version": 1} | document | {"hooks": hooks}
        assert hooks["stop"] == user_hooks.get("stop", []) + [MANAGED_ENTRY] * (
            MANAGED_ENTRY not in user_hooks.get("stop", [])
        )
        assert (len(hooks.keys() - {"afterFileEdit"}), hooks.get("afterFileEdit")) == (
            6,
            user_hooks.get("afterFileEdit"),
        )
        sums = [json.loads(state)[f"{name}_sha256"] for name in ("original", "merged")]
        assert sums == [hashlib.sha256(data).hexdigest() for data in (backup, merged)]
        assert workspace.hooks.read_bytes() == backup == original
        assert stat.S_IMODE(workspace.hooks.stat().st_mode) == mode
        assert [file.exists() for file in files] == [True, False, False]


@covers("H-2", "H-4", "X-22")
@pytest.mark.parametrize(
    "before", ["no directory", "empty directory", "empty file", "link", "dead link"]
)
def test_restore_leaves_no_managed_file(workspace, snapshot, before):
    if before != "no directory":
        workspace.hooks.parent.mkdir()
    if before == "empty file":
        workspace.hooks.touch()
    if "link" in before:
        workspace.hooks.symlink_to(
            workspace.write_file("shared.json", HOOKS) if before == "link" else "gone"
        )

    def list_cursor_files():
        paths = [*workspace.directory.glob(".cursor"), *workspace.hooks.parent.glob("*")]
        return [
            (path.name, path.is_symlink(), path.is_file() and path.read_bytes()) for path in paths
        ]

    observed_state = list_cursor_files()
    assert capture_during_run(workspace, lambda: "stop.sh" in workspace.hooks.read_text())[0]
    assert list_cursor_files() == observed_state == snapshot


@covers("H-2", "X-22")
@pytest.mark.parametrize("text", ["{ // mine\n}", "[]", '{"hooks": []}', '{"hooks": {"stop": {}}}'])
def test_unrecognized_hooks_file_is_not_modified(workspace, snapshot, text):
    workspace.write_file(".cursor/hooks.json", text)
    observed_state, result = capture_during_run(workspace, workspace.hooks.read_text)
    assert observed_state == workspace.hooks.read_text() == text
    assert (
        workspace.normalize_output(result.err.splitlines()[1]).split(": Expecting")[0] == snapshot
    )


@covers("H-2")
@pytest.mark.parametrize("obstacle", [".cursor", ".cursor/hooks.json/x", ".cursorloop/hooks"])
def test_run_continues_if_hooks_cannot_be_written(workspace, snapshot, obstacle):
    workspace.write_file(obstacle, "in the way")
    _, result = capture_during_run(workspace, list)
    assert workspace.normalize_output(result.err) == snapshot


@covers("H-4", "X-22")
@pytest.mark.parametrize("edit", ["add", "replace", "break", "delete"])
def test_restore_preserves_concurrent_edit(workspace, snapshot, edit):
    user_hooks = {
        "preToolUse": [{"command": ".cursorloop/hooks/preToolUse.sh"}],
        "beforeReadFile": [],
    }
    workspace.write_file(".cursor/hooks.json", json.dumps({"hooks": user_hooks}))

    def edit_hooks_file():
        document = json.loads(workspace.hooks.read_text())
        document["hooks"]["stop"].append({"command": "./new.sh"})
        workspace.hooks.write_text(
            {"add": json.dumps(document), "replace": "{ }"}.get(edit, "{ oops")
        )
        if edit == "delete":
            workspace.hooks.unlink()

    capture_during_run(workspace, edit_hooks_file)
    assert (workspace.hooks.exists() and workspace.hooks.read_text()) == snapshot


@covers("H-4", "R-8", "X-23")
@settings(max_examples=4)
@given(managed=st.booleans(), crashed=st.booleans())
def test_run_removes_earlier_installation(managed, crashed):
    with LoopWorkspace() as workspace:
        workspace.write_file(".cursor/hooks.json", HOOKS)
        if crashed:
            workspace.run_until_crash([send_text("Working.")])
        else:
            workspace.invoke_command("hooks", "install")
        workspace.env["CURSORLOOP_MANAGED_HOOKS"] = str(managed)
        assert workspace.run_plan(finish, command="run --plan plan.md").code == 0
        assert workspace.hooks.read_bytes() == HOOKS


@covers("H-4", "A-6")
@settings(max_examples=2)
@given(managed=st.booleans())
def test_hooks_are_restored_after_a_crash_in_a_cleaned_work_tree(managed):
    with LoopWorkspace(CURSORLOOP_MANAGED_HOOKS=str(managed)) as workspace:
        workspace.write_file(".cursor/hooks.json", HOOKS)
        clean = call_function(lambda: shutil.rmtree(workspace.directory / ".cursorloop"))
        workspace.run_until_crash([clean, send_text("Clean.")], [send_text("Working.")])
        assert (workspace.directory / MANAGED_ENTRY["command"]).exists() == managed
        assert (workspace.invoke_command("reset").code, workspace.hooks.read_bytes()) == (0, HOOKS)


@covers("H-5", "S-12", "X-9")
@given(managed=st.booleans())
def test_disabled_hooks_create_no_file(managed):
    with LoopWorkspace(CURSORLOOP_MANAGED_HOOKS=str(managed)) as workspace:
        assert capture_during_run(workspace, workspace.hooks.parent.exists)[0] == managed
        assert (workspace.directory / ".cursorloop/hooks").exists() == managed


@covers("H-4")
def test_a_restore_that_fails_is_left_for_the_next_command(workspace, snapshot):
    workspace.write_file(".cursor/hooks.json", HOOKS)
    aside = workspace.root / "aside"
    obstruct = call_function(lambda: (workspace.hooks.rename(aside), workspace.hooks.mkdir()))
    results = (
        workspace.run_plan([obstruct, *finish]),
        workspace.invoke_command("runs"),
        workspace.invoke_command("reset"),
    )
    assert [(result.code, workspace.normalize_output(result.err)) for result in results] == snapshot
    workspace.hooks.rmdir()
    aside.rename(workspace.hooks)
    assert (workspace.invoke_command("reset").code, workspace.hooks.read_bytes()) == (0, HOOKS)
