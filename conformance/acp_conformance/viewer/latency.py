"""Latency statistics by method, and for prompt turns."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from acp_conformance.viewer.exchanges import Exchanges
from acp_harness.wire.json_access import get_nested
from acp_harness.wire.jsonrpc import get_message_kind


def build_latency_rows(exchanges: Exchanges) -> list[dict[str, Any]]:
    """Return two rows for the turns, if there are any, then one for each sender and method."""
    intervals: dict[tuple[str, str], list[tuple[int, int | None]]] = defaultdict(list)
    for turn in exchanges.turns:
        intervals["turn", "time to first chunk"].append((turn.prompt, turn.first_chunk))
        intervals["turn", "whole turn"].append((turn.prompt, turn.end))
    for index, (sender, message, *_) in enumerate(exchanges.transcript):
        if isinstance(message, dict) and get_message_kind(message) == "request":
            key = sender, exchanges.get_method(index)
            intervals[key].append((index, exchanges.responses.get(index)))
    return [
        {"group": group, "name": name} | _summarize_intervals(exchanges, pairs)
        for (group, name), pairs in intervals.items()
    ]


def _summarize_intervals(
    exchanges: Exchanges, intervals: Sequence[tuple[int, int | None]]
) -> dict[str, Any]:
    """Summarize `intervals`: the indexes of a start entry and of its end entry, if it has one."""
    complete = [(start, end) for start, end in intervals if end is not None]
    row: dict[str, Any] = {
        "count": len(intervals),
        "incomplete": len(intervals) - len(complete),
        "errors": sum(
            get_nested(exchanges.transcript[end].message, "error") is not None
            for _, end in complete
        ),
    }
    if not complete or not exchanges.has_times:
        return row
    durations = sorted((exchanges.get_elapsed_seconds(*pair), pair[0]) for pair in complete)
    seconds = [duration for duration, _ in durations]
    return row | {
        "min": seconds[0],
        "median": statistics.median(seconds),
        "p95": seconds[math.ceil(0.95 * len(seconds)) - 1],
        "max": seconds[-1],
        "slowest": durations[-1][1],
    }
