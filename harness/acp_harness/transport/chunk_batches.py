"""Decodes a block of lines, with a fast path for streamed text.

Most lines of a turn differ only in `params.update.content.text`. After one has been decoded, each
following line with the same bytes around one JSON string is the same message with another text, so
only the texts are parsed, in one call. All other lines go through `framing.decode`.
"""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import orjson

from acp_harness.wire.framing import decode
from acp_harness.wire.transcript import Junk, Message

T = TypeVar("T")
U = TypeVar("U", bound=Message)

_TEXT = re.compile(rb'"text"\s*:\s*("(?:[^"\\]++|\\.)*+")')
_MAX_TEMPLATE_BYTES = 2048  # Above this, matching a template costs more than it saves.


class ChunkBatch(NamedTuple):
    """The messages that follow `first` and differ from it only in their text."""

    first: Message
    texts: list[str]

    def iter_updates(self, copy_update: Callable[[Message], U]) -> Iterator[U]:
        """Yield the `update` of each message, copied with `copy_update`.

        Lazy creation avoids most garbage collection.
        """
        template = dict(self.first["params"]["update"])
        return _generate_updates(template, template["content"].copy(), self.texts, copy_update)

    def iter_messages(self) -> Iterator[Message]:
        """Yield the complete messages. Their unchanged members are shared."""
        return _generate_messages(
            self.first.copy(), self.first["params"].copy(), self.iter_updates(dict.copy)
        )


def decode_block(block: bytes) -> Iterator[Message | Junk | ChunkBatch]:
    """Yield `decode` of each line in `block`, with repeated chunks combined into batches."""
    lines = [*io.BytesIO(block), b""]  # Faster than split. The sentinel ends the last batch.
    index, last = 0, len(lines) - 1
    retry_index = failure_count = 0
    while index < last:
        line = lines[index]
        message = decode(line[:-1])
        yield message
        index += 1
        if not retry_index < index < last or len(line) > _MAX_TEMPLATE_BYTES:
            continue
        if type(message) is not dict or not (values := _extract_text_literals(line, lines, index)):
            retry_index = index + failure_count  # Backs off on traffic that has no batches.
            failure_count += 1
            continue
        failure_count = 0
        if texts := _parse_strings(values):
            yield ChunkBatch(message, texts)
        else:
            yield from (decode(line[:-1]) for line in lines[index : index + len(values)])
        index += len(values)


def expand_batches(events: Iterable[T | ChunkBatch]) -> Iterator[T | Message]:
    """Yield `events` with each batch replaced by its messages."""
    for event in events:
        if isinstance(event, ChunkBatch):
            yield from event.iter_messages()
        else:
            yield event


def _extract_text_literals(template: bytes, lines: list[bytes], index: int) -> list[bytes]:
    """Return the text literals of consecutive lines from `index` that match `template`."""
    values: list[bytes] = []
    if b'"text"' not in lines[index] or not (match := _TEXT.search(template)):
        return values
    start, end = match.span(1)
    head, tail, stop = template[:start], template[end:], end - len(template)
    if (
        lines[index].startswith(head)
        and lines[index].endswith(tail)
        and _surrounds_update_text(head, tail)
    ):
        while (line := lines[index]).startswith(head) and line.endswith(tail):
            values.append(line[start:stop])
            index += 1
    return values


@lru_cache(maxsize=64)
def _surrounds_update_text(head: bytes, tail: bytes) -> bool:
    """Return whether a string between `head` and `tail` is `update.content.text`."""
    return all(
        _get_update_text(decode(b'%b"%b"%b' % (head, probe, tail))) == probe
        for probe in (b"a", b"b")
    )


def _get_update_text(message: Any) -> bytes | None:
    try:
        return str.encode(message["params"]["update"]["content"]["text"])
    except (KeyError, TypeError):
        return None


def _parse_strings(values: list[bytes]) -> list[str] | None:
    """Return the parsed `values`, or None unless each is exactly one JSON string.

    A string cannot contain a raw newline. If the array has only strings, each separator is
    therefore a top-level comma, and if the counts match, there is no other.
    """
    try:
        texts: list[str] = orjson.loads(b"[%b]" % b",\n".join(values))
    except orjson.JSONDecodeError:
        return None
    return texts if len(texts) == len(values) and set(map(type, texts)) == {str} else None


def _generate_updates(
    template: Message, content: Message, texts: list[str], copy_update: Callable[[Message], U]
) -> Iterator[U]:
    for text in texts:
        update = copy_update(template)
        update["content"] = copied = content.copy()
        copied["text"] = text
        yield update


def _generate_messages(
    template: Message, params: Message, updates: Iterator[Message]
) -> Iterator[Message]:
    for update in updates:
        message = template.copy()
        message["params"] = copied = params.copy()
        copied["update"] = update
        yield message
