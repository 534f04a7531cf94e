"""The syntax of the text that replaces a secret: `[redacted]` or `[redacted:NAME]`.

In a cassette, `+` follows the name of a secret that contains whitespace, and recorded text that
already had the form of a placeholder gets one more tilde: `[redacted~:NAME]`.
"""

import re

from acp_harness.redaction.spans import Span

PREFIX = "[redacted"
PATTERN = r"\[redacted(?::(?P<secret>[A-Za-z0-9_.-]+)(?P<words>\+)?)?\]"
ESCAPED_PATTERN = r"\[redacted~+:[A-Za-z0-9_.-]+\+?\]"
MAX_NAME_LENGTH = 64


def format_placeholder(name: str = "", *, has_whitespace: bool = False) -> str:
    """Return the placeholder for the secret called `name`, which may be empty."""
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", name)[:MAX_NAME_LENGTH]
    return f"{PREFIX}:{name}{'+' * has_whitespace}]" if name else f"{PREFIX}]"


def is_placeholder(text: str) -> bool:
    return text.startswith(PREFIX) and bool(re.fullmatch(f"{PATTERN}|{ESCAPED_PATTERN}", text))


def find_escape_spans(text: str) -> list[Span]:
    """Return the spans that escape whatever in `text` has the form of a named placeholder."""
    matches = re.finditer(f"{PATTERN}|{ESCAPED_PATTERN}", text) if PREFIX in text else ()
    named = (match for match in matches if ":" in match[0])
    return [(*match.span(), match[0].replace(PREFIX, PREFIX + "~")) for match in named]


def unescape_placeholders(text: str) -> str:
    return re.sub(ESCAPED_PATTERN, lambda match: match[0].replace("~", "", 1), text)
