"""Timeouts for the fuzzer, derived from the latencies that the subject has shown.

The search uses short timeouts, which can expire wrongly. A timeout is reported only after it recurs
with `full_timeout`. That is the whole `--timeout`, unless the subject has responded to later
requests of the same kind, which shows that it dropped the request.
"""

from collections.abc import Iterable
from typing import Final

from acp_conformance.fuzz import messages
from acp_conformance.fuzz.case import PAUSE_SECONDS
from acp_conformance.peer.timeouts import LATENCY_FACTOR, TimeoutPolicy

MIN_BYTES_PER_SECOND: Final = 4 << 20
"""The slowest reader that the search allows for."""
DEFAULT_LATENCY_SECONDS: Final = 1.0
SHORT_DROP_SECONDS: Final = 0.15
SHORT_SILENCE_SECONDS: Final = 1.5
FULL_DROP_SECONDS: Final = 2.0


class AdaptiveTimeout(TimeoutPolicy):
    """Durations in seconds. `pause` is the length of a deliberate pause in writing or reading."""

    def __init__(self, response: float, startup: float, pause: float = PAUSE_SECONDS) -> None:
        super().__init__(response, startup)
        self.pause = pause
        self._latencies: dict[str, float] = {}

    def record_method_latency(self, method: str, seconds: float) -> None:
        """Record a response time. That of an extension method decays, as those are all fast."""
        key = _get_latency_key(method)
        decay = 0.5 if key == messages.EXTENSION_PREFIX else 1.0
        self._latencies[key] = max(seconds, self._latencies.get(key, 0.0) * decay)

    def estimate_latency(self, methods: Iterable[str], byte_count: int = 0) -> float:
        """Return the expected time to the last response to `methods`, after `byte_count` bytes."""
        keys = map(_get_latency_key, methods)
        latencies = (self._latencies.get(key, DEFAULT_LATENCY_SECONDS) for key in keys)
        return max(latencies, default=0.0) + byte_count / MIN_BYTES_PER_SECOND

    def get_silence_timeout(self, latency: float, *, full_timeout: bool) -> float:
        """Return the time to wait for any message from the subject."""
        short = min(self.response, SHORT_SILENCE_SECONDS + LATENCY_FACTOR * latency)
        return self.response if full_timeout else short

    def get_drop_timeout(self, latency: float, *, full_timeout: bool, is_overtaken: bool) -> float:
        """Return the time to wait for a response from a subject that responds to later requests."""
        if not full_timeout:
            return min(self.response, SHORT_DROP_SECONDS + LATENCY_FACTOR * latency)
        return (
            min(self.response, FULL_DROP_SECONDS + 5 * latency) if is_overtaken else self.response
        )


def _get_latency_key(method: str) -> str:
    return messages.EXTENSION_PREFIX if method.startswith(messages.EXTENSION_PREFIX) else method
