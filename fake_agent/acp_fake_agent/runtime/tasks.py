"""Cooperative tasks on plain generators: concurrent turns without the cost of importing asyncio.

A task yields a `Wait` wherever it would block. One thread runs them all, in the order in which they
were started, so the same input always gives the same output.
"""

from collections.abc import Callable, Generator
from time import monotonic
from typing import TypeAlias, TypeVar

T = TypeVar("T")


class Wait:
    """A task resumes when `until()` is true or `seconds` have passed, whichever comes first.

    With neither argument it only yields control.
    """

    __slots__ = ("deadline", "until")

    def __init__(
        self, until: Callable[[], object] | None = None, *, seconds: float | None = None
    ) -> None:
        self.until = until
        if seconds is None:
            self.deadline = 0.0 if until is None else float("inf")
        else:
            self.deadline = monotonic() + seconds

    def is_over(self, now: float) -> bool:
        return now >= self.deadline or (self.until is not None and bool(self.until()))


TaskGenerator: TypeAlias = Generator[Wait, None, T]

YIELD_CONTROL = Wait()
FOREVER = Wait(lambda: False)


class Task:
    """One running generator."""

    def __init__(self, generator: TaskGenerator[object]) -> None:
        self._generator = generator
        self._running = False
        self._pending_error: Exception | None = None
        self.wait = YIELD_CONTROL
        self.done = False

    def advance_generator(self, error: Exception | None = None) -> None:
        """Run the task up to its next wait. If `error` is given, raise it inside the task first."""
        self._pending_error = error or self._pending_error
        if self.done or self._running:  # An overlay may cancel the very task that is sending.
            return
        error, self._pending_error, self._running = self._pending_error, None, True
        try:
            wait = next(self._generator) if error is None else self._generator.throw(error)
            self.wait = YIELD_CONTROL if self._pending_error else wait
        except StopIteration:
            self.done = True
        finally:
            self._running = False

    def close(self) -> None:
        """Stop the task; its `finally` blocks run."""
        self.done = True
        self._generator.close()
