"""Escaping of untrusted text for a terminal or a one-line message."""

import re

# Control characters, line and paragraph separators, direction overrides and half surrogate pairs.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def escape_text(text: str, *, limit: int | None = None, keep: str = "") -> str:
    """Return `text` with control characters replaced by their escape sequences.

    Characters in `keep`, such as a newline, are preserved. The text is truncated to `limit`
    characters.
    """
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    return _UNSAFE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)
