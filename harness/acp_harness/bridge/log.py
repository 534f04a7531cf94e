"""The bridge's log, and the timings of a request.

Several servers, one for each workspace, share `plugin.log`. So the file is opened for each line,
where `logging`'s rotating handler would go on writing to a file that another has renamed.
"""

import os
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from acp_harness.bridge.policy.values import Json, serialize_json
from acp_harness.printable import escape_text
from acp_harness.redaction.redactor import TextRedactor
from acp_harness.settings.bridge import BridgeSettings

MAX_BYTES = 5 * 1024 * 1024
_LEVELS = ("debug", "info", "warn", "error")


class Log:
    """Writes redacted lines and never raises. Callers must not pass prompts or file content."""

    def __init__(self, settings: BridgeSettings) -> None:
        self.redactor = TextRedactor(settings.environ)
        self._levels = () if settings.log_silent else _LEVELS[_LEVELS.index(settings.log_level) :]
        self._console = settings.log_console
        self._path = settings.expand_home(settings.log_dir) / "plugin.log"

    def write(self, level: str, component: str, message: str, **fields: Any) -> None:
        """Log one line. `level` is `debug`, `info`, `warn` or `error`."""
        if level not in self._levels:
            return
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        text = escape_text(self.redactor.redact_text(f"{message} {serialize_json(fields)}"))
        line = f"{now} [cursor-acp:{component}] {level.upper()} {text}\n"
        with suppress(OSError):
            self._append_line(line.encode())
        if self._console:
            with suppress(OSError):
                sys.stderr.write(line)

    def _append_line(self, line: bytes) -> None:
        with suppress(FileNotFoundError):
            if self._path.stat().st_size >= MAX_BYTES:
                self._path.replace(self._path.with_name("plugin.log.1"))
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(line)


class Timeline:
    """The time at which a request first reached each mark."""

    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._marks: dict[str, float] = {}

    def mark_phase(self, name: str) -> None:
        """Record the current time for `name`, unless it is already recorded."""
        self._marks.setdefault(name, (time.perf_counter() - self._start) * 1000)

    def build_fields(self) -> Json:
        """Return the fields of the request's `Request timing` line."""
        self.mark_phase("request:done")
        times = list(self._marks.values())
        timeline = [
            {"name": name, "deltaMs": round(elapsed - previous, 2), "atMs": round(elapsed, 2)}
            for name, elapsed, previous in zip(self._marks, times, [0, *times], strict=False)
        ]
        return {"total": round(times[-1], 2), "timeline": timeline}
