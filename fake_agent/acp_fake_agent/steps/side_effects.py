"""The fake's real side effects: file access, shell commands and other blocking calls."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from acp_fake_agent.runtime.stdio import StdioConnection
from acp_fake_agent.runtime.tasks import T, TaskGenerator, Wait

# Runs "$0" beside a watchdog that kills the process group when our end of stdin closes, which also
# happens if the fake receives SIGKILL.
_WATCHDOG_SCRIPT = (
    'exec 3<&0; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec /bin/sh -c "$0" </dev/null 3<&-'
)


class CommandResult(NamedTuple):
    """The exit code and output of a command."""

    exit_code: int
    stdout: str
    stderr: str = ""


def read_file(path: str, line: int | None = None, limit: int | None = None) -> str:
    """Return at most `limit` lines of `path`, starting at the 1-based `line`."""
    with open(path, encoding="utf-8", errors="replace", newline="") as file:
        return "".join(file.readlines()[max((line or 1) - 1, 0) :][:limit])


def read_optional_file(path: str) -> str | None:
    """Return the text of `path`, or None if it cannot be read."""
    with suppress(OSError):
        return read_file(path)
    return None


def write_file(path: str, content: str, *, append: bool = False) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a" if append else "w", encoding="utf-8", newline="") as file:
        file.write(content)


def run_command(
    link: StdioConnection, step: dict[str, Any], cwd: str
) -> TaskGenerator[CommandResult]:
    """Execute a `run` step. No process that the command started outlives the step."""
    if step["output"] is not None:
        return CommandResult(step["exit_code"], step["output"])
    import subprocess
    from tempfile import TemporaryFile

    with TemporaryFile() as out, TemporaryFile() as err:
        command = ["/bin/sh", "-c", _WATCHDOG_SCRIPT, step["command"]]
        with subprocess.Popen(
            command, cwd=cwd, stdin=subprocess.PIPE, stdout=out, stderr=err, process_group=0
        ) as shell:
            job = ThreadJob(link, shell.wait)
            yield Wait(lambda: job.done, seconds=step["timeout"])
        out.seek(0)
        err.seek(0)
        code = shell.returncode if shell.returncode >= 0 else 128 - shell.returncode
        return CommandResult(code, *(file.read().decode(errors="replace") for file in (out, err)))


class ThreadJob:
    """Runs a blocking call on its own thread."""

    def __init__(self, link: StdioConnection, call: Callable[[], T]) -> None:
        from threading import Thread

        self.done = False
        self._value: Any = None
        self._error: Exception | None = None
        Thread(target=self._run_call, args=(link, call), daemon=True).start()

    def wait_for_result(self, seconds: float) -> TaskGenerator[Any]:
        """Return the call's value or raise its error. Raise TimeoutError after `seconds`."""
        yield Wait(lambda: self.done, seconds=seconds)
        if self._error or not self.done:
            raise self._error or TimeoutError("Request timed out")
        return self._value

    def _run_call(self, link: StdioConnection, call: Callable[[], T]) -> None:
        try:
            self._value = call()
        except Exception as error:
            self._error = error
        self.done = True
        link.wake_loop()
