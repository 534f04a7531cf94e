"""Masks the user's own sessions in `session/list` results, before anything records them.

Reports and cassettes are published, and a listing holds the ids, titles and directories of all of
the user's sessions. Masking preserves what the checker needs: types, equality and absolute paths.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

from acp_harness.wire.json_access import get_array, get_text
from acp_harness.wire.transcript import Message

_UNMASKED_KEYS = ("updatedAt", "createdAt")


class SessionMasker:
    """Masks each listed session that has neither an id of ours nor a cwd in `run_directory`.

    The sessions in `ignored_ids` are removed.
    """

    def __init__(
        self,
        run_directory: Path,
        is_own_session: Callable[[str], bool],
        ignored_ids: Container[str],
    ) -> None:
        self._run_directory = run_directory
        self._ignored_ids = ignored_ids
        self._is_own_session = is_own_session
        numbers = itertools.count(1)
        self._placeholders: dict[str, str] = defaultdict(lambda: f"masked-{next(numbers)}")

    def mask_message(self, message: Message) -> Message:
        """Return `message`, or a copy in which the other sessions of a listing are masked."""
        if not (sessions := get_array(message, "result", "sessions")):
            return message
        sessions = [
            info for info in sessions if get_text(info, "sessionId") not in self._ignored_ids
        ]
        masked = [
            info if self._describes_own_session(info) else self._mask_value(info)
            for info in sessions
        ]
        return message | {"result": message["result"] | {"sessions": masked}}

    def _describes_own_session(self, info: Any) -> bool:
        is_in_run_directory = Path(get_text(info, "cwd")).is_relative_to(self._run_directory)
        return is_in_run_directory or self._is_own_session(get_text(info, "sessionId"))

    def _mask_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: item if key in _UNMASKED_KEYS else self._mask_value(item)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._mask_value(item) for item in value]
        if isinstance(value, str) and value:
            return "/" * value.startswith("/") + self._placeholders[value]
        return value
