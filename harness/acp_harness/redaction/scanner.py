"""Finds secrets that nobody declared, by their format or by the text around them."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias

from acp_harness.redaction import (
    ansi,
    assignments,
    base64_text,
    credentials,
    hex_tokens,
    private_keys,
    tokens,
)
from acp_harness.redaction.spans import Range

if TYPE_CHECKING:
    from acp_harness.redaction.prefilter import Prefilter

Detector: TypeAlias = Literal[
    "ansi", "assignment", "base64", "credential", "hex", "private key", "token"
]

_MIN_LENGTH = 8
_SEPARATOR = re.compile(r"[\s:=>|%]|hook")
_CASED_TRIGGERS: dict[Detector, tuple[str, ...]] = {
    "ansi": ansi.TRIGGERS,
    "base64": base64_text.TRIGGERS,
    "private key": private_keys.TRIGGERS,
    "token": tokens.TRIGGERS,
}
_LOWER_CASE_TRIGGERS: dict[Detector, tuple[str, ...]] = {
    "assignment": assignments.TRIGGERS,
    "credential": credentials.TRIGGERS,
    "hex": hex_tokens.TRIGGERS,
}
ALL_DETECTORS = (*_CASED_TRIGGERS, *_LOWER_CASE_TRIGGERS)
_CALL_COST = 100
"""The fixed cost of scanning a text, as a number of characters."""


class DetectorSelector:
    """Rules out the detectors none of whose `TRIGGERS` match a text, so they find nothing in it.

    Compiling the prefilter costs as much as scanning `threshold` characters, so the texts before
    that get all detectors.
    """

    def __init__(self, threshold: int = 200_000) -> None:
        self._remaining_cost = threshold

    def select_detectors(self, text: str) -> Collection[Detector]:
        if self._remaining_cost > 0:
            self._remaining_cost -= len(text) + _CALL_COST
            if self._remaining_cost > 0:
                return ALL_DETECTORS
        cased, lower_case = self._prefilters
        data = text.encode(errors="surrogatepass")
        return cased.select_groups(data) + lower_case.select_groups(data.lower())

    @cached_property
    def _prefilters(self) -> "tuple[Prefilter[Detector], Prefilter[Detector]]":
        from acp_harness.redaction.prefilter import Prefilter

        return Prefilter(_CASED_TRIGGERS), Prefilter(_LOWER_CASE_TRIGGERS)


select_detectors = DetectorSelector().select_detectors


def scan_text(text: str, detectors: Collection[Detector] = ALL_DETECTORS) -> Iterator[Range]:
    """Yield the range of each secret that `detectors` recognise in `text`. Ranges may overlap."""
    if len(text) < _MIN_LENGTH or not detectors:
        return
    if "token" in detectors:
        yield from tokens.find_tokens(text)
    if "private key" in detectors:
        yield from private_keys.find_private_keys(text)
    if not _SEPARATOR.search(text):  # An id or a path has no context.
        return
    # Only ASCII is lowered: `str.lower` can change the length, and the indexes must agree.
    data = text.encode(errors="surrogatepass")
    lower_text = data.lower().decode(errors="surrogatepass")
    if "assignment" in detectors:
        yield from assignments.find_assigned_secrets(text, lower_text)
    if "credential" in detectors:
        yield from credentials.find_credentials(text, lower_text)
    if "hex" in detectors:
        yield from hex_tokens.find_hex_tokens(lower_text)
