"""Turns a log from another machine into a redacted, portable cassette."""

import os
import re
import tempfile
from collections.abc import Iterable

from acp_harness.cassette.format import (
    Cassette,
    CassetteError,
    Process,
    StrPath,
    serialize_cassette,
)
from acp_harness.cassette.importers import load_traffic
from acp_harness.cassette.normalize import Recording, make_portable
from acp_harness.cassette.placeholders import list_workspaces
from acp_harness.wire.json_access import get_text
from acp_harness.wire.transcript import AGENT, CLIENT, Entry, Junk, Side

_DEFAULT_ARGV = ["agent", "acp"]
_HOME_DIRECTORY = re.compile(r"/(?:home|Users)/[^/]+|/root(?=/|$)")


class Completeness:
    """Tracks whether the entries of a log are a whole connection from its start."""

    def __init__(self) -> None:
        self.senders: set[Side] = set()
        self._has_handshake = False

    def add_entry(self, entry: Entry) -> None:
        if isinstance(entry.message, dict | Junk):
            self.senders.add(entry.sender)
            self._has_handshake |= get_text(entry.message, "method") == "initialize"

    def describe_omission(self) -> str | None:
        if missing := [side for side in (CLIENT, AGENT) if side not in self.senders]:
            return f"it has no message from the {missing[0]}"
        return None if self._has_handshake else "it is an excerpt without the initialize request"


def convert_log(
    cassette: Cassette,
    *,
    secrets: Iterable[str | re.Pattern[str]] = (),
    environ: dict[str, str] | None = None,
    keep_personal_data: bool = False,
) -> Cassette:
    """Return a log that `load_traffic` has read, as the recorder would have stored it."""
    return make_portable(
        [build_recording(process) for process in cassette],
        secrets=secrets,
        environ=environ,
        keep_personal_data=keep_personal_data,
    )


def convert_log_for_replay(path: StrPath) -> int:
    """Return the descriptor of an unnamed file that holds the log at `path` as a cassette.

    Raise `CassetteError` if the log lacks what a replay needs.
    """
    cassette = load_traffic(path)
    for process in cassette:
        if omission := describe_omission(process.transcript):
            raise CassetteError(path, 1, f"the log cannot be replayed: {omission}")
    with tempfile.TemporaryFile() as file:
        file.writelines(serialize_cassette(convert_log(cassette, keep_personal_data=True)))
        return os.dup(file.fileno())


def describe_omission(transcript: Iterable[Entry]) -> str | None:
    """Return what `transcript` lacks of a whole connection, or None."""
    completeness = Completeness()
    for entry in transcript:
        completeness.add_entry(entry)
    return completeness.describe_omission()


def build_recording(process: Process) -> Recording:
    """Return `process` with the workspaces that it names, and the home directory above them."""
    workspaces = list_workspaces(entry.message for entry in process.transcript)
    home = next(filter(None, map(_HOME_DIRECTORY.match, workspaces)), None)
    environ = {"HOME": home[0]} if home else {}
    # An empty command line marks a process as an incomplete log, for `lint`.
    argv = process.argv or ([] if describe_omission(process.transcript) else _DEFAULT_ARGV)
    return Recording(process._replace(argv=argv), environ, "", workspaces)
