"""Persistent state: sessions, the login and the use count of each scenario turn.

Files are append-only, with one write for each record, so processes share a directory without locks.
Without `--state`, redacted sessions are kept in a private temporary directory for a day, and all
other state stays in memory.
"""

import os
import re
import stat
import sys
import time
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from acp_fake_agent.runtime.codec import decode, encode
from acp_harness.wire.transcript import AGENT, Entry, Message

if TYPE_CHECKING:
    from acp_harness.cassette.redact import Redactor

RETENTION_SECONDS = 24 * 3600
PROGRESS, LOGIN, LAST_CHAT = "progress", "login", "last-chat"

_SESSION_ID = re.compile("[0-9a-f-]{36}")


def generate_uuid() -> str:
    """Return a random UUID."""
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


class StateStore:
    """The state in one directory."""

    def __init__(self, directory: str | None) -> None:
        self._is_explicit = directory is not None
        temporary = os.environ.get("TMPDIR") or "/tmp"
        self._directory = os.path.abspath(directory or f"{temporary}/acp-fake-agent-{os.getuid()}")
        self._opened = False
        self._uses: dict[int, int] = {}

    def increment_turn_count(self, turn: int) -> int:
        """Count one use of a scenario's turn, and return the total."""
        if self._is_explicit:
            os.makedirs(self._resolve_path(PROGRESS), exist_ok=True)
            return self._append_data(f"{PROGRESS}/{turn}", b".")
        self._uses[turn] = self._uses.get(turn, 0) + 1
        return self._uses[turn]

    def get_value(self, name: str) -> Any:
        """Return the last value that any process stored under `name`, or None."""
        entries = list(self._read_data(name)) if self._is_explicit else []
        return entries[-1]["value"] if entries else None

    def set_value(self, name: str, value: Any) -> None:
        if self._is_explicit:
            self._append_data(name, encode({"value": value}))

    def save_session(self, info: dict[str, Any], history: Iterable[dict[str, Any]]) -> None:
        """Store a session's current fields and append to its history."""
        # The user did not request these files, so they must contain no secret.
        if not self._is_explicit:
            info, history = self._redact_session(info, history)
        self._append_data(f"{info['id']}.history", b"".join(map(encode, history)))
        self._append_data(f"{info['id']}.info", encode(info))

    def get_session_info(self, session_id: str) -> dict[str, Any] | None:
        """Return the last stored fields of a session."""
        if not _SESSION_ID.fullmatch(session_id):
            return None
        entries = list(self._read_data(f"{session_id}.info"))
        return entries[-1] if entries else None

    def read_history(self, session_id: str) -> Iterator[dict[str, Any]]:
        return self._read_data(f"{session_id}.history")

    def iter_sessions(self, exclude: Container[str]) -> Iterator[dict[str, Any]]:
        """Yield the fields of each other session.

        A temporary one is deleted if its workspace no longer exists.
        """
        with suppress(OSError):
            for name in os.listdir(self._resolve_path("")):
                session_id, _, kind = name.partition(".")
                if (
                    kind == "info"
                    and session_id not in exclude
                    and (info := self.get_session_info(session_id))
                ):
                    if self._is_explicit or os.path.isdir(info["cwd"]):
                        yield info
                    else:
                        self.delete_session(info["id"])

    def delete_session(self, session_id: str) -> None:
        if _SESSION_ID.fullmatch(session_id):
            for kind in ("info", "history"):
                with suppress(OSError):
                    os.unlink(self._resolve_path(f"{session_id}.{kind}"))

    @cached_property
    def _redactor(self) -> "Redactor":
        from acp_harness.cassette.redact import Redactor

        return Redactor(os.environ, sys.argv)

    def _redact_session(
        self, info: Message, history: Iterable[Message]
    ) -> tuple[Message, list[Any]]:
        entries = self._redactor.transcript(
            [Entry(AGENT, {"params": params}) for params in history]
        )
        title = info["title"] and self._redactor.redact_text(info["title"])
        return info | {"title": title}, [
            cast(Message, entry.message)["params"] for entry in entries
        ]

    def _append_data(self, name: str, data: bytes) -> int:
        with open(self._resolve_path(name), "ab") as file:
            file.write(data)
            file.flush()
            return file.tell()

    def _read_data(self, name: str) -> Iterator[dict[str, Any]]:
        with suppress(OSError), open(self._resolve_path(name), "rb") as file:
            yield from (entry for entry in map(decode, file) if isinstance(entry, dict))

    def _resolve_path(self, name: str) -> str:
        if not self._opened:
            os.makedirs(self._directory, mode=0o700, exist_ok=True)
            if not self._is_explicit:
                self._prune_temporary_directory()
            self._opened = True
        return os.path.join(self._directory, name)

    def _prune_temporary_directory(self) -> None:
        stat_result = os.lstat(self._directory)
        if (
            stat_result.st_uid != os.getuid()
            or not stat.S_ISDIR(stat_result.st_mode)
            or stat_result.st_mode & 0o77
        ):
            raise PermissionError(f"{self._directory} is not a private directory of this user")
        stamp = os.path.join(self._directory, "last-cleanup")
        with suppress(FileNotFoundError):
            if time.time() - os.stat(stamp).st_mtime < RETENTION_SECONDS / 24:
                return
        for entry in os.scandir(self._directory):
            with suppress(OSError):
                if time.time() - entry.stat().st_mtime > RETENTION_SECONDS:
                    os.unlink(entry)
        open(stamp, "wb").close()
