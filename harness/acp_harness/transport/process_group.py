"""A child process in its own process group, which does not outlive this process."""

import errno
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from acp_harness.printable import escape_text
from acp_harness.transport.errors import ProgramNotFoundError, SpawnError

StrPath = str | os.PathLike[str]

# Only this process has the watchdog's stdin open, so the read ends when it dies, even by SIGKILL.
_WATCHDOG_SCRIPT = 'read _; kill -s KILL -- "-$0"'


class ProcessGroup:
    """Starts `command` with piped stdin and stdout. Raises `SpawnError`.

    The group is also a new session, so it does not receive Ctrl-C and cannot read from the
    terminal.
    """

    def __init__(
        self,
        command: Sequence[StrPath],
        cwd: StrPath | None,
        env: Mapping[str, str] | None,
        stderr: int,
    ) -> None:
        self.leader = _spawn_leader([os.fspath(argument) for argument in command], cwd, env, stderr)
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._has_ended = False
        # Without /bin/sh there is no watchdog, but closing still ends the group.
        with suppress(OSError):
            self._watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG_SCRIPT, str(self.leader.pid)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={},
                start_new_session=True,
            )

    def send_signal(self, number: int) -> bool:
        """Send the signal `number` to the group (0 only probes). Return False if it is empty."""
        if not self._has_ended:
            try:
                os.killpg(self.leader.pid, number)
            except (ProcessLookupError, PermissionError):
                self._mark_ended()
        return not self._has_ended

    def is_running(self) -> bool:
        """Return whether a member is not a zombie. A container may never reap orphans."""
        if not self.send_signal(0):
            return False
        statuses = list(_iter_member_statuses(self.leader.pid))
        return not statuses or any(status != "zombie" for status in statuses)

    def kill_processes(self) -> None:
        """Send SIGKILL to the group."""
        self.send_signal(signal.SIGKILL)
        self._mark_ended()

    def _mark_ended(self) -> None:
        """Stop the watchdog and all signalling, because the group id may now be reused."""
        self._has_ended = True
        if watchdog := self._watchdog:
            self._watchdog = None
            watchdog.kill()
            watchdog.communicate()


def _iter_member_statuses(group_id: int) -> Iterator[str]:
    """Yield the psutil status of each process in the group."""
    import psutil  # Deferred: most groups are empty when they are closed.

    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getpgid(pid) == group_id:
                yield psutil.Process(pid).status()


def _spawn_leader(
    argv: list[str], cwd: StrPath | None, env: Mapping[str, str] | None, stderr: int
) -> subprocess.Popen[bytes]:
    if not argv or not argv[0]:
        raise SpawnError("the command is empty")
    name = escape_text(argv[0], limit=200)
    if cwd is not None and not os.path.isdir(cwd):
        raise SpawnError(f"cannot start {name}: no such directory: {escape_text(os.fspath(cwd))}")
    # A relative path is resolved against our working directory, not the child's.
    program = os.path.abspath(argv[0]) if os.sep in argv[0] else argv[0]
    try:
        return subprocess.Popen(
            [program, *argv[1:]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            bufsize=0,
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
    except ValueError as error:
        raise SpawnError(f"cannot start {name}: {error}") from None
    except OSError as error:
        if error.errno != errno.ENOENT:
            raise SpawnError(f"cannot start {name}: {error.strerror}") from None
        if os.sep in program and os.path.exists(program):
            raise SpawnError(f"cannot start {name}: its interpreter is missing") from None
        raise ProgramNotFoundError(f"cannot start {name}: no such program") from None
