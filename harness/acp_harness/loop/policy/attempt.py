"""Tracks one sent prompt: its output so far and its timeouts."""

import zlib
from dataclasses import replace
from typing import Any, Final

from acp_harness.backends.interface import Failure, Outcome, Update
from acp_harness.client.cursor.notice import find_failure_notice
from acp_harness.loop.policy.exit_reasons import ExitReason
from acp_harness.loop.policy.failures import FailureClassifier
from acp_harness.loop.policy.verdict import MARKER, OPENER, VerdictReader
from acp_harness.wire.json_access import get_objects, get_string

_CODEX_STATUS_PATH: Final = ("_meta", "codex", "threadStatus", "type")
_CODEX_RETRY_NOTICE: Final = "exceeded retry limit, last status:"


def get_chunk_text(update: Update) -> str | None:
    """Return the text of a message or thought chunk, or None."""
    return get_string(update, "content", "text")


def has_token_usage(outcome: Outcome) -> bool:
    return any((outcome.usage or {}).values())


def choose_permission_option(params: dict[str, Any]) -> str | None:
    """Return the id of an allow option. `allow_always` is second, as it may outlast the run."""
    for kind in ("allow_once", "allow_always"):
        for option in get_objects(params, "options"):
            if option.get("kind") == kind:
                return option.get("optionId")
    return None


class Attempt:
    def __init__(self, now: float, turn_timeout: float, stall_timeout: float) -> None:
        self.reply = VerdictReader()
        self._sent_at = self._last_message_at = now
        self._turn_timeout, self._stall_timeout = turn_timeout, stall_timeout
        self._last_chunk = ""
        self._has_earlier_text = False  # Whether a chunk before `_last_chunk` was not blank.
        self.used_tool = False
        self.checksum = 0
        """Covers the message text and the tool calls without their ids."""
        self._has_error_status = False
        self._has_thought = False

    @property
    def deadline(self) -> float:
        """The earlier of the turn deadline and the stall deadline, in monotonic seconds."""
        return min(self._sent_at + self._turn_timeout, self._last_message_at + self._stall_timeout)

    def check_timeouts(self, now: float) -> ExitReason | None:
        """Return the exit for the timeout that has expired at `now`, if any."""
        if now < self.deadline:
            return None
        if self.deadline == self._sent_at + self._turn_timeout:
            return ExitReason(
                "turn_timeout", f"the turn was still open after {self._turn_timeout:g} s"
            )
        return ExitReason("stalled", f"the agent sent nothing for {self._stall_timeout:g} s")

    def handle_updates(self, updates: list[Update], now: float) -> None:
        self._last_message_at = now
        for update in updates:
            kind = update.get("sessionUpdate")
            if kind == "agent_message_chunk" and (text := get_chunk_text(update)):
                self._has_earlier_text = self._has_earlier_text or bool(self._last_chunk.strip())
                self._last_chunk = text
                self.reply.feed(text)
                self.checksum = zlib.crc32(text.encode(errors="replace"), self.checksum)
            elif kind in ("tool_call", "tool_call_update"):
                self.used_tool = True
                fields = ascii([update.get(key) for key in ("title", "rawInput", "content")])
                self.checksum = zlib.crc32(fields.encode(), self.checksum)
            elif kind == "agent_thought_chunk":
                self._has_thought = True
            elif status := get_string(update, *_CODEX_STATUS_PATH):
                self._has_error_status = status == "systemError"

    def find_failure(self, outcome: Outcome, classifier: FailureClassifier) -> Failure | None:
        """Return the failure from an error response, a notice or an unexpected stop reason."""
        codex_error = self._find_codex_error()
        if failure := outcome.failure:
            return (
                replace(failure, text=f"{failure.text}\n{codex_error}") if codex_error else failure
            )
        if notice := codex_error or self._find_failure_notice(classifier):
            return Failure(notice)
        if outcome.stop_reason not in ("end_turn", "max_tokens", "max_turn_requests", "refusal"):
            return Failure(f"the agent ended the turn with the stop reason {outcome.stop_reason}")
        return None

    @property
    def is_empty(self) -> bool:
        """Whether the attempt produced neither text nor a tool call."""
        return not (self._last_chunk.strip() or self._has_earlier_text or self.used_tool)

    def is_failure_only(self, outcome: Outcome, classifier: FailureClassifier) -> bool:
        """Return whether the attempt produced only a failure, and so cost nothing."""
        did_work = (
            self._has_thought
            or self._has_earlier_text
            or self.used_tool
            or has_token_usage(outcome)
        )
        if did_work or (failure := self.find_failure(outcome, classifier)) is None:
            return False
        # Claude's adapter sends its error both as a message chunk and as the error response.
        is_echo = self._last_chunk.strip() in failure.text
        return is_echo or self._find_failure_notice(classifier) is not None

    def _find_codex_error(self) -> str | None:
        """Codex's adapter sends the cause as the last chunk, then `end_turn` or a generic error."""
        if self._has_error_status or self._last_chunk.startswith(_CODEX_RETRY_NOTICE):
            return self._last_chunk.strip() or "the agent reported a system error"
        return None

    def _find_failure_notice(self, classifier: FailureClassifier) -> str | None:
        chunk = self._last_chunk
        if notice := find_failure_notice(chunk):
            return notice
        is_only_output = chunk.startswith("\n\n") and not (self._has_earlier_text or self.used_tool)
        if (
            is_only_output
            and OPENER not in chunk
            and MARKER not in chunk
            and classifier.matches_any_lexicon(chunk)
        ):
            return chunk.strip()
        return None
