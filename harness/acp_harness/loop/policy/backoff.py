"""Computes delays: after a rate limit, before a resend, and while the agent is waiting."""

import re
from collections.abc import Sequence
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Final

MAX_RATE_LIMIT_DELAY: Final = 300
RETRY_MARGIN: Final = 15
MAX_RESEND_DELAY: Final = 8
FIRST_PAUSE: Final = 30
MAX_PAUSE: Final = 300
MAX_RESENDS: Final = {"busy": 8, "transient": 8, "unknown": 2}

_MAX_RETRY_AFTER = 2**63  # Larger values are invalid.
_WAITING = re.compile(
    r"\b(?:wait|waiting|pending|poll|sleep|in[ -]progress|still running)\b", re.IGNORECASE
)


def parse_retry_after(value: object, wall_clock: float) -> float | None:
    """Return the seconds of a Retry-After `value` (a number or a date), or None if invalid."""
    text = str(value).strip()
    try:
        seconds = float(text.removesuffix("s"))
    except ValueError:
        try:
            date = parsedate_to_datetime(text)
        except (ValueError, OverflowError):
            return None
        seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - wall_clock
    return max(seconds, 0.0) if abs(seconds) < _MAX_RETRY_AFTER else None


def compute_rate_limit_delay(
    retry_after_seconds: float | None, waited: float, max_wait: float | None
) -> float | None:
    """Return the delay before the next probe, or None if `waited` has reached `max_wait`."""
    sleep = (
        MAX_RATE_LIMIT_DELAY
        if retry_after_seconds is None
        else min(retry_after_seconds + RETRY_MARGIN, MAX_RATE_LIMIT_DELAY)
    )
    if max_wait is None:
        return sleep
    return None if waited >= max_wait else min(sleep, max_wait - waited)


def compute_resend_delay(resend_number: int, jitter: float) -> float:
    """Return the delay before a resend. `resend_number` starts at 1."""
    return min(2.0 ** (resend_number - 1), MAX_RESEND_DELAY) + jitter


def is_only_waiting(remaining_work: Sequence[str]) -> bool:
    """Return whether every entry of `remaining_work` describes waiting."""
    return bool(remaining_work) and all(map(_WAITING.search, remaining_work))


def compute_pause(pause_count: int) -> int:
    """Return the length of the pause that follows `pause_count` consecutive pauses."""
    return min(FIRST_PAUSE << pause_count, MAX_PAUSE)
