"""Holds the agent's session updates as JSON bytes, because they are nearly all of a recording.

A parsed update takes five times the memory of its line, and each traversal of it takes ten times as
long as parsing it. A `PackedTranscript` yields ordinary entries, so any code can read one. Code
that must be fast reads its `items`, and unpacks only the updates that it has to change.
"""

import sys
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple, TypeAlias, TypeGuard, cast

from acp_harness.cassette.json_strings import replace_strings
from acp_harness.cassette.rewrite import BASE64_PATHS
from acp_harness.cassette.streams import Stream, find_update_stream, get_session_key
from acp_harness.wire.json_access import get_nested, get_text
from acp_harness.wire.lazy_codec import decode, encode, load_orjson
from acp_harness.wire.transcript import AGENT, Entry, Event, Message, Side, Transcript

MAX_PACKED_BYTES = 16 * 1024
"""A longer line is mostly text, so packing would save little."""
_PAGE_LENGTH = 512
_NOTIFICATION_KEYS = frozenset({"jsonrpc", "method", "params"})
_TEXT_SLOT = b"\x03"
_TEXT_MARKER = "\0text\0"
_ENCODED_TEXT_MARKER = encode(_TEXT_MARKER)[:-1]


class PackedRun(NamedTuple):
    """One session update, or consecutive chunks that differ only in their text."""

    envelope: bytes
    """The message as compact JSON, with `_TEXT_SLOT` in place of its streamed text."""
    texts: Sequence[str]
    """The streamed text of each update, if any."""
    stream: Stream | None
    session: object
    times: Sequence[float]

    @property
    def sender(self) -> Side:
        return AGENT

    def serialize_messages(self, prefix: bytes, suffix: bytes) -> Iterator[bytes]:
        """Yield blocks that hold the JSON of each update between `prefix` and `suffix`."""
        head, _, tail = (prefix + self.envelope + suffix).partition(_TEXT_SLOT)
        if not self.texts:
            yield head
        for texts in split_pages(self.texts):
            yield head + (tail + head).join(map(load_orjson().dumps, texts)) + tail

    def iter_entries(self) -> Iterator[Entry]:
        return map(self.unpack_entry, range(len(self.times)))

    def unpack_entry(self, index: int) -> Entry:
        text = load_orjson().dumps(self.texts[index]) if self.texts else b""
        return Entry(AGENT, decode(self.envelope.replace(_TEXT_SLOT, text)), self.times[index])


Item: TypeAlias = Entry | PackedRun


class PackedTranscript(Sequence[Entry]):
    """A read-only transcript. `replace_text` applies to the strings of the packed envelopes.

    It is applied on each read, so that a recording and its cassette share their envelopes.
    """

    def __init__(self, items: list[Item], replace_text: Callable[[str], str] | None = None) -> None:
        self.items = items
        self.replace_text = replace_text

    def __iter__(self) -> Iterator[Entry]:
        for item in iter_final_items(self):
            yield from item.iter_entries() if isinstance(item, PackedRun) else (item,)

    def __len__(self) -> int:
        return self._offsets[-1]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        index = range(len(self))[index]
        item_index = bisect_right(self._offsets, index) - 1
        if not isinstance(run := self.items[item_index], PackedRun):
            return run
        if self.replace_text:
            run = run._replace(envelope=replace_strings(run.envelope, self.replace_text))
        return run.unpack_entry(index - self._offsets[item_index])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | PackedTranscript) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))

    @cached_property
    def _offsets(self) -> Sequence[int]:
        """The index of the first entry of each item, and then the number of entries."""
        counts = (len(item.times) if isinstance(item, PackedRun) else 1 for item in self.items)
        return array("q", accumulate(counts, initial=0))


class TranscriptPacker:
    """Appends entries to `items`, and packs the agent's session updates."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self._open_run: tuple[bytes, list[str], list[float]] | None = None
        """The envelope, texts and times of the last item, if another chunk can extend it."""
        self._template: tuple[bytes, bytes] | None = None
        """The bytes before and after the text of `_open_run`, if it is not a tool call's."""

    def add_entry(self, entry: Entry) -> None:
        """Append `entry` unpacked."""
        self.items.append(entry)
        self._open_run = self._template = None

    def add_update(self, message: Message, at: float) -> None:
        """Append the agent's `message`, for which `is_session_update` holds."""
        if not self._pack_update(message, at):
            self.add_entry(Entry(AGENT, message, at))

    def pack_entry(self, entry: Entry) -> None:
        """Append `entry`, packed if possible."""
        sender, event, at, writes = entry
        if sender == AGENT and writes is None and is_session_update(event):
            self.add_update(event, at)
        else:
            self.add_entry(entry)

    def add_repeated_chunk(self, line: bytes, at: float) -> bool:
        """Append the agent's `line` and return True, if it is the last chunk with another text."""
        if self._template is None or self._open_run is None or len(line) > MAX_PACKED_BYTES:
            return False
        head, tail = self._template
        if not (line.startswith(head) and line.endswith(tail)):
            return False
        try:
            text = load_orjson().loads(line[len(head) : -len(tail)])
        except ValueError:
            return False
        if type(text) is str:
            self._open_run[1].append(text)
            self._open_run[2].append(at)
        return type(text) is str

    def set_times(self, times: Iterator[float]) -> None:
        """Replace the time of each entry with the next of `times`."""
        for index, item in enumerate(self.items):
            if isinstance(item, PackedRun):
                self.items[index] = item._replace(times=list(islice(times, len(item.times))))
            else:
                self.items[index] = item._replace(at=next(times))

    def _pack_update(self, message: Message, at: float) -> bool:
        update = message["params"]["update"]
        if get_text(update, "sessionUpdate") in BASE64_PATHS:
            return False
        if (stream := find_update_stream(message, update)) is None:
            envelope, texts = encode(message)[:-1], []
        else:
            parent, key = get_nested(message, *stream.path[:-1]), stream.path[-1]
            texts, parent[key] = [parent[key]], _TEXT_MARKER
            envelope = encode(message)[:-1].replace(_ENCODED_TEXT_MARKER, _TEXT_SLOT)
            parent[key] = texts[0]
            if envelope.count(_TEXT_SLOT) != 1 or len(texts[0]) > MAX_PACKED_BYTES:
                return False
        if len(envelope) > MAX_PACKED_BYTES:
            return False
        if self._open_run and self._open_run[0] == envelope:
            self._open_run[1].extend(texts)
            self._open_run[2].append(at)
            return True
        session, times = sys.intern(cast(str, get_session_key(message))), [at]
        self.items.append(PackedRun(envelope, texts or (), stream, session, times))
        self._open_run = self._template = None
        if stream and not stream.is_snapshot:
            self._open_run = envelope, texts, times
            if "toolCallId" not in update:
                self._template = envelope.partition(_TEXT_SLOT)[::2]
        return True


def is_session_update(event: Event) -> TypeGuard[Message]:
    """Return whether `event` is a `session/update` notification with an `update` object."""
    return (
        isinstance(event, dict)
        and event.get("method") == "session/update"
        and _NOTIFICATION_KEYS.issuperset(event)
        and isinstance(params := event.get("params"), dict)
        and isinstance(params.get("update"), dict)
    )


def split_pages(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Yield slices of `values` that are large enough for bulk work, and small enough to copy."""
    return (values[start : start + _PAGE_LENGTH] for start in range(0, len(values), _PAGE_LENGTH))


def join_envelopes(items: Iterable[object]) -> bytes:
    """Return the envelopes of the packed runs among `items`, as lines."""
    return b"\n".join([item.envelope for item in items if isinstance(item, PackedRun)])


def list_items(transcript: Sequence[Entry]) -> Sequence[Item]:
    """Return the items of `transcript`, in which `replace_text` is not yet applied."""
    return transcript.items if isinstance(transcript, PackedTranscript) else transcript


def iter_final_items(transcript: Sequence[Entry]) -> Iterator[Item]:
    """Yield the items of `transcript`, with its `replace_text` applied."""
    if not (isinstance(transcript, PackedTranscript) and transcript.replace_text):
        yield from list_items(transcript)
        return
    for page in split_pages(transcript.items):
        data = replace_strings(join_envelopes(page), transcript.replace_text)
        envelopes = iter(data.split(b"\n"))
        for item in page:
            yield PackedRun(next(envelopes), *item[1:]) if isinstance(item, PackedRun) else item


def list_unpacked_entries(transcript: Sequence[Entry], *, or_with_text: str = "") -> Transcript:
    """Return the entries of `transcript`, except that session updates may be missing.

    A chunk whose streamed text contains `or_with_text` is included, without `replace_text`.
    """
    entries = []
    for item in list_items(transcript):
        if not isinstance(item, PackedRun):
            entries.append(item)
        elif or_with_text and or_with_text in "".join(item.texts):
            for text, at in zip(item.texts, item.times, strict=True):
                if or_with_text in text:
                    entries += item._replace(texts=[text], times=[at]).iter_entries()
    return entries


def replace_unpacked_entries(
    transcript: Sequence[Entry], entries: Iterable[Entry | None]
) -> Sequence[Entry]:
    """Return `transcript` with `entries` in place of its `list_unpacked_entries`. None deletes."""
    remaining = iter(entries)
    items = (i if isinstance(i, PackedRun) else next(remaining) for i in list_items(transcript))
    kept_items = [item for item in items if item is not None]
    if isinstance(transcript, PackedTranscript):
        return PackedTranscript(kept_items, transcript.replace_text)
    return cast(Transcript, kept_items)


def iter_times(transcript: Sequence[Entry]) -> Iterator[float]:
    """Yield the time of each entry."""
    return chain.from_iterable(
        item.times if isinstance(item, PackedRun) else (item.at,) for item in list_items(transcript)
    )
