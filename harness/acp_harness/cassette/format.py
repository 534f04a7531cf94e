"""Reads and writes cassettes: a version line, each process with its entries, and an end line.

docs/cassette-format.md is the reference. Replay imports this module at start-up and reads lazily,
through `scan_lines`.
"""

import codecs
import os
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import accumulate, chain, pairwise, repeat
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from acp_harness.cassette.parser import (
    AGENT_MESSAGE,
    CLIENT_MESSAGE,
    End,
    Line,
    LineBatch,
    Start,
    Timing,
    extract_update,
    extract_updates,
    parse_line,
    parse_object,
)
from acp_harness.wire.json_access import get_object, get_text
from acp_harness.wire.transcript import Entry, Transcript

VERSION = 2
SUFFIX = ".jsonl"
MAX_LINE_BYTES = 256 * 1024 * 1024
_BATCH_BYTES = 64 * 1024
_MAX_INTERNED_LENGTH = 64
_SNIFFED_BYTES = 1024
_VERSION_KEY = "acp-cassette"
HEAD = b'{"%s"' % _VERSION_KEY.encode()
"""The first bytes of every cassette that `save` writes."""

StrPath: TypeAlias = str | os.PathLike[str]


class Process(NamedTuple):
    """One run of an agent: its command line, program first, and its transcript."""

    argv: list[str]
    transcript: Sequence[Entry]


Cassette: TypeAlias = list[Process]


class CassetteError(ValueError):
    """The file is not a valid cassette. The message names the file, the line and the cause."""

    def __init__(self, path: StrPath, line: int, cause: str) -> None:
        super().__init__(f"{os.fspath(path)}:{line}: {cause}")
        self.line, self.cause = line, cause


def is_cassette(path: StrPath) -> bool:
    """Return whether the file at `path` is empty or meant as a cassette, even a damaged one."""
    with open(path, "rb") as file:
        start = file.read(_SNIFFED_BYTES).replace(b"\0", b"")
    return not start.strip() or b'"%s"' % _VERSION_KEY.encode() in start.partition(b'"jsonrpc"')[0]


def load(path: StrPath, *, packed: bool = False) -> Cassette:
    """Read a whole cassette. Raise `CassetteError`, or `OSError` if `path` cannot be read.

    Each transcript is a list. With `packed` it is a read-only sequence that parses a session update
    on each access, and needs about as much memory as the file.
    """
    if packed:
        return pack_lines(scan_lines(path))
    cassette: Cassette = []
    entries: Transcript = []
    strings: dict[str, str] = {}
    for line in scan_lines(path):
        if isinstance(line, Entry):
            _intern_update_strings(line.message, strings)
            entries.append(line)
        elif isinstance(line, Start):
            entries = []
            cassette.append(Process(line.argv, entries))
        elif isinstance(line, Timing):
            for index, (entry, at) in enumerate(zip(entries, accumulate_times(line), strict=False)):
                entries[index] = Entry(entry.sender, entry.message, at, entry.writes)
    return cassette


def pack_lines(lines: Iterable[Start | Entry | Timing | bytes]) -> Cassette:
    """Return the processes of a scan's `lines`, with packed transcripts."""
    from acp_harness.cassette.packed import (  # Not on replay's start-up path.
        PackedTranscript,
        TranscriptPacker,
    )

    cassette: Cassette = []
    packer = TranscriptPacker()
    for line in lines:
        if isinstance(line, Entry):
            packer.pack_entry(line)
        elif isinstance(line, Start):
            packer = TranscriptPacker()
            cassette.append(Process(line.argv, PackedTranscript(packer.items)))
        elif isinstance(line, Timing):
            packer.set_times(accumulate_times(line))
    return cassette


def _intern_update_strings(event: Any, strings: dict[str, str]) -> None:
    """Make a session update share the short values that it repeats, through `strings`."""
    if update := get_object(event, "params", "update"):
        for fields in (event, event["params"], update, get_object(update, "content")):
            for key, value in fields.items():
                if type(value) is str and len(value) <= _MAX_INTERNED_LENGTH:
                    fields[key] = strings.setdefault(value, value)


def accumulate_times(timing: Timing) -> Iterator[float]:
    """Yield each entry's time in seconds, without end: an entry that has no gap takes no time."""
    return (total / 1000 for total in accumulate(chain(timing.gaps, repeat(0))))


def scan_lines(
    path: StrPath, only: int | None = None, *, raw: bool = False
) -> Iterator[Start | Entry | Timing | bytes]:
    """Yield the lines of a cassette, validating each when it is reached. Entries have no times.

    With `only`, the messages of all processes but the one at that index are skipped unparsed. With
    `raw`, a session update is yielded as validated JSON bytes, which are faster to forward.
    """
    number, index, in_process, has_ended = 1, -1, False, False
    with open(path, "rb") as file:
        batches = _read_batches(path, file)
        try:
            (number, text), *rest = next(batches, [(1, b"")])
            _check_version(text)
            for batch in chain([rest], batches):
                if (
                    raw
                    and in_process
                    and only in (None, index)
                    and (updates := extract_updates(batch))
                ):
                    number = batch[-1][0]
                    yield from updates
                    continue
                for number, text in batch:  # noqa: B007 (an error names the line)
                    is_skipped = in_process and only is not None and only != index
                    if is_skipped and text.startswith((AGENT_MESSAGE, CLIENT_MESSAGE)):
                        continue
                    if raw and in_process and (update := extract_update(text)):
                        yield update
                        continue
                    line = parse_line(text)
                    if not (in_process and type(line) is Entry):
                        _check_line_order(line, in_process, has_ended)
                        in_process, has_ended = isinstance(line, Start), isinstance(line, End)
                        index += in_process
                    if not isinstance(line, End):
                        yield line
            if not has_ended:
                raise ValueError('the file is truncated: its last line should be {"end":true}')
        except CassetteError:
            raise
        except ValueError as cause:
            raise CassetteError(path, number, str(cause)) from None


def save(path: StrPath, cassette: Iterable[Process]) -> None:
    """Replace the file at `path` atomically. Nothing is redacted here."""
    from acp_harness.atomic import open_for_replace  # Not on replay's start-up path.

    with open_for_replace(path) as file:
        file.writelines(serialize_cassette(cassette))


def serialize_cassette(cassette: Iterable[Process], *, timing: bool = True) -> Iterator[bytes]:
    """Yield the file in whole lines. Without `timing`, recordings of one conversation are equal."""
    # Not on replay's start-up path.
    from acp_harness.cassette.packed import iter_times, list_unpacked_entries
    from acp_harness.cassette.serializer import serialize_entries, serialize_line

    yield b"%s:%d}\n" % (HEAD, VERSION)
    for argv, transcript in cassette:
        yield serialize_line(Start(argv, _describe_agent(list_unpacked_entries(transcript))))
        yield from serialize_entries(transcript)
        if timing:
            times = accumulate((round(at * 1000) for at in iter_times(transcript)), max, initial=0)
            yield serialize_line(Timing([after - before for before, after in pairwise(times)]))
    yield serialize_line(End())


def _describe_agent(transcript: Transcript) -> str:
    """Return the name and version in the agent's `initialize` result, or the empty string."""
    results = (get_object(entry.message, "result") for entry in transcript)
    result = next((result for result in results if "protocolVersion" in result), {})
    info = result.get("agentInfo") or result.get("info")  # v1 and v2.
    return f"{get_text(info, 'name')} {get_text(info, 'version')}".strip()


def _read_batches(path: StrPath, file: BinaryIO) -> Iterator[LineBatch]:
    first_number = 1
    while block := file.read(_BATCH_BYTES) + file.readline(MAX_LINE_BYTES):
        lines = BytesIO(
            block.removeprefix(codecs.BOM_UTF8) if first_number == 1 else block
        ).readlines()
        if (longest := max(map(len, lines), default=0)) >= MAX_LINE_BYTES:
            number = first_number + list(map(len, lines)).index(longest)
            limit = f"the limit of {MAX_LINE_BYTES >> 20} MiB"
            raise CassetteError(path, number, f"the line is longer than {limit}")
        if batch := [line for line in enumerate(map(bytes.strip, lines), first_number) if line[1]]:
            yield batch
        first_number += len(lines)


def _check_version(text: bytes) -> None:
    expected = f'its first line should be {{"{_VERSION_KEY}":{VERSION}}}'
    if not text:
        raise ValueError(f"the file is empty; {expected}")
    try:
        version = parse_object(text).get(_VERSION_KEY)
    except ValueError as cause:
        raise ValueError(f"not a cassette, as {expected}: {cause}") from None
    if type(version) is not int or version < 1:
        raise ValueError(f"not a cassette: {expected}")
    if version > VERSION:
        raise ValueError(
            f"the cassette has format version {version}, and this release reads up to {VERSION}; "
            "upgrade acp-harness"
        )


def _check_line_order(line: Line, in_process: bool, has_ended: bool) -> None:
    if has_ended:
        raise ValueError('nothing may follow the line {"end":true}')
    if not in_process and isinstance(line, Entry | Timing):
        raise ValueError('this line is outside a process: after "timing" or before "process"')
