"""Redacts everything that the loop writes or prints."""

import re
from typing import Any, Final

from acp_harness.loop.config import get_agent_command
from acp_harness.redaction.redactor import TextRedactor
from acp_harness.settings.cursor import CursorSettings
from acp_harness.settings.loop import LoopSettings

PLACEHOLDER: Final = "***"
MAX_DEPTH: Final = 100
SECRET_KEYS: Final = frozenset(
    {"api_key", "apikey", "cursor_api_key", "x_api_key", "authorization", "authorization_token"}
    | {"access_token", "refresh_token", "client_secret", "secret", "secret_value"}
    | {"password", "bearer"}
)

_CURSOR_KEY = re.compile(r"crsr_[A-Za-z0-9]{16,}")


class LoopRedactor(TextRedactor):
    """Replaces the API key, known token formats, and the secrets of variables and commands."""

    def __init__(self, settings: LoopSettings | CursorSettings) -> None:
        argv = []
        if isinstance(settings, LoopSettings):
            argv = [*get_agent_command(settings), *(settings.verify or "").split()]
        extra = settings.api_key or "", _CURSOR_KEY
        super().__init__(settings.environ, argv, extra, mask=PLACEHOLDER)

    def redact_record(self, value: Any, depth: int = 0) -> Any:
        """Return a redacted copy of the JSON `value`, truncated at `MAX_DEPTH`.

        Unlike `redact_json`, it replaces values of any type under `SECRET_KEYS`.
        """
        if isinstance(value, str):
            return self.redact_text(value)
        if not isinstance(value, dict | list | tuple):
            return value
        if depth >= MAX_DEPTH:
            return "(nested too deeply)"
        if isinstance(value, dict):
            return {
                self.redact_text(key): PLACEHOLDER
                if _is_secret_key(key)
                else self.redact_record(item, depth + 1)
                for key, item in value.items()
            }
        return [self.redact_record(item, depth + 1) for item in value]


def _is_secret_key(key: str) -> bool:
    return key.lower().replace("-", "_") in SECRET_KEYS
