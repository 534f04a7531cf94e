"""State that the replay processes of one cassette share with the test through a directory.

Each update is written immediately, since a replay can be killed at any time. Without a directory
the processes are independent, and each may replay any recording.
"""

import fcntl
import os
from contextlib import suppress
from time import time_ns

STARTED = -1
"""The pseudo entry index which marks that a recording was started."""
_EARLY_EXIT_SUFFIX = "-early-exit"


class SharedReplayState:
    """The writer for one replay process. The test may delete `directory` while it is running.

    Unless `is_exclusive`, every claim succeeds, so several processes may replay one recording.
    """

    def __init__(self, directory: str | None, *, is_exclusive: bool = True) -> None:
        self._is_exclusive = is_exclusive
        self.directory = directory
        self._name = f"{time_ns()}-{os.getpid()}"
        self._log_descriptor: int | None = None
        if directory:
            os.makedirs(directory, exist_ok=True)
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
            self._log_descriptor = os.open(
                os.path.join(directory, f"run-{self._name}"), flags, 0o600
            )
            fcntl.flock(self._log_descriptor, fcntl.LOCK_EX)

    def claim_recording(self, index: int) -> bool:
        """Provisionally claim recording `index`. Return False if another process has claimed it."""
        if is_claimed := self._create_file(f"claimed-{index}") or not self._is_exclusive:
            self.record_entry(index, STARTED)
        return is_claimed

    def commit_recording(self, index: int) -> bool:
        """Permanently claim recording `index`. Return False if another process has done so."""
        return self._create_file(f"settled-{index}") or not self._is_exclusive

    def move_claim(self, old: int, new: int) -> None:
        """Release the claim on recording `old`, and claim recording `new`."""
        if self.directory and self._log_descriptor is not None:
            with suppress(FileNotFoundError):
                if not os.path.exists(os.path.join(self.directory, f"settled-{old}")):
                    os.unlink(os.path.join(self.directory, f"claimed-{old}"))
            self._create_file(f"claimed-{new}")
            os.ftruncate(self._log_descriptor, 0)
            self.record_entry(new, STARTED)

    def record_entry(self, index: int, entry_index: int) -> None:
        """Record that the client sent entry `entry_index` of recording `index`."""
        if self._log_descriptor is not None:
            os.write(self._log_descriptor, b"%d %d\n" % (index, entry_index))

    def report_drift(self, drift: str, *, is_early_exit: bool = False) -> None:
        """Store the report `drift`. `is_early_exit` means that the client disconnected early."""
        self._create_file(f"drift-{self._name}{_EARLY_EXIT_SUFFIX * is_early_exit}", drift)

    def release_replay(self) -> None:
        """Stop logging entries, and stop counting as a running replay."""
        if self._log_descriptor is not None:
            os.close(self._log_descriptor)
            self._log_descriptor = None

    def _create_file(self, name: str, text: str = "") -> bool:
        if self.directory:
            try:
                with open(os.path.join(self.directory, name), "xb") as file:
                    file.write(text.encode(errors="backslashreplace"))
            except FileExistsError:
                return False
            except FileNotFoundError:
                pass
        return True


def read_drift_reports(directory: str, *, early_exits: bool) -> list[str]:
    """Return the drift reports by process start time, optionally without the early exits."""
    paths = _list_files(directory, "drift-")
    paths = [path for path in paths if early_exits or not path.endswith(_EARLY_EXIT_SUFFIX)]
    return [_read_file(path).decode() for path in paths]


def read_received_entries(directory: str) -> set[tuple[int, ...]]:
    """Return (recording index, entry index) for each entry that a client has sent."""
    lines = (
        line for path in _list_files(directory, "run-") for line in _read_file(path).splitlines()
    )
    return {tuple(map(int, line.split())) for line in lines}


def is_running(directory: str) -> bool:
    """Return whether any replay process is still running."""
    for path in _list_files(directory, "run-"):
        with open(path, "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
    return False


def _list_files(directory: str, prefix: str) -> list[str]:
    names = sorted(os.listdir(directory))
    return [os.path.join(directory, name) for name in names if name.startswith(prefix)]


def _read_file(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
