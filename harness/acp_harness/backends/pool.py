"""A pool of ACP processes: one for each model, with a new session for each conversation."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from acp_harness.backends.acp import AcpBackend
from acp_harness.client.client import Client

MAX_PROCESSES = 16


@dataclass
class _PoolEntry:
    client: Client
    conversation_count: int = 0
    timer: asyncio.TimerHandle | None = None


class Pool(AcpBackend):
    """A process is terminated after `idle_seconds` unused (0: never), or when the pool is full."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        cwd: str | Path,
        env: Mapping[str, str],
        idle_seconds: float,
        login: bool = True,
    ) -> None:
        super().__init__(command, cwd=cwd, env=env, login=login)
        self._idle_seconds = idle_seconds
        self._entries: dict[str | None, _PoolEntry] = {}
        """By model, the least recently used first."""

    def _acquire_client(self, model: str | None) -> Client:
        entry = self._entries.get(model)
        if entry and entry.client.process and not entry.client.alive:
            self._close_client(entry.client)
        entry = (
            self._entries.pop(model)
            if model in self._entries
            else _PoolEntry(super()._acquire_client(model))
        )
        self._entries[model] = entry
        entry.conversation_count += 1
        if entry.timer:
            entry.timer.cancel()
        self._evict_idle_clients()
        return entry.client

    def _release_client(self, client: Client, *, is_reusable: bool) -> None:
        entry = next(
            (candidate for candidate in self._entries.values() if candidate.client is client), None
        )
        if not (entry and is_reusable):
            self._close_client(client)
            return
        entry.conversation_count -= 1
        if not entry.conversation_count and self._idle_seconds:
            loop = asyncio.get_running_loop()
            entry.timer = loop.call_later(self._idle_seconds, self._close_client, client)
        self._evict_idle_clients()

    def _close_client(self, client: Client) -> None:
        for model, entry in list(self._entries.items()):
            if entry.client is client:
                del self._entries[model]
                if entry.timer:
                    entry.timer.cancel()
        super()._close_client(client)

    def _evict_idle_clients(self) -> None:
        idle = [entry for entry in self._entries.values() if not entry.conversation_count]
        for entry in idle[: max(0, len(self._entries) - MAX_PROCESSES)]:
            self._close_client(entry.client)
