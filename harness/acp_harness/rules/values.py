"""Helpers for the values that findings compare and quote."""

import json
from collections.abc import Iterable
from typing import Any

from acp_harness.printable import escape_text
from acp_harness.wire.json_access import collect_strings


def find_duplicate(names: Iterable[str]) -> str | None:
    """Returns the first of `names` that occurs twice, or None."""
    seen: set[str] = set()
    for name in names:
        if name in seen:
            return name
        seen.add(name)
    return None


def format_value(value: Any) -> str:
    """Returns `value` as JSON that is truncated and safe to print."""
    return escape_text(json.dumps(value, ensure_ascii=False, default=repr), limit=120)


def join_text(content: Any) -> str:
    """Returns the text of `content`, which is one content block or an array of them."""
    return "".join(collect_strings(content if isinstance(content, list) else [content], "text"))
