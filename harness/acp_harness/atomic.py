"""Atomic file replacement: a crash or a full disk leaves the previous content intact."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


@contextmanager
def open_for_replace(
    path: str | os.PathLike[str], *, mode: int | None = None
) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block raises no exception.

    Parent directories are created, and a symlink's target is replaced. Without `mode`, an existing
    file keeps its mode and a new file follows the umask.
    """
    if os.path.exists(path):
        file_mode = os.stat(path).st_mode
        if stat.S_ISCHR(file_mode) or stat.S_ISFIFO(
            file_mode
        ):  # Such as /dev/stdout: nothing to replace.
            with open(path, "wb") as stream:
                yield stream
            return
        mode = stat.S_IMODE(file_mode) if mode is None else mode
    target = os.path.realpath(path)
    directory = os.path.dirname(target)
    os.makedirs(directory, exist_ok=True)
    temporary_path = os.path.join(directory, f".{os.urandom(6).hex()}.tmp")
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    try:
        with open(os.open(temporary_path, flags, 0o666 if mode is None else mode), "wb") as file:
            if mode is not None:
                os.chmod(temporary_path, mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary_path, target)
    except BaseException as failure:
        with suppress(OSError):
            os.unlink(temporary_path)
        if isinstance(failure, OSError) and failure.filename in (None, temporary_path):
            failure.filename, failure.filename2 = os.fspath(path), None
        raise


def write_atomically(path: str | os.PathLike[str], data: bytes, *, mode: int | None = None) -> None:
    """Replace the file at `path` with `data`."""
    with open_for_replace(path, mode=mode) as file:
        file.write(data)
