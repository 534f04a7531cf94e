"""A syrupy extension for transcripts, whose snapshots are the same live and in a replay."""

from typing import Any

from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from acp_harness.cassette.format import Process
from acp_harness.cassette.normalize import Recording, make_portable
from acp_harness.cassette.placeholders import list_workspaces
from acp_harness.cassette.render import render_entry
from acp_harness.cassette.rewrite import replace_nested
from acp_harness.protocol import VERSIONS
from acp_harness.settings.table import copy_environment
from acp_harness.wire.json_access import get_nested
from acp_harness.wire.transcript import CLIENT, Entry, Junk


class TranscriptExtension(SingleFileSnapshotExtension):
    """Serializes one untruncated line per message. Stderr, EOF and exit entries are omitted."""

    file_extension = "txt"
    _write_mode = WriteMode.TEXT

    def serialize(self, data: Any, **_: Any) -> str:
        """Serialize `data`: a transcript, or an object with a `transcript` attribute."""
        entries = list(getattr(data, "transcript", data))
        if not all(isinstance(entry, Entry) for entry in entries):
            raise TypeError(f"acp_snapshot compares transcripts, not {type(data).__name__}")
        messages = [_mask_client_version(e) for e in entries if isinstance(e.message, dict | Junk)]
        workspaces = list_workspaces(entry.message for entry in messages)
        recording = Recording(Process(["agent"], messages), copy_environment(), "", workspaces)
        transcript = make_portable([recording], is_redacted=True)[0].transcript
        return "".join(render_entry(entry, width=None) + "\n" for entry in transcript)


def _mask_client_version(entry: Entry) -> Entry:
    """Mask the client's version, so that a client upgrade does not change the snapshot."""
    for version in VERSIONS.values():
        path = "params", version.info_keys[CLIENT], "version"
        if get_nested(entry.message, *path) is not None:
            return entry._replace(message=replace_nested(entry.message, path, "(any)"))
    return entry
