"""The timeout policy of a run.

A required event gets the full `--timeout`. Once a timeout has failed a rule, later waits for the
same event are shortened, so that a subject that hangs does not cost one full timeout per case. A
shortened wait that expires is not evidence, and gives no finding.
"""

import asyncio
from typing import Final

MIN_SHORT_SECONDS: Final = 3.0
SHORT_FRACTION: Final = 0.1
LATENCY_FACTOR: Final = 3
MAX_EXTENSION_FACTOR: Final = 5
"""Progress of the subject extends a wait to at most this multiple of its timeout."""


def get_loop_time() -> float:
    """Return the running event loop's clock, on which all timeouts depend."""
    return asyncio.get_running_loop().time()


class TimeoutPolicy:
    """Durations in seconds. `description` names an awaited event: `a response to session/new`."""

    def __init__(self, response: float, startup: float) -> None:
        self.response = response
        self.startup = startup
        """Added to the wait for the first response of a process."""
        self.optional = min(response, max(MIN_SHORT_SECONDS, response * SHORT_FRACTION))
        """The wait for an event that the protocol does not require."""
        self._reported: set[str] = set()
        self._max_latencies: dict[str, float] = {}

    def get_timeout(self, description: str) -> float:
        """Return the seconds to wait for a required event."""
        if description not in self._reported:
            return self.response
        latency = self._max_latencies.get(description, 0.0)
        return min(self.response, self.optional + LATENCY_FACTOR * latency)

    def record_latency(self, description: str, seconds: float) -> None:
        """Record that the event occurred after `seconds`, so that short waits still allow that."""
        self._max_latencies[description] = max(seconds, self._max_latencies.get(description, 0.0))

    def record_timeout(self, description: str) -> None:
        """Record that a timeout of this event has been reported as a failure."""
        self._reported.add(description)
