"""Stateful property: replay loses nothing that a user wrote after the recording."""

import itertools
import re
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from acp_fake_agent.replay.file_editor import FileDriftError
from acp_harness.wire.transcript import FileChange
from tests.cassette.builders import (
    build_tool_completion,
)
from tests.replay.file_helpers import RecordedTurn, create_editor, read_files, write_files

KEY = "dummy-4f9a1c77e2"
PLACEHOLDER = b"[redacted:MY_KEY]"
NAMES = st.sampled_from(["a.py", "src/b.py", ".env", "c.bin"])
INDEXES = st.integers(0, 3)
AGENT_EDITS = st.lists(
    st.tuples(st.sampled_from(["insert", "modify", "remove", "delete", "move"]), NAMES, INDEXES),
    min_size=1,
    max_size=3,
)


class Project(RuleBasedStateMachine):
    """A workspace that is not temporary. Each piece of text that the user types is unique."""

    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.workspace = self.directory / "project"
        self.counter = itertools.count()
        files = {
            "a.py": f"one\r\nkey = {KEY}\r\nroot = {self.workspace}/src\r\n",
            ".env": f"PORT=1\nMY_KEY={KEY}",
            "c.bin": b"\xff\x00\n\xfe",
        }
        write_files(self.workspace, files)

    def teardown(self):
        shutil.rmtree(self.directory)

    def restore_files(self, files):
        shutil.rmtree(self.workspace)
        self.workspace.mkdir()
        write_files(self.workspace, files)

    def apply_agent_edit(self, operation, name, index):
        files = read_files(self.workspace)
        lines = files.get(name, b"").splitlines(keepends=True)
        if operation in ("delete", "move") and name in files:
            moved = {f"{name}.moved": files[name]} if operation == "move" else {}
            write_files(self.workspace, {name: None} | moved)
            return
        replacement = [b"# " + line for line in lines[index : index + 1] if operation == "modify"]
        if operation == "insert":
            replacement = [b"agent\n", *lines[index : index + 1]]
        lines[index : index + 1] = replacement
        write_files(self.workspace, {name: b"".join(lines)})

    @initialize(edits=AGENT_EDITS)
    def record_first(self, edits):
        self.record_turn(edits)

    @rule(edits=AGENT_EDITS)
    def record_turn(self, edits):
        self.recorded_before = read_files(self.workspace)
        actions = [lambda edit=edit: self.apply_agent_edit(*edit) for edit in edits]
        options = {"environ": {"MY_KEY": KEY}, "include": [".env*"]}
        self.turn = RecordedTurn(self.workspace, *actions, build_tool_completion(), **options)
        self.recorded_after = read_files(self.workspace)
        self.restore_files(self.recorded_before)

    def choose_name(self, index):
        """Return a file that the agent changed if there is one, since only those are at risk."""
        names = [path for path in self.turn.paths if not path.endswith("/")] or ["a.py"]
        return names[index % len(names)]

    @rule(index=INDEXES, offset=st.integers(0, 40), separator=st.sampled_from([b"", b" ", b"\n"]))
    def type_text(self, index, offset, separator):
        name = self.choose_name(index)
        content = read_files(self.workspace).get(name, b"")
        text = b"<user%d>%s" % (next(self.counter), separator)
        write_files(self.workspace, {name: content[:offset] + text + content[offset:]})

    @rule()
    def change_secrets(self):
        for name, content in read_files(self.workspace).items():
            secret = b"<user%d>" % next(self.counter)
            write_files(self.workspace, {name: content.replace(KEY.encode(), secret)})

    @rule(index=INDEXES)
    def delete_file(self, index):
        (self.workspace / self.choose_name(index)).unlink(missing_ok=True)

    def replay_events(self, events):
        """Return the files before and after a replay, and whether it passed. Then undo it."""
        before = read_files(self.workspace)
        try:
            create_editor(self.workspace).apply_step(events)
        except FileDriftError:
            assert read_files(self.workspace) == before
            return before, before, False
        after = read_files(self.workspace)
        assert not any(b"[redacted" in content for content in after.values())
        self.restore_files(before)
        return before, after, True

    @invariant()
    def check_replay(self):
        before, after, has_passed = self.replay_events(self.turn.events)
        # Only text that the recorded agent saw, and itself removed, may disappear.
        seen_by_agent = find_user_text(self.recorded_before)
        removed_by_agent = seen_by_agent - find_user_text(self.recorded_after)
        assert find_user_text(before) - removed_by_agent <= find_user_text(after)
        if before == self.recorded_before and "replay will fail" not in str(self.turn.warnings):
            assert (has_passed, after) == (True, self.recorded_after)

    @invariant()
    def check_version_1_replay(self):
        events = []
        for path in (path for path in self.turn.paths if not path.endswith("/")):
            content = self.recorded_after.get(path)
            events.append(FileChange(path, content and content.replace(KEY.encode(), PLACEHOLDER)))
        before, after, _ = self.replay_events(events)
        assert all(name in after and after[name].startswith(before[name]) for name in before)


def find_user_text(files):
    return {text for content in files.values() for text in re.findall(rb"<user\d+>", content)}


TestProject = Project.TestCase
TestProject.settings = settings(max_examples=60, stateful_step_count=8, deadline=None)
