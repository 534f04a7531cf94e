"""Runs the user's callbacks in order, outside the reader task, and applies backpressure.

The reader never awaits a callback, so a callback may call the agent. Instead the reader pauses
while a callback queue is busy, unless a caller waits for a message that is still unread.
"""

import asyncio
import inspect
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import ContextVar, copy_context
from typing import TypeVar

T = TypeVar("T")
Job = Callable[[], Awaitable[None]]
JobFuture = asyncio.Future[None]
"""Resolves when a job has finished or was discarded."""
Waiter = tuple["CallbackQueue | None", tuple[JobFuture, ...]]

MAX_BACKLOG_BYTES = 16 * 1024 * 1024
"""The backlog up to which a slow consumer does not pause the turns of other sessions."""

# The jobs that are blocked on the current task. Tasks that a callback starts inherit the value,
# and may outlive the job.
_enclosing_jobs: ContextVar[tuple[JobFuture, ...]] = ContextVar("enclosing_jobs", default=())


async def resolve_awaitable(value: T | Awaitable[T]) -> T:
    """Return the result of a callback that may be synchronous or asynchronous."""
    return await value if inspect.isawaitable(value) else value


class FlowController:
    """Decides when the reader of one connection pauses."""

    def __init__(self) -> None:
        self.busy_queues: set[CallbackQueue] = set()
        self.changed = asyncio.Event()
        self.context = copy_context()
        """The context in which the connection was opened. Each callback runs in a copy."""
        self.shared_queue = CallbackQueue(self)
        """For the callbacks that belong to no session."""
        self._waiters: list[Waiter] = []
        self._is_enabled = True

    def add_waiter(self, queue: "CallbackQueue | None" = None) -> Waiter:
        """Mark a wait for the agent. The wait accepts backpressure from `queue`, if given."""
        waiter = queue, _enclosing_jobs.get()
        self._waiters.append(waiter)
        self.changed.set()
        return waiter

    def remove_waiter(self, waiter: Waiter) -> None:
        """End a wait that `add_waiter` returned."""
        self._waiters.remove(waiter)

    async def wait_for_capacity(self) -> None:
        """Return when the reader may continue."""
        while self.should_pause():
            self.changed.clear()
            await self.changed.wait()

    def set_backpressure(self, *, enabled: bool) -> None:
        """Enable or disable pausing. A closing connection must be read to its end."""
        self._is_enabled = enabled
        self.changed.set()

    def discard_jobs(self) -> None:
        """Discard the jobs of all queues."""
        for queue in list(self.busy_queues):
            queue.discard_jobs()

    def should_pause(self) -> bool:
        """Return whether the reader has to wait before its next read."""
        busy_queues = self.busy_queues
        if not busy_queues or not self._is_enabled:
            return False
        for queue, jobs in self._waiters:
            if queue is None or not all(job.done() for job in jobs):
                return False
        if self.shared_queue in busy_queues:
            return True
        if all(queue in busy_queues for queue, _ in self._waiters):
            return True
        return any(queue.backlog_bytes > MAX_BACKLOG_BYTES for queue in busy_queues)


class CallbackQueue:
    """Runs jobs sequentially, in a task that exists only while the queue is not empty."""

    def __init__(self, controller: FlowController) -> None:
        self.backlog_bytes = 0
        """The total size of the reads whose jobs have not finished."""
        self._controller = controller
        self._jobs: deque[tuple[Job | None, int, JobFuture]] = deque()
        self._task: asyncio.Task[None] | None = None

    def add_job(self, job: Job, byte_count: int) -> None:
        """Append `job`, which must handle its own exceptions."""
        self._append_job(job, byte_count)
        if len(self._jobs) == 1:
            self._start_task()

    def start_external_job(self, byte_count: int) -> JobFuture | None:
        """Occupy the queue for work in another task, until `finish_external_job`.

        This saves the queue's own task. Return None, and do nothing, if the queue is busy.
        """
        return None if self._jobs else self._append_job(None, byte_count)

    def finish_external_job(self, future: JobFuture) -> None:
        """Finish the job of `start_external_job`, unless it was discarded."""
        if not future.done():
            self._pop_job()
            if self._jobs:
                self._start_task()

    def enter_current_job(self) -> None:
        """Treat the calling task, and the tasks that it starts, as part of the running job."""
        if self._jobs:
            jobs: tuple[JobFuture, ...] = (self._jobs[0][2],)
            for job in _enclosing_jobs.get():
                if not job.done():
                    jobs += (job,)
            _enclosing_jobs.set(jobs)

    def get_pending_futures(self) -> list[JobFuture]:
        """Return the future of the last job. Empty inside a job, which must not await itself."""
        return [self._jobs[-1][2]] if self._jobs and not self._is_inside_job() else []

    async def wait_for_jobs(self) -> None:
        """Wait for the jobs that are queued now."""
        for future in self.get_pending_futures():
            await asyncio.shield(future)

    def discard_jobs(self) -> None:
        """Discard all jobs, and cancel the running one unless it is the caller."""
        if self._task and not self._is_inside_job():
            self._task.cancel()
        self._reset_queue()

    def _start_task(self) -> None:
        self._task = asyncio.create_task(self._run_jobs(), context=self._controller.context.copy())

    def _append_job(self, job: Job | None, byte_count: int) -> JobFuture:
        future = asyncio.get_running_loop().create_future()
        self._jobs.append((job, byte_count, future))
        self.backlog_bytes += byte_count
        self._controller.busy_queues.add(self)
        return future

    def _pop_job(self) -> None:
        _, byte_count, future = self._jobs.popleft()
        self.backlog_bytes -= byte_count
        future.set_result(None)
        if not self._jobs:
            self._controller.busy_queues.discard(self)
        self._controller.changed.set()

    def _is_inside_job(self) -> bool:
        return bool(self._jobs) and self._jobs[0][2] in _enclosing_jobs.get()

    async def _run_jobs(self) -> None:
        task = self._task
        try:
            while self._task is task and self._jobs and (job := self._jobs[0][0]):
                self.enter_current_job()
                await job()
                if self._task is task:
                    self._pop_job()
        finally:
            if self._task is task:
                self._reset_queue()

    def _reset_queue(self) -> None:
        self._task = None
        while self._jobs:
            self._pop_job()
