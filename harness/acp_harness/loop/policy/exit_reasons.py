"""Exit reasons. The exit code depends only on the reason, never on the detail text."""

from typing import Final, NamedTuple

EXIT_CODES: Final = {
    "done": 0,
    "max_turns": 1,
    "max_dollars": 1,
    "max_time": 1,
    "no_progress": 1,
    "cost_unknown": 1,
    "turn_timeout": 1,
    "stalled": 1,
    "billing": 1,
    "blocked": 1,
    "config": 1,
    "agent_error": 1,
    "locked": 1,
    "io_error": 1,
    "cost_unavailable": 2,
    "auth": 3,
    "max_wait": 4,
    "wind_down": 75,
    "stopped": 130,
}
_STATUSES: Final = {"done": "finished", "stopped": "stopped", "wind_down": "stopped"}
_PHASES: Final = {"done": "COMPLETE", "wind_down": "HANDOFF"}


class ExitReason(NamedTuple):
    """Why a run ended. `reason` is a key of `EXIT_CODES`."""

    reason: str
    detail: str

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.reason]

    @property
    def status(self) -> str:
        return _STATUSES.get(self.reason, "failed")

    @property
    def phase(self) -> str:
        return _PHASES.get(self.reason, "FAILED")
