"""Terminating processes in the background, so that the caller does not wait."""

import asyncio
from collections.abc import Coroutine
from typing import Any

GRACE_SECONDS = 2.0
"""The time that an agent has to respond to a cancel, and then to exit after SIGTERM."""


class CleanupTasks:
    """Background tasks that a backend awaits when it is closed."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[object]] = set()

    def start_task(self, coroutine: Coroutine[Any, Any, object]) -> asyncio.Task[object]:
        """Run `coroutine` in a task that survives the caller's cancellation."""
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def wait_for_tasks(self) -> None:
        """Wait for every task, including those that are started meanwhile."""
        while self._tasks:
            await asyncio.wait(self._tasks)
