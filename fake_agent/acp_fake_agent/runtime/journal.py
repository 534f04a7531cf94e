"""The journal: one JSON line for each input and output of a fake process.

It is readable while the process runs and after it is killed. Processes may share one file.
`FakeAgent` gives a Unix socket instead, so that its unredacted journal is never on disk.
"""

import os
import stat
from collections.abc import Sequence
from time import monotonic
from typing import Any

from acp_fake_agent.runtime.codec import LazyLineSplitter, decode, encode
from acp_harness.wire.transcript import (
    AGENT,
    CLIENT,
    Entry,
    Eof,
    Event,
    Exit,
    Junk,
    Message,
    Side,
    Stderr,
    Transcript,
)

VERSION = 1
_MAX_BUFFERED_ENTRIES = 1000
_CONTEXT_CHUNK_COUNT = 200


class Journal:
    """Writes one process's entries without buffering or redaction."""

    def __init__(self, path: str, argv: Sequence[str]) -> None:
        self._file, self._is_socket = _open_journal(path)
        self._started = monotonic()
        # No length limit: a scenario may send a line that is too long for its client.
        self._lines = {side: LazyLineSplitter(limited=False) for side in (CLIENT, AGENT)}
        start = {"argv": list(argv), "cwd": os.getcwd(), "environment": dict(os.environ)}
        self._write_metadata({"journal": VERSION, **start})

    def record_traffic(self, sender: Side, data: bytes) -> None:
        """Record bytes read from stdin or written to stdout. Empty bytes mean EOF."""
        lines = self._lines[sender]
        self._write_events(
            sender, list(map(decode, lines.feed(data))) if data else [*lines.close(), Eof()]
        )

    def record_prompt(self, text: str) -> None:
        """Record the text of a prompt, from ACP or from the command line."""
        self._write_metadata({"prompt": text})

    def record_stderr(self, text: str) -> None:
        self._write_events(AGENT, [Stderr(text)])

    def record_exit(self, status: int) -> None:
        self._write_events(AGENT, [Exit(status)])

    def _write_metadata(self, fields: Message) -> None:
        self._write_lines([{"at": self._get_elapsed_seconds(), **fields}])

    def _write_events(self, sender: Side, events: Sequence[Event]) -> None:
        now = self._get_elapsed_seconds()
        self._write_entries([Entry(sender, event, now) for event in events])

    def _write_entries(self, entries: Transcript) -> None:
        self._write_lines(
            [{"at": e.at, "sender": e.sender, **_serialize_event(e.message)} for e in entries]
        )

    def _write_lines(self, lines: list[Message]) -> None:
        data = b"".join(encode({"pid": os.getpid(), **line}) for line in lines)
        try:
            while data:  # A short write is followed by the error that explains it.
                data = data[os.write(self._file, data) :]
        except ConnectionError:
            if not self._is_socket:  # A socket's reader may close before this process ends.
                raise

    def _get_elapsed_seconds(self) -> float:
        return round(monotonic() - self._started, 6)


class RedactedJournal(Journal):
    """Buffers streamed text until another entry follows, since a secret may span chunks."""

    def __init__(self, path: str, argv: Sequence[str]) -> None:
        from acp_harness.cassette.redact import Redactor

        self._redactor = Redactor(os.environ, argv)
        self._context: Transcript = []
        """The last chunks that were written, which may contain the start of a secret."""
        self._buffered: Transcript = []
        super().__init__(path, self._redactor.redact_argv(argv))

    def _write_metadata(self, fields: Message) -> None:
        self._flush()
        super()._write_metadata(self._redactor.redact_json(fields))

    def _write_entries(self, entries: Transcript) -> None:
        from acp_harness.cassette.streams import is_chunk

        self._buffered += entries
        if entries and not (
            is_chunk(entries[-1].message) and len(self._buffered) < _MAX_BUFFERED_ENTRIES
        ):
            self._flush()

    def _flush(self) -> None:
        from acp_harness.cassette.streams import is_chunk

        chunks = [entry for entry in self._buffered if is_chunk(entry.message)]
        context = self._context if chunks else []
        super()._write_entries(self._redactor.transcript(context + self._buffered)[len(context) :])
        self._context, self._buffered = (self._context + chunks)[-_CONTEXT_CHUNK_COUNT:], []


def _open_journal(path: str) -> tuple[int, bool]:
    """Return a descriptor that writes to `path`, and whether `path` is a Unix socket."""
    if not (os.path.exists(path) and stat.S_ISSOCK(os.stat(path).st_mode)):
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), False
    import _socket  # Importing `socket` would add a tenth to the start-up time.

    connection = _socket.socket(_socket.AF_UNIX)
    connection.connect(path)
    return connection.detach(), True


def parse_event(line: Message) -> Event:
    """Return the transcript event for one line of traffic."""
    match line:
        case {"message": dict(message)}:
            return message
        case {"junk": text, "reason": reason}:
            return Junk(text.encode("latin-1"), reason)
        case {"stderr": text}:
            return Stderr(text)
        case {"exit": status}:
            return Exit(status)
    return Eof()


def _serialize_event(event: Event) -> dict[str, Any]:
    match event:
        case Junk(data, reason):
            return {"junk": data.decode("latin-1"), "reason": reason}
        case Stderr(text):
            return {"stderr": text}
        case Exit(status):
            return {"exit": status}
        case Eof():
            return {"eof": True}
    return {"message": event}
