"""Finds hexadecimal tokens that a sentence calls a credential.

Such a token has the format of a commit id or a checksum. So the words next to it must name a
credential, and its line must not mention a hash.
"""

import re
from collections.abc import Iterator

from acp_harness.redaction.spans import Range
from acp_harness.redaction.values import is_random

_HEX_TOKEN = re.compile(r"(?<![\w/@.-])(?:0x)?[0-9a-f]{32,128}+(?![\w/-]|\.\w)")
TRIGGERS = (_HEX_TOKEN.pattern,)
_CONTEXT_LENGTH = 100
_QUOTES = r"""[\s*`"'\\]"""
_CREDENTIAL = r"(?<![a-z])(?:(?:api)?key|token|secret|credential|password|passphrase|pat|auth)s?"
_QUALIFIER = r" value| \([^()\n]*\)| (?:for|of|from|on|(?:that )?(?:you|we|i)) [^\n,;]*?"
_LABEL_BEFORE = re.compile(
    rf"(?:{_CREDENTIAL}(?:{_QUALIFIER})?"
    rf"{_QUOTES}*(?: (?:is|was)(?: now| set to)?:?| (?:set )?to|:|=|[-=]>|→| [-–—] )"
    rf"|{_CREDENTIAL}[ \t]"
    r"|(?:authenticate|authori[sz]e|log ?in|sign in) (?:with|using))"
    rf"{_QUOTES}*\Z"
)
_LABEL_AFTER = re.compile(
    rf"""[ *`"']*(?:(?:is|as) (?:the|your|my|our|an?) |[(#] ?)(?:\w+ ){{0,2}}{_CREDENTIAL}"""
    r"(?:$|[^\w ]| (?:for|of|in|to|and|when)\b)"
)
_NOT_CREDENTIAL = re.compile(
    r"commit|hash|digest|checksum|fingerprint|revision|(?<![a-z])(?:sha\d*|md5|etag|git|id)\b"
    r"|(?:public|cache|primary|foreign|sort|partition|idempotency|page|next|continuation|gpg|pgp"
    r"|host|object)[ _-]?(?:key|token)"
)


def find_hex_tokens(lower_text: str) -> Iterator[Range]:
    """Yield the range of each labelled hexadecimal token in `lower_text`, a text in lower case."""
    for match in _HEX_TOKEN.finditer(lower_text):
        start, end = match.span()
        before = lower_text[max(0, start - _CONTEXT_LENGTH) : start]
        after = lower_text[end : end + _CONTEXT_LENGTH].partition("\n")[0]
        if not (label := _LABEL_BEFORE.search(before)) and not _LABEL_AFTER.match(after):
            continue
        line_start = before.rfind("\n", 0, label.start() if label else None) + 1
        if not _NOT_CREDENTIAL.search(f"{before[line_start:]} {after}") and is_random(match[0]):
            yield start, end
