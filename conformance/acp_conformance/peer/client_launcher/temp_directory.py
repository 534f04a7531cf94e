"""A temporary directory that is removed even if this process is killed."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# The script runs at EOF on its stdin, which only we hold. An interrupted run also sends it SIGTERM.
_CLEANUP_SCRIPT = "trap : TERM; read _; trap '' TERM; rm -rf -- \"$0\""


@contextmanager
def create_temp_directory(prefix: str, parent: str | None = None) -> Iterator[Path]:
    """Create a private directory in `parent`, by default the system's. Raises `OSError`."""
    with (
        tempfile.TemporaryDirectory("", prefix, parent, ignore_cleanup_errors=True) as directory,
        subprocess.Popen(
            ["/bin/sh", "-c", _CLEANUP_SCRIPT, directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        ),
    ):
        yield Path(directory)
