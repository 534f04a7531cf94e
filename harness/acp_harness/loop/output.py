"""A run's output: lines on stderr, the log file, and the status line on a terminal."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Final

from acp_harness.command_line import describe_error, discard_output
from acp_harness.loop.errors import UsageError
from acp_harness.loop.records import JsonLinesWriter, format_timestamp
from acp_harness.loop.redaction import LoopRedactor
from acp_harness.printable import escape_text
from acp_harness.settings.loop import LoopSettings

MAX_LINE_LENGTH: Final = 2000


class Output(logging.Handler):
    """Prints redacted log records. A closed terminal does not end the run."""

    def __init__(self, settings: LoopSettings, redactor: LoopRedactor) -> None:
        super().__init__(settings.log_level)
        self._redactor = redactor
        self._log_file = settings.log_file
        self._log: JsonLinesWriter | None = None
        self._print_above_status_line: Callable[[str], None] | None = None

    def print_line(self, text: str, *, result: bool = False) -> None:
        """Print one line regardless of the log level, to stdout if `result`, else stderr."""
        line = escape_text(self._redactor.redact_text(text), limit=MAX_LINE_LENGTH)
        stream = sys.stdout if result else sys.stderr
        try:
            if self._print_above_status_line:
                self._print_above_status_line(line)
            elif stream:
                print(line, file=stream, flush=True)
        except OSError:
            discard_output(stream)

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if not getattr(record, "log_only", False):
            label = f"{record.levelname.lower()}: " if record.levelno != logging.INFO else ""
            self.print_line(label + message)
        if self._log:
            entry = {"level": record.levelname, "message": self._redactor.redact_text(message)}
            try:
                self._log.append([{"timestamp": format_timestamp()} | entry])
            except OSError as error:
                self._log = None
                self.print_line(f"warning: the log ends here: {describe_error(error)}")

    @contextmanager
    def capture_logs(self) -> Iterator[None]:
        """Handle all log records within the `with` block."""
        library, root = logging.getLogger("acp_harness"), logging.getLogger()
        with ExitStack() as cleanup:
            if self._log_file:
                try:
                    self._log = cleanup.enter_context(
                        closing(JsonLinesWriter(Path(self._log_file)))
                    )
                except OSError as error:
                    raise UsageError(f"cannot open the log file: {describe_error(error)}") from None
            cleanup.callback(library.setLevel, library.level)
            cleanup.callback(setattr, library, "propagate", library.propagate)
            library.setLevel(self.level)
            library.propagate = False  # Other handlers would not redact.
            for logger in (library, root):
                logger.addHandler(self)
                cleanup.callback(logger.removeHandler, self)
            yield

    @contextmanager
    def show_status_line(self, text: Callable[[], str]) -> Iterator[None]:
        """Show `text()` on the last line, if stderr is a terminal."""
        if not (sys.stderr and sys.stderr.isatty()):
            yield
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        console = Console(stderr=True, highlight=False)
        live = Live(
            console=console,
            get_renderable=lambda: Text(text(), no_wrap=True, overflow="ellipsis"),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        live.start(refresh=True)
        self._print_above_status_line = lambda line: console.print(Text(line), soft_wrap=True)
        try:
            yield
        finally:
            self._print_above_status_line = None
            with suppress(OSError):
                live.stop()
