"""Progress on stderr: a live bar on a terminal, and plain lines when stderr is redirected."""

import sys
import threading
from contextlib import suppress
from typing import Self

from rich import progress as bars
from rich.console import Console

from acp_harness.printable import escape_text

LINE_INTERVAL_SECONDS = 10.0
LINES_PER_RUN = 4
"""Redirected output also gets a line after each quarter of the steps."""


class Progress:
    """Shows the progress of a run while the context is open."""

    def __init__(self, title: str, line_interval: float = LINE_INTERVAL_SECONDS) -> None:
        self._title = title
        self._bar = bars.Progress(
            bars.SpinnerColumn("line"),
            bars.TextColumn(title, markup=False),
            bars.BarColumn(bar_width=20),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.description}", markup=False, style="dim"),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not sys.stderr.isatty(),
        )
        self._bar.add_task("", total=None)
        (self._task,) = self._bar.tasks
        self._stopped = threading.Event()
        self._timer = threading.Thread(target=self._print_periodically, args=[line_interval])

    def __enter__(self) -> Self:
        self._bar.start()
        self._timer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        self._timer.join()
        if not self._bar.disable:
            self._bar.stop()

    def print_message(self, text: str, console: Console) -> None:
        """Print a permanent line on `console`, above the bar."""
        if not self._bar.disable:
            self._bar.stop()
        console.print(text, markup=False)
        self._bar.start()

    def set_total(self, total: int) -> None:
        """Set the number of steps."""
        self._bar.update(self._task.id, total=total)

    def advance_steps(self, description: str, step_count: int = 1) -> None:
        """Add `step_count` finished steps, and show `description` beside the count."""
        quarter = self._task.percentage * LINES_PER_RUN // 100
        description = escape_text(description, limit=60)
        self._bar.update(self._task.id, advance=step_count, description=description)
        if quarter < self._task.percentage * LINES_PER_RUN // 100 < LINES_PER_RUN:
            self._print_line()

    def _print_periodically(self, interval: float) -> None:
        while not self._stopped.wait(interval):
            self._print_line()

    def _print_line(self) -> None:
        if self._bar.disable:
            task = self._task
            total = "?" if task.total is None else f"{task.total:.0f}"
            line = f"{self._title}: {task.completed:.0f}/{total} after {task.elapsed:.0f} s"
            with suppress(OSError):  # A progress line that cannot be written must not end the run.
                sys.stderr.write(f"{line}  {task.description}".rstrip() + "\n")
