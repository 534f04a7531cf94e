"""Records and replays the file effects of one turn in-process."""

import os
from pathlib import Path

from acp_fake_agent.record.cassette_builder import build_cassette
from acp_fake_agent.record.ignore_rules import PathFilter
from acp_fake_agent.record.recorder import TranscriptRecorder
from acp_fake_agent.replay.file_editor import FileEditor
from acp_harness.cassette.format import load, save
from acp_harness.cassette.placeholders import Bindings
from acp_harness.wire.transcript import Effect, Entry, FileChange, FileRead
from tests.cassette.builders import (
    build_handshake,
    build_prompt,
    build_prompt_response,
    encode_event,
)


def write_files(directory, files):
    """Write `files`, a mapping of relative path to text or bytes. None deletes."""
    for name, content in files.items():
        path = directory / name
        if content is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


class RecordedTurn:
    """The cassette of a turn in `workspace`.

    Each action is a transcript entry, a mapping for `write_files`, or a function to call.
    """

    def __init__(self, workspace, *actions, environ=None, include=(), exclude=()):
        recorder = TranscriptRecorder(["agent", "acp"], environ or {}, PathFilter(include, exclude))
        opening = [*build_handshake(workspace), build_prompt(3, "Go")]
        for action in (*opening, *actions, build_prompt_response(3)):
            if isinstance(action, Entry):
                recorder.record_traffic(action.sender, encode_event(action.message))
            elif callable(action):
                action()
            else:
                write_files(workspace, action)
        self.path = Path(workspace).parent / "cassette.jsonl"
        roots = [("project", str(workspace))]
        cassette, self.warnings = build_cassette([recorder.build_recording()], "", roots, [])
        save(self.path, cassette)
        self.text = self.path.read_text()
        events = [entry.message for entry in load(self.path)[0].transcript]
        self.effects = [event.data for event in events if isinstance(event, Effect)]
        self.events = [event for event in events if isinstance(event, FileChange | FileRead)]
        self.paths = [event.path for event in self.events]


def create_editor(workspace, *, is_temporary=False, secrets=None, masked=None):
    bindings = Bindings([("workspace", os.fspath(workspace))], (secrets or {}).get)
    bindings.masked_values |= masked or {}
    return FileEditor([os.fspath(workspace)], bindings, lambda _: is_temporary)
