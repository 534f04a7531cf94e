"""The cassette section of pytest's terminal summary."""

from collections import Counter
from typing import Any

import pytest

from acp_harness.printable import escape_text

_OUTCOMES = ("replayed", "recorded", "unchanged", "not saved", "drifted", "missing", "failed")
_LISTED = ("recorded", "not saved", "drifted", "missing")


def write_summary(terminal: "pytest.TerminalReporter", summaries: list[dict[str, Any]]) -> None:
    """Write outcome counts, the cassettes that changed or need attention, and next steps."""
    summaries = sorted(summaries, key=lambda summary: summary["path"])
    counts = Counter(summary["outcome"] for summary in summaries)
    used = {summary["path"] for summary in summaries}
    unused = sorted({path for summary in summaries for path in summary["unused"]} - used)
    counts["unused"] = len(unused)
    lines = [", ".join(f"{counts[name]} {name}" for name in (*_OUTCOMES, "unused") if counts[name])]
    for outcome in _LISTED:
        lines += [
            f"  {outcome:<10}{summary['path']}"
            for summary in summaries
            if summary["outcome"] == outcome
        ]
    lines += [f"  {'unused':<10}{path}" for path in unused]
    lines += [
        f"  warning   {summary['path']}: {name}"
        for summary in summaries
        for name in summary["warnings"]
    ]
    for outcome, advice in (
        ("missing", "--acp-record records the missing cassettes."),
        ("drifted", "--acp-record=all --last-failed records the drifted ones again."),
        ("not saved", "A recording becomes the cassette only if its test passes."),
        ("unused", "No test names the unused ones; they can be deleted."),
    ):
        lines += [advice] if counts[outcome] else []
    terminal.section("ACP cassettes", sep="-")
    for line in lines:
        terminal.line(escape_text(line))
