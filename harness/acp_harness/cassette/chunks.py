"""Replaces text throughout a transcript, even text that is split across streamed chunks.

Redaction, path placeholders and stable ids all work this way. `split_runs` separates streamed text
from the messages around it, each of them calls `rewrite_runs` with its `Finder`, and `join_runs`
builds the entries again. Entries keep their number and order, so findings still point at them.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import accumulate, chain, groupby, islice
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from acp_harness.cassette.packed import (
    Item,
    PackedRun,
    PackedTranscript,
    iter_final_items,
    join_envelopes,
    split_pages,
)
from acp_harness.cassette.rewrite import decode_text, encode_text, map_event
from acp_harness.cassette.streams import (
    Stream,
    find_stream,
    get_chunk_text,
    get_session_key,
    replace_chunk_text,
)
from acp_harness.redaction.spans import Finder, Span, merge_spans, replace_spans
from acp_harness.wire.request_tracker import DuplexRequestTracker
from acp_harness.wire.transcript import Entry, Event, Side, Transcript

_CACHE_SIZE = 1024
_MAX_CACHED_LENGTH = 32 * 1024


class Run(NamedTuple):
    """One entry, or consecutive chunks that differ only in their text."""

    entries: list[Entry]
    """The original entries."""
    envelope: Event
    """The event without its streamed text."""
    texts: list[str]
    """The streamed text of each entry, if any. For base64 data: its bytes, decoded as Latin-1."""
    stream: Stream | None
    session: object
    original: tuple[Event, list[str]]
    """`envelope` and `texts` before any rewrite."""
    has_stale_writes: bool = False

    @property
    def sender(self) -> Side:
        return self.entries[0].sender


AnyRun: TypeAlias = Run | PackedRun
EnvelopeTest: TypeAlias = Callable[[bytes], object]
R = TypeVar("R", Run, AnyRun)


def split_runs(transcript: Iterable[Entry]) -> list[Run]:
    runs: list[Run] = []
    for entry in transcript:
        event = entry.message
        if not (runs and _extend_run(runs[-1], entry)):
            stream = find_stream(event)
            texts = [get_chunk_text(event, stream) or ""] if stream else []
            envelope = replace_chunk_text(event, stream, "") if stream else event
            session = get_session_key(event)
            runs.append(Run([entry], envelope, texts, stream, session, (envelope, texts)))
    return runs


def split_packed_runs(transcript: Sequence[Entry]) -> list[AnyRun]:
    """Like `split_runs`, but the packed runs of `transcript` stay packed."""
    runs: list[AnyRun] = []
    for item_type, items in groupby(iter_final_items(transcript), type):
        group: list[Any] = list(items)
        runs += group if item_type is PackedRun else split_runs(group)
    return runs


def unpack_runs(runs: list[R], build_test: Callable[[bytes], EnvelopeTest | None]) -> list[R]:
    """Return `runs` with some of them unpacked.

    `build_test` gets many envelopes as lines. It returns the test that selects those to unpack, or
    None to keep them all packed.
    """
    unpacked: list[Any] = []
    for page in split_pages(runs):
        if not ((data := join_envelopes(page)) and (is_selected := build_test(data))):
            unpacked += page
            continue
        for run in page:
            is_unpacked = isinstance(run, PackedRun) and is_selected(run.envelope)
            unpacked += split_runs(run.iter_entries()) if is_unpacked else (run,)
    return unpacked


def unpack_matching_runs(runs: list[R], is_match: EnvelopeTest) -> list[R]:
    """Unpack the runs that `is_match` selects. It must also hold for many lines if for one."""
    return unpack_runs(runs, lambda data: is_match if is_match(data) else None)


def rewrite_runs(
    runs: list[R], find_spans: Finder, transform: Callable[[Event], Event] | None = None
) -> list[R]:
    """Return `runs` with the spans of `find_spans` replaced.

    A span that crosses chunks is replaced in the first and cut from the others. By default a stream
    ends at the next other event of its session. With `transform`, which then gets every envelope,
    a stream lasts for its whole turn, and each of its runs is also searched alone.

    Only the texts of a `PackedRun` are rewritten. Its envelope is left to the caller.
    """
    rewritten: list[Any] = list(runs)
    for indexes in _group_streams(runs, whole_turn=transform is not None):
        stream = runs[indexes[0]].stream
        find = partial(_find_byte_spans, find_spans) if stream and stream.is_base64 else find_spans
        groups = [runs[index].texts for index in indexes]
        if spans := _find_stream_spans(groups, find, search_each=transform is not None):
            replaced = iter(_replace_across_chunks(list(chain.from_iterable(groups)), spans))
            for index, group in zip(indexes, groups, strict=True):
                rewritten[index] = runs[index]._replace(texts=list(islice(replaced, len(group))))
    replace = cache_replacements(lambda text: replace_spans(text, find_spans(text)))
    transform = transform or partial(map_event, change=lambda text, _: replace(text))
    for index, run in enumerate(rewritten):
        if isinstance(run, Run):
            is_stale = run.has_stale_writes or _has_match_in_writes(run.entries[0], find_spans)
            if (envelope := transform(run.envelope)) != run.envelope:
                rewritten[index] = run._replace(envelope=envelope, has_stale_writes=is_stale)
            elif is_stale:
                rewritten[index] = run._replace(has_stale_writes=True)
    return rewritten


def join_runs(runs: Iterable[Run]) -> Transcript:
    """Return the transcript of `runs`. An entry that no rewrite changed is the original object."""
    return cast(Transcript, _build_items(runs))


def join_packed_runs(
    runs: list[AnyRun], replace_text: Callable[[str], str] | None = None
) -> Sequence[Entry]:
    """Like `join_runs`. `replace_text` applies to the strings of the envelopes that are packed."""
    items = _build_items(runs)
    if any(isinstance(item, PackedRun) for item in items):
        return PackedTranscript(items, replace_text)
    return cast(Transcript, items)


def join_chunks(transcript: Iterable[Entry]) -> Transcript:
    """Return `transcript` with each side's consecutive chunks in a session joined into one."""
    runs: list[Run] = []
    previous_runs: dict[object, Run] = {}
    request_sessions: DuplexRequestTracker[object] = DuplexRequestTracker()
    for run in split_runs(transcript):
        session = run.session
        if isinstance(run.envelope, dict):
            session = request_sessions.track_message(run.sender, run.envelope, session) or session
        key = run.sender, session
        previous = previous_runs.get(key)
        is_appended = run.stream is not None and not run.stream.is_snapshot
        if is_appended and previous and previous.envelope == run.envelope:
            previous.texts.extend(run.texts)
        else:
            runs.append(run)
            previous_runs[key] = run
    return [
        run.entries[0]._replace(
            message=replace_chunk_text(run.envelope, run.stream, "".join(run.texts))
        )
        if run.stream
        else run.entries[0]
        for run in runs
    ]


def cache_replacements(replace: Callable[[str], str]) -> Callable[[str], str]:
    """Return `replace` with a cache: messages repeat their strings, and turns their files."""
    replace_cached = lru_cache(_CACHE_SIZE)(replace)
    return lambda text: (replace if len(text) > _MAX_CACHED_LENGTH else replace_cached)(text)


def _extend_run(run: Run, entry: Entry) -> bool:
    """Append `entry` to `run` and return True, if it differs from it only in its text."""
    first, event = run.entries[0], entry.message
    if not run.stream or type(event) is not type(run.envelope) or entry.sender != first.sender:
        return False
    if entry.writes is not None or first.writes is not None or run.stream.is_snapshot:
        return False
    text = get_chunk_text(event, run.stream)
    if text is None or replace_chunk_text(event, run.stream, "") != run.envelope:
        return False
    run.entries.append(entry)
    run.texts.append(text)
    return True


def _group_streams(runs: Sequence[AnyRun], *, whole_turn: bool) -> Iterator[list[int]]:
    """Yield the indexes of the runs of each stream."""
    sessions: dict[object, dict[Hashable, list[int]]] = defaultdict(dict)
    for index, run in enumerate(runs):
        streams, stream, event = sessions[run.session], run.stream, run.envelope
        key = stream and (run.sender, stream)
        is_prompt = isinstance(event, dict) and event.get("method") == "session/prompt"
        if streams and (is_prompt or not (whole_turn or key in streams)):
            yield from streams.values()
            streams.clear()
        if stream is None:
            continue
        is_snapshot = key in streams and stream.is_snapshot
        if is_snapshot and run.texts[0].startswith(runs[streams[key][-1]].texts[0]):
            yield streams.pop(key)
        streams.setdefault(key, []).append(index)
    for streams in sessions.values():
        yield from streams.values()


def _find_stream_spans(
    groups: Sequence[Sequence[str]], find: Finder, *, search_each: bool
) -> list[Span]:
    """Search the joined `groups`. Joining can hide the start of a secret, hence `search_each`."""
    texts = list(map("".join, groups))
    spans = list(find("".join(texts)))
    if not search_each or len(texts) == 1:
        return spans
    for offset, text in zip(accumulate(map(len, texts), initial=0), texts, strict=False):
        spans += [(offset + start, offset + end, new) for start, end, new in find(text)]
    return merge_spans(spans)


def _find_byte_spans(find: Finder, latin_text: str) -> Iterator[Span]:
    """Search bytes as UTF-8 text. `latin_text` and the yielded spans hold one byte a character."""
    text = decode_text(latin_text.encode("latin-1"))
    position = byte_position = 0
    for start, end, replacement in find(text):
        byte_start = byte_position + len(encode_text(text[position:start]))
        position, byte_position = end, byte_start + len(encode_text(text[start:end]))
        yield byte_start, byte_position, encode_text(replacement).decode("latin-1")


def _replace_across_chunks(texts: list[str], spans: Iterable[Span]) -> list[str]:
    ends = list(accumulate(map(len, texts)))
    chunk_spans: dict[int, list[Span]] = defaultdict(list)
    for start, end, replacement in spans:
        index = bisect_right(ends, start)
        while start < end:
            offset, stop = ends[index] - len(texts[index]), min(end, ends[index])
            chunk_spans[index].append((start - offset, stop - offset, replacement))
            start, replacement, index = stop, "", index + 1
    for index, spans_of_chunk in chunk_spans.items():
        texts[index] = replace_spans(texts[index], spans_of_chunk)
    return texts


def _build_items(runs: Iterable[AnyRun]) -> list[Item]:
    items: list[Item] = []
    stale_indexes = set()
    for run in runs:
        if isinstance(run, PackedRun):
            items.append(run)
            continue
        first_index = len(items)
        items += _build_entries(run)
        if run.has_stale_writes or items[first_index] is not run.entries[0]:
            stale_indexes.add(first_index)
    _drop_stale_writes(items, stale_indexes)
    return items


def _build_entries(run: Run) -> list[Entry]:
    original_envelope, original_texts = run.original
    is_unchanged = run.envelope == original_envelope
    if run.stream is None:
        return run.entries if is_unchanged else [run.entries[0]._replace(message=run.envelope)]
    return [
        entry
        if is_unchanged and text == original_text
        else Entry(entry[0], replace_chunk_text(run.envelope, run.stream, text), *entry[2:])
        for entry, text, original_text in zip(run.entries, run.texts, original_texts, strict=True)
    ]


def _has_match_in_writes(entry: Entry, find_spans: Finder) -> bool:
    return bool(entry.writes) and any(find_spans(decode_text(b"".join(entry.writes or ()))))


def _drop_stale_writes(transcript: list[Any], stale_indexes: set[int]) -> None:
    """Remove the exact bytes of the entries at `stale_indexes`, and of all in the same write."""
    groups: list[list[int]] = []
    open_groups: dict[Side, list[int]] = {}
    for index, entry in enumerate(transcript):
        if isinstance(entry, PackedRun) or entry.writes is None:
            continue
        if entry.writes or entry.sender not in open_groups:
            groups.append([])
            open_groups[entry.sender] = groups[-1]
        open_groups[entry.sender].append(index)
    for group in groups:
        for index in () if stale_indexes.isdisjoint(group) else group:
            transcript[index] = transcript[index]._replace(writes=None)
