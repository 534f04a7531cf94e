"""Finds base64 whose decoded text holds a secret: a resource blob, or the output of `base64`."""

import binascii
import re
from collections.abc import Iterator

from acp_harness.redaction.spans import Finder, Range

# A run of base64, which may be wrapped at 60 to 76 columns.
_BASE64 = re.compile(
    r"(?<![A-Za-z0-9+/])(?<!\\(?=[nrt]))(?=[A-Za-z0-9+/]{11})"
    r"(?:(?:[A-Za-z0-9+/]{4}){15,19}+\r?\n)*+[A-Za-z0-9+/]*+={0,2}"
)
_TEXT_START = re.compile(rb"[\t\n\r -~]{6}|\xef\xbb\xbf")
# Three bytes of text: these are the digits that their high bits allow.
_TEXT_DIGITS = "[CDI-Za-f][AC-HQS-Xgi-nwyz0-3][ABEFIJMNQRUVYZcdghklopstwx014589][A-Za-z0-9+/]"
TRIGGERS = (rf"(?<![A-Za-z0-9+/])(?:(?:{_TEXT_DIGITS}){{2}}[A-Za-z0-9+/]{{3}}|77u/)",)


def find_encoded_secrets(text: str, find_spans: Finder) -> Iterator[Range]:
    """Yield the range of each run of base64 in whose decoded text `find_spans` finds a span."""
    for match in _BASE64.finditer(text):
        if not _TEXT_START.match(binascii.a2b_base64(match[0][:8])):
            continue
        data = "".join(match[0].split()).rstrip("=")
        data = data[:-1] if len(data) % 4 == 1 else data
        decoded = binascii.a2b_base64(data + "==").decode(errors="replace")
        if any(find_spans(decoded)):
            yield match.start(), match.start() + len(match[0].rstrip())
