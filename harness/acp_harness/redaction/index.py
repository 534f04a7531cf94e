"""Finds known secrets in a text, in time that does not depend on how many there are."""

import re
from bisect import bisect_left, insort
from collections.abc import Iterator

from acp_harness.redaction.spans import Span

_ANCHOR_LENGTH = 6
_MAX_SEPARATE_SEARCHES = 100
"""Up to this many anchors, one `str.find` for each is faster than one look-up per character."""
_MIN_FRAGMENT_LENGTH = 6
_MIN_UNMARKED_FRAGMENT_LENGTH = 12
_MAX_FRAGMENT_LENGTH = 512
_MAX_VENDOR_PREFIX_LENGTH = 16
_ELLIPSIS = re.compile(r"…|\.\.\.")
_WORD_BOUNDARY = re.compile(rf"\s|{_ELLIPSIS.pattern}")
_WORD_OR_PATH_BEFORE = re.compile(r"(?<=[\w/])(?<!\\[nrt])|(?<=[A-Za-z][.-])")
_WORD_OR_PATH_AFTER = re.compile(r"[\w/]|[.-]\w")


class SecretIndex:
    """Maps secrets to placeholders. A secret is indexed by its anchor, its first characters."""

    def __init__(self) -> None:
        self._placeholders: dict[str, str] = {}
        self._whole_words: set[str] = set()
        self._lengths: dict[str, set[int]] = {}
        self._short_anchors: list[str] = []
        self._sorted: list[str] = []
        self._sorted_reversed: list[str] = []
        self._max_length = 0

    def __contains__(self, secret: str) -> bool:
        return secret in self._placeholders

    def add_secret(self, secret: str, placeholder: str, *, whole_word: bool = False) -> None:
        """With `whole_word`, `secret` does not match inside a longer word or a path."""
        if secret in self._placeholders:
            if not whole_word:
                self._whole_words.discard(secret)
            return
        self._placeholders[secret] = placeholder
        if whole_word:
            self._whole_words.add(secret)
        if len(secret) < _ANCHOR_LENGTH:
            self._short_anchors.append(secret)
        self._lengths.setdefault(secret[:_ANCHOR_LENGTH], set()).add(len(secret))
        self._max_length = max(self._max_length, len(secret))
        insort(self._sorted, secret)
        insort(self._sorted_reversed, secret[::-1])

    def may_match(self, text: str) -> bool:
        """Return False if `find_spans` is sure to find nothing. This test is faster."""
        if len(self._lengths) > _MAX_SEPARATE_SEARCHES:
            return True
        return any(map(text.__contains__, self._lengths)) or "..." in text or "…" in text

    def find_spans(self, text: str) -> Iterator[Span]:
        """Yield each occurrence of a secret, and each fragment that truncation left of one."""
        for start, anchor in self._find_anchors(text):
            for length in self._lengths[anchor]:
                secret = text[start : start + length]
                if secret in self._placeholders and self._is_match(secret, text, start):
                    yield start, start + len(secret), self._placeholders[secret]
        if self._placeholders:
            yield from self._find_fragments(text)

    def find_partial_secret(self, text: str) -> int | None:
        """Return the start of the longest suffix of `text` that a secret begins with, or None."""
        starts = range(max(0, len(text) - self._max_length), len(text))
        return next((i for i in starts if _find_extension(self._sorted, text[i:])), None)

    def _find_anchors(self, text: str) -> Iterator[tuple[int, str]]:
        is_small = len(self._lengths) <= min(_MAX_SEPARATE_SEARCHES, 2 * len(text))
        for anchor in self._lengths if is_small else self._short_anchors:
            start = text.find(anchor)
            while start >= 0:
                yield start, anchor
                start = text.find(anchor, start + 1)
        for start in () if is_small else range(len(text) - _ANCHOR_LENGTH + 1):
            if (anchor := text[start : start + _ANCHOR_LENGTH]) in self._lengths:
                yield start, anchor

    def _is_match(self, secret: str, text: str, start: int) -> bool:
        return secret not in self._whole_words or not (
            _WORD_OR_PATH_BEFORE.match(text, start)
            or _WORD_OR_PATH_AFTER.match(text, start + len(secret))
        )

    def _find_fragments(self, text: str) -> Iterator[Span]:
        yield from self._find_prefix(text, len(text), _MIN_UNMARKED_FRAGMENT_LENGTH)
        for ellipsis in _ELLIPSIS.finditer(text):
            yield from self._find_prefix(text, ellipsis.start(), _MIN_FRAGMENT_LENGTH)
            yield from self._find_suffix(text, ellipsis.end())

    def _find_prefix(self, text: str, end: int, min_length: int) -> Iterator[Span]:
        """Yield the longest prefix of a secret that ends at index `end`, if there is one."""
        if text.endswith(("-", "_"), 0, end):  # Documentation shows `sk-ant-api03-...`.
            min_length = _MAX_VENDOR_PREFIX_LENGTH + 1
        preceding = text[max(0, end - min(self._max_length, _MAX_FRAGMENT_LENGTH)) : end]
        for start in range(end - _measure_word(preceding[::-1]), end - min_length + 1):
            if text[start : start + _ANCHOR_LENGTH] in self._lengths:
                secret = _find_extension(self._sorted, text[start:end])
                if secret and self._has_secret_fragments(secret):
                    yield start, end, self._placeholders[secret]
                    return

    def _find_suffix(self, text: str, start: int) -> Iterator[Span]:
        """Yield the longest suffix of a secret that begins at index `start`, if there is one."""
        following = text[start : start + min(self._max_length, _MAX_FRAGMENT_LENGTH)]
        for end in range(start + _measure_word(following), start + _MIN_FRAGMENT_LENGTH - 1, -1):
            secret = _find_extension(self._sorted_reversed, text[start:end][::-1])[::-1]
            if secret and self._has_secret_fragments(secret):
                yield start, end, self._placeholders[secret]
                return

    def _has_secret_fragments(self, secret: str) -> bool:
        """A URL begins with its public host, and part of an ordinary word is another word."""
        return "://" not in secret and secret not in self._whole_words


def _measure_word(text: str) -> int:
    """Return the length of `text` up to its first whitespace or ellipsis."""
    boundary = _WORD_BOUNDARY.search(text)
    return boundary.start() if boundary else len(text)


def _find_extension(sorted_texts: list[str], prefix: str) -> str:
    """Return an element of `sorted_texts` that starts with `prefix`, or the empty string."""
    index = bisect_left(sorted_texts, prefix)
    is_found = index < len(sorted_texts) and sorted_texts[index].startswith(prefix)
    return sorted_texts[index] if is_found else ""
