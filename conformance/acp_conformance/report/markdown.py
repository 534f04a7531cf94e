"""Builds GitHub-flavoured Markdown from untrusted text."""

import re
from collections.abc import Iterable, Sequence

_SPECIAL_CHARACTER = re.compile(r"[\\`*_\[\]<>|&~!$@#:]|(?<=www)\.")


def escape_text(text: str) -> str:
    """Return `text` as one line in which nothing is markup."""
    return _SPECIAL_CHARACTER.sub(r"\\\g<0>", " ".join(text.split()))


def format_code(text: str) -> str:
    """Return an identifier as a code span, or as escaped text if it is anything else."""
    return f"`{text}`" if re.fullmatch(r"[\w./-]+", text) else escape_text(text)


def format_code_block(text: str) -> str:
    """Return `text` inside a fence that it cannot close."""
    fence = "`" * max((3, *(len(run) + 1 for run in re.findall("`+", text))))
    return f"{fence}text\n{text}\n{fence}"


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table of cells that are Markdown already."""
    lines = [
        "|" + "".join(f" {cell} |" if cell else " |" for cell in row) for row in (header, *rows)
    ]
    return "\n".join((lines[0], "|---" * len(header) + "|", *lines[1:]))
