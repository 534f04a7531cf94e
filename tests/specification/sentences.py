"""Extracts the normative sentences from a checkout of the ACP specification."""

import hashlib
import re
from typing import NamedTuple

EXCLUDED_PAGES = ("schema", "migration")
"""They restate the other pages. The `draft` directory is excluded too."""

_CODE_BLOCK = re.compile(r"(?ms)^\s*```.*?```")
_HEADING = re.compile(r"(?m)^(#+) (.*)$")
_BLOCK_BOUNDARY = re.compile(r"\n\s*\n|\n\s*(?:[-*]|\d+\.) |\||</?[A-Z]\w+[^>]*>")
_SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?]) (?=[A-Z`])")
_KEYWORDS = {
    "MUST": re.compile(r"\b(MUST|REQUIRED|SHALL)\b"),
    "SHOULD": re.compile(r"\b(SHOULD|RECOMMENDED)\b"),
}


class Sentence(NamedTuple):
    version: int
    anchor: str
    """`page#heading`."""
    level: str
    """MUST or SHOULD. A sentence with both keywords counts as MUST."""
    text: str

    @property
    def digest(self):
        return hashlib.sha256(self.text.encode()).hexdigest()[:10]


def normalize_markup(text):
    """Removes links, emphasis and line breaks, which neither quotes nor digests depend on."""
    text = re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", text)
    return " ".join(text.replace("**", "").split())


def build_anchor(heading):
    title = re.sub(r"<[^>]*>", "", heading).strip().lower()
    return re.sub(r"[^\w\-/ ]", "", title).replace(" ", "-").replace("/", "%2F")


def read_page_sections(path):
    """Returns (depth, anchor, text without subsections) triples. The first has depth 0."""
    parts = _HEADING.split(_CODE_BLOCK.sub("", path.read_text(encoding="utf-8")))
    headed = zip(map(len, parts[1::3]), map(build_anchor, parts[2::3]), parts[3::3], strict=True)
    return [(0, "", parts[0]), *headed]


def read_sentences(checkout, version):
    """Returns the sentences of one protocol version that have a capitalised keyword."""
    return [
        Sentence(version, f"{path.stem}#{anchor}".rstrip("#"), level, text)
        for path in sorted((checkout / f"docs/protocol/v{version}").glob("*.mdx"))
        if path.stem not in EXCLUDED_PAGES
        for _, anchor, body in read_page_sections(path)
        for block in _BLOCK_BOUNDARY.split(body)
        for text in _SENTENCE_BOUNDARY.split(normalize_markup(block))
        if (level := next((name for name in _KEYWORDS if _KEYWORDS[name].search(text)), None))
    ]
