"""Redaction of a text that arrives in chunks and is shown while it arrives."""

import re
from collections.abc import Callable

from acp_harness.redaction.private_keys import find_open_key
from acp_harness.redaction.spans import Finder, replace_spans

MAX_BUFFERED = 16 * 1024
_MAX_WORD_LENGTH = 4 * 1024
_CONTEXT_LENGTH = 1024
# Matched against reversed text. Scripts without spaces are excluded, or a line would be one word.
_LAST_WORD = re.compile(r"[^\s\u2e80-\ud7ff]*")
# A quoted value may contain spaces, so it is undecided until its closing quote.
_OPEN_QUOTE = re.compile(
    r"""(?i)(?:(?:pass|pwd|secret)\w*\W{0,4}[ :=>]+|\s-\w{0,5}[upa] ?|--user[ =]|identified by )"""
    r"""\\?(["'`])(?:(?!\1).){0,200}\Z"""
)
_KEY_HEADER_START = re.compile(r"-----BEGIN[A-Z0-9 -]{0,60}\Z")


class RedactedStream:
    """Buffers the end of the text, about one word, because it could be the start of a secret."""

    def __init__(self, find_spans: Finder, find_partial: Callable[[str], int | None]) -> None:
        self._find_spans = find_spans
        self._find_partial = find_partial
        self._context = ""
        """Text that was already returned. It may name the secret that follows."""
        self._buffer = ""

    def feed(self, chunk: str) -> str:
        """Add `chunk`, and return the redacted text that no later chunk can change."""
        self._buffer += chunk
        return self._release_text(self._find_undecided_start())

    def close(self) -> str:
        """Return the rest of the redacted text. The stream can then be used for another text."""
        text = self._release_text(len(self._buffer))
        self._context = ""
        return text

    def _find_undecided_start(self) -> int:
        """Return the index in the buffer from which later text could change the result."""
        text = self._context + self._buffer
        last_word = _LAST_WORD.match(text[-_MAX_WORD_LENGTH:][::-1])
        tail_start = max(0, len(text) - 300)
        quote = _OPEN_QUOTE.search(text, tail_start)
        header = _KEY_HEADER_START.search(text, tail_start)
        starts = (
            len(text) - (last_word.end() if last_word else 0),
            quote and quote.start(1),
            header and header.start(),
            self._find_partial(text),
        )
        start = min(start for start in starts if start is not None) - len(self._context)
        key_start = find_open_key(self._buffer)
        if key_start is not None:
            start = min(start, key_start)
        return max(0, start, len(self._buffer) - MAX_BUFFERED)

    def _release_text(self, length: int) -> str:
        """Redact and remove `length` characters of the buffer, or as many as split no secret."""
        if not length:
            return ""
        offset = len(self._context)
        spans = []
        for start, end, replacement in self._find_spans(self._context + self._buffer):
            start, end = max(0, start - offset), end - offset
            if start < length < end:
                length = start if len(self._buffer) - start <= MAX_BUFFERED else end
            if 0 < end <= length:
                spans.append((start, end, replacement))
        text, self._buffer = self._buffer[:length], self._buffer[length:]
        self._context = (self._context + text)[-_CONTEXT_LENGTH:]
        return replace_spans(text, spans)
