"""The agent's git commits are recorded as data, and recreated on another history."""

import subprocess

import pytest

from acp_fake_agent.record.attribution import remove_foreign_changes
from acp_fake_agent.replay.file_system import RefusedError
from acp_fake_agent.replay.git_commits import apply_commits
from acp_harness.cassette.format import Process
from acp_harness.cassette.normalize import Recording
from acp_harness.wire.transcript import AGENT, Effect, Entry
from tests.cassette.builders import build_chunk, build_tool_completion
from tests.replay.file_helpers import RecordedTurn, create_editor, write_files


def run_shell(directory, script):
    return subprocess.check_output(["sh", "-ec", script], cwd=directory, text=True)


def create_repository(directory, user="First", branch="main"):
    write_files(directory, {"a": "1\n", "b": "1\n"})
    identity = f"git config user.name {user}; git config user.email {user}@example.com"
    run_shell(directory, f"git init -qb {branch}; {identity}; git add .; git commit -qm base")
    return directory


def record_script(workspace, script):
    return RecordedTurn(workspace, lambda: run_shell(workspace, script))


def replay_turn(turn, directory):
    create_editor(directory).apply_step(turn.events)
    for data in turn.effects:
        apply_commits(data | {"repository": str(directory)}, [str(directory)], lambda _: True)


@pytest.fixture(autouse=True)
def isolate_git_configuration(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)


@pytest.mark.parametrize(
    "script",
    [
        "echo 2 > a; git rm -q b; echo x > 'ü c'; chmod +x 'ü c'; git add .; git commit -qm 'é'",
        "echo 2 > a; git commit -qam one; echo 3 > a; git commit -qam two; echo 4 > a",
        "git checkout -qb fix; git commit -q --allow-empty -m empty --author 'Bot <b@example.com>'",
    ],
)
def test_commits_replay_on_another_history_without_hooks_or_filters(workspace, tmp_path, script):
    turn = record_script(create_repository(workspace), script)
    other = create_repository(tmp_path / "other", user="Second", branch="trunk")
    for hook in ("pre-commit", "post-commit", "reference-transaction", "post-index-change"):
        write_files(other, {f".git/hooks/{hook}": f"#!/bin/sh\ntouch {tmp_path}/ran"})
        (other / ".git/hooks" / hook).chmod(0o755)
    write_files(other, {".git/info/attributes": "* filter=x"})
    run_shell(other, f"git config filter.x.clean 'touch {tmp_path}/ran; cat'")

    replay_turn(turn, other)

    assert not (tmp_path / "ran").exists()
    describe = "git log --format='%T %B %an'; git status --porcelain; git fsck --no-dangling"
    assert run_shell(other, describe) == run_shell(workspace, describe).replace("First", "Second")
    assert ("fix" in script) == (run_shell(other, "git branch --show-current") == "fix\n")
    assert "First" not in turn.text
    assert not any("not recorded" in warning for warning in turn.warnings)


def test_repository_that_the_agent_created_is_replayed(workspace, tmp_path):
    commit = "git -c user.name=A -c user.email=a@example.com commit -qm first"
    turn = record_script(workspace, f"git init -qb work; echo 1 > a; git add a; {commit}")
    (other := tmp_path / "other").mkdir()
    replay_turn(turn, other)
    assert run_shell(other, "git log --format='%s %an' work; git status -s") == "first A\n"


def test_extra_staged_file_is_drift_unless_the_entry_has_no_staged_field(workspace, tmp_path):
    turn = record_script(create_repository(workspace), "echo 2 > a; git commit -qam x")
    other = create_repository(tmp_path / "other")
    run_shell(other, "echo 1 > extra; git add extra")
    with pytest.raises(RefusedError, match="not in the recording: extra"):
        replay_turn(turn, other)
    assert run_shell(other, "git log --format=%s") == "base\n"
    del turn.effects[0]["staged"]
    replay_turn(turn, other)
    assert run_shell(other, "git log --format=%s") == "x\nbase\n"


def test_file_that_was_also_staged_in_the_recording_is_not_drift(workspace, tmp_path):
    for directory in (workspace, tmp_path / "other"):
        run_shell(create_repository(directory), "echo 1 > extra; git add extra")
    replay_turn(record_script(workspace, "echo 2 > a; git commit -qm x a"), tmp_path / "other")
    assert run_shell(tmp_path / "other", "git status --porcelain") == "A  extra\n"


def test_commit_ids_are_stable_also_when_abbreviated(workspace):
    create_repository(workspace)
    dates = "GIT_AUTHOR_DATE='@100000001 +0000' GIT_COMMITTER_DATE='@100000001 +0000'"
    script = f"{dates} git commit -q --allow-empty -m x; git rev-parse --short HEAD"
    short_id = run_shell(workspace, f"{script}; git reset -q HEAD~").strip()
    actions = [lambda: run_shell(workspace, script), build_tool_completion(), build_chunk(short_id)]
    turn = RecordedTurn(workspace, *actions)
    assert short_id not in turn.text
    assert '"text":"c000001"' in turn.text


@pytest.mark.parametrize(
    ("script", "warning"),
    [
        ("git commit -q --amend -m other", "amended, reset, rebased or merged"),
        ("git remote add origin /nonexistent", ".git/config are not recorded: remote"),
        ("git tag v1", "refs are not recorded: refs/tags/v1"),
        ("git checkout -q --detach", "switched to an existing branch or commit"),
        ("echo 2 > a; git add a", "without a commit is not recorded: a"),
        ("ln -s a link; git add link; git commit -qm link", "link is a symlink"),
        ("echo A=1 > .env; git add .env; git commit -qm env", ".env is committed but ignored"),
        ("git clone -q . copy", "it is a clone"),
    ],
)
def test_recording_names_what_replay_cannot_reproduce(workspace, script, warning):
    turn = record_script(create_repository(workspace), script)
    assert turn.effects == []
    assert warning in "\n".join(turn.warnings)


@pytest.mark.parametrize(
    ("fields", "is_temporary", "cause"),
    [
        ({}, False, "only in a temporary directory"),
        ({"repository": "/"}, True, "outside the workspace"),
        ({"commits": [{"files": [{"path": "../x", "mode": "100644"}]}]}, True, "normalized"),
        ({"commits": [{"files": [{"path": ".git/config", "mode": "100644"}]}]}, True, "version"),
        ({"commits": [{"files": [{"path": "a", "mode": "120000"}]}]}, True, "regular file"),
    ],
)
def test_unsafe_entry_is_refused(workspace, fields, is_temporary, cause):
    data = {"repository": str(create_repository(workspace)), "commits": [{"message": "x"}]} | fields
    with pytest.raises(RefusedError, match=cause):
        apply_commits(data, [str(workspace)], lambda _: is_temporary)
    assert run_shell(workspace, "git log --format=%s") == "base\n"


def test_commit_that_two_recorders_saw_stays_with_the_agent_that_made_it():
    commit = Entry(AGENT, Effect("git", {"repository": "/w", "commits": [{"id": "1"}]}))
    command = build_tool_completion(rawInput={"command": "git commit -m x"})
    recordings = [
        Recording(Process(["agent"], entries), {}, "", ["/w"])
        for entries in ([commit], [commit, command])
    ]
    transcripts = [item.process.transcript for item in remove_foreign_changes(recordings)]
    assert transcripts == [[], [commit, command]]
