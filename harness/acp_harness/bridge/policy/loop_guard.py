"""Stopping a model that repeats a call without making progress.

The bridge keeps no state between requests: the counters are rebuilt from the calls that follow the
user's last message.
"""

import re
from collections import Counter
from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

from acp_harness.bridge.policy.request import (
    find_last_index,
    get_calls,
    get_role,
    get_tool_call_id,
    join_text_parts,
)
from acp_harness.bridge.policy.tools import is_edit, is_write
from acp_harness.bridge.policy.values import Json, get_json_type, parse_object

EXPLORATORY_FACTOR = 5
CONSECUTIVE_FAILURE_FACTOR = 3

_READ_ONLY_TOOLS = {"read", "grep", "glob", "ls", "stat", "semsearch", "webfetch", "websearch"}
_EXPLORATORY_TOOLS = _READ_ONLY_TOOLS | {"bash", "shell", "task", "subagent"}

# An OpenAI tool message has no status field, so OpenCode reports a failure by sending its own error
# message in place of the result. These match only at the start of the result.
_CALL_REFUSED = re.compile(
    r"The user (rejected permission|has specified a rule)|Tool execution aborted"
    r"|The \S+ tool was called with invalid arguments"
    r"|The arguments provided to the tool are invalid"
)
_FILE_CHANGE_FAILED = re.compile(
    r"Error: |E[A-Z]+: |Could not find oldString|Found multiple|No changes to apply|oldString "
    r"|Refusing replacement|Path is a directory|File not found|File [^\n]+ not found\Z"
)


class LoopVerdict(NamedTuple):
    """What to do with a call. `reason` completes the sentence "the call ..."."""

    action: Literal["allow", "warn", "stop"]
    reason: str = ""


class _CallKey(NamedTuple):
    tool: str
    arguments: Hashable


def is_failed_result(tool: str, message: Json) -> bool:
    """Return whether the tool message reports a failure. A tool's output is never searched."""
    text = join_text_parts(message, " ")
    if _has_failure_status(message) or _CALL_REFUSED.match(text):
        return True
    if tool in _EXPLORATORY_TOOLS:  # The result is a file or a program's output.
        return False
    is_file_change = is_edit(tool) or is_write(tool)
    return _has_failure_status(parse_object(text) or {}) or bool(
        is_file_change and _FILE_CHANGE_FAILED.match(text)
    )


class LoopGuard:
    """The counters of one request. `max_repeat` is how often a call may be made unchanged."""

    def __init__(self, messages: list[Json], max_repeat: int) -> None:
        self._max_repeat = max_repeat
        self._call_counts: Counter[Hashable] = Counter()
        self._consecutive_failures: Counter[str] = Counter()
        self._failed_calls: set[_CallKey] = set()
        self._applied_changes: set[_CallKey] = set()
        self._replay_history(messages[find_last_index(messages, "user") + 1 :])

    def count_call(self, name: str, arguments: Json) -> LoopVerdict:
        """Count a new call and return the verdict on it."""
        key = _CallKey(name.lower(), _freeze_value(arguments))
        limit = self._get_limit(key.tool)
        self._call_counts[key] += 1
        excess = self._call_counts[key] - limit
        if excess > 0 and key in self._failed_calls:
            return _evaluate_excess(excess, "keeps failing with the same arguments")
        if excess > 0:
            return LoopVerdict("stop", "repeats an earlier one, and nothing has changed since")
        failure_limit = CONSECUTIVE_FAILURE_FACTOR * self._max_repeat
        if self._consecutive_failures[key.tool] < failure_limit or key.tool in _EXPLORATORY_TOOLS:
            return LoopVerdict("allow")
        self._consecutive_failures[key.tool] += 1
        excess = self._consecutive_failures[key.tool] - failure_limit
        return _evaluate_excess(excess, f"follows {failure_limit} failures in a row")

    def count_rejection(self, name: str, reason: str) -> LoopVerdict:
        """Count a call that the bridge rejects for `reason`, and return the verdict on it."""
        key = "rejected", name.lower(), reason
        self._call_counts[key] += 1
        return _evaluate_excess(self._call_counts[key] - self._get_limit(name.lower()), reason)

    def _replay_history(self, messages: list[Json]) -> None:
        pending: dict[str, _CallKey] = {}  # An id can recur: an envelope's is a hash of its text.
        for message in messages:
            for call in get_calls(message):
                arguments = parse_object(call.arguments or "{}")
                arguments = {"value": call.arguments} if arguments is None else arguments
                key = pending[call.id] = _CallKey(call.name.lower(), _freeze_value(arguments))
                self._call_counts[key] += 1
            if get_role(message) == "tool" and get_tool_call_id(message) in pending:
                self._record_result(pending.pop(get_tool_call_id(message)), message)

    def _record_result(self, key: _CallKey, message: Json) -> None:
        if is_failed_result(key.tool, message):
            self._failed_calls.add(key)
            self._consecutive_failures[key.tool] += 1
            return
        self._failed_calls.discard(key)
        self._consecutive_failures[key.tool] = 0
        # Only a new change is progress. Otherwise two edits that undo each other would never stop.
        if key.tool not in _READ_ONLY_TOOLS and key not in self._applied_changes:
            self._applied_changes.add(key)
            self._call_counts = Counter([key])
            self._consecutive_failures.clear()

    def _get_limit(self, tool: str) -> int:
        return self._max_repeat * (EXPLORATORY_FACTOR if tool in _EXPLORATORY_TOOLS else 1)


def _evaluate_excess(excess: int, reason: str) -> LoopVerdict:
    return LoopVerdict("allow" if excess <= 0 else "warn" if excess == 1 else "stop", reason)


def _has_failure_status(result: Json) -> bool:
    return (
        result.get("is_error") is True
        or result.get("success") is False
        or result.get("status") in ("error", "failed")
        or bool(result.get("error"))
    )


def _freeze_value(value: Any) -> Hashable:
    """Return a key that is equal for equal JSON values, whatever the order of their members."""
    if isinstance(value, dict):
        return frozenset((key, _freeze_value(item)) for key, item in value.items())
    if isinstance(value, list):
        return "array", tuple(map(_freeze_value, value))
    return get_json_type(value), value
