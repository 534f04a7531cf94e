"""Reads ACP traffic from a cassette or from another tool's log. See docs/logs.md.

`records` splits a file into JSON objects, `formats` extracts a message from each, and `senders`
attributes the messages whose direction the log does not state.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from acp_harness.cassette.format import (
    Cassette,
    CassetteError,
    Process,
    StrPath,
    accumulate_times,
    is_cassette,
    pack_lines,
    scan_lines,
)
from acp_harness.cassette.importers.formats import (
    FORMAT_NAMES,
    LogRecord,
    parse_embedded,
    parse_record,
)
from acp_harness.cassette.importers.records import RecordError, iterate_records
from acp_harness.cassette.importers.senders import SenderResolver, is_initialize_result
from acp_harness.cassette.parser import Start, Timing
from acp_harness.wire.framing import encode
from acp_harness.wire.json_access import get_text
from acp_harness.wire.transcript import AGENT, Entry, Event, Stderr

_NO_PROCESS = -1


def load_traffic(path: StrPath, *, packed: bool = False) -> Cassette:
    """Read a whole cassette or log. Raise `CassetteError`, or `OSError` if it cannot be read.

    `packed` is as for `format.load`.
    """
    cassette: Cassette = []
    entries: list[Entry] = []
    with make_rereadable(path) as source:
        lines = scan_traffic(source, with_times=True)
        if packed:
            return pack_lines(lines)
        for line in lines:
            if isinstance(line, Start):
                entries = []
                cassette.append(Process(line.argv, entries))
            else:
                entries.append(line)
    return cassette


def scan_traffic(path: StrPath, *, with_times: bool = False) -> Iterator[Start | Entry]:
    """Yield the start and the entries of each process, without holding the file in memory.

    `path` is opened several times. A process from a log has an empty `argv`. The entries of a
    cassette carry their times only with `with_times`, which costs one more pass.
    """
    return _scan_cassette(path, with_times) if is_cassette(path) else _scan_log(path)


def has_envelopes(path: StrPath) -> bool:
    """Return False for a log format that drops the JSON-RPC envelope of its messages."""
    return is_cassette(path) or next(_read_log_records(path)).has_envelope


@contextmanager
def make_rereadable(path: StrPath) -> Iterator[StrPath]:
    """Yield `path`, or a temporary copy if it is a pipe. Errors name `path` either way."""
    if os.path.isfile(path):
        yield path
        return
    with open(path, "rb") as source, tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(source, copy)
        copy.flush()
        try:
            yield copy.name
        except CassetteError as error:
            raise CassetteError(path, error.line, error.cause) from None


def _scan_cassette(path: StrPath, with_times: bool) -> Iterator[Start | Entry]:
    timings: list[Timing] = []
    for line in scan_lines(path, _NO_PROCESS) if with_times else ():
        if isinstance(line, Start):
            timings.append(Timing([]))
        elif isinstance(line, Timing):
            timings[-1] = line
    remaining, times = iter(timings), accumulate_times(Timing([]))
    for line in scan_lines(path):
        if isinstance(line, Start):
            times = accumulate_times(next(remaining, Timing([])))
            yield line
        elif isinstance(line, Entry):
            yield line._replace(at=next(times)) if with_times else line


def _scan_log(path: StrPath) -> Iterator[Start | Entry]:
    resolver = SenderResolver(_read_log_records(path))
    start_time, at = None, 0.0
    is_started = is_initialized = False
    for record in _read_log_records(path):
        if not is_started or (is_initialized and resolver.starts_connection(record)):
            resolver.forget_requests()
            start_time, at, is_started, is_initialized = None, 0.0, True, False
            yield Start([])
        sender, event = resolver.resolve_record(record)
        # The start of an excerpt is missing, so any session traffic also counts.
        is_initialized |= is_initialize_result(event) or _is_connection_call(event)
        if record.time is not None:
            start_time = record.time if start_time is None else start_time
            at = max(at, record.time - start_time)
        yield Entry(sender, event, at)


def _is_connection_call(event: Event) -> bool:
    """`initialize` counts even without a response: a client restarts an agent that hangs."""
    return get_text(event, "method").startswith(("initialize", "session/"))


def _read_log_records(path: StrPath) -> Iterator[LogRecord]:
    """Yield the messages of a log. Other lines are a header before the first, stderr after it."""
    has_message = False
    try:
        # Beside records in a known format, an embedded message is a debug copy of one of them.
        has_records = any(
            not isinstance(record.event, Stderr)
            for _, value in iterate_records(path)
            for record in parse_record(value)
        )
        for line_number, value in iterate_records(path):
            try:
                records = parse_record(value) or ([] if has_records else parse_embedded(value))
            except ValueError as error:
                raise RecordError(line_number, str(error)) from None
            if records:
                has_message = True
                yield from records
            elif has_message:
                text = value if isinstance(value, str) else encode(value).decode()
                yield LogRecord(Stderr(text), AGENT)
    except RecordError as error:
        raise CassetteError(path, error.line_number, error.cause) from None
    if not has_message:
        formats = ", ".join(FORMAT_NAMES)
        raise CassetteError(path, 1, f"not a cassette, and not a log in a known format ({formats})")
