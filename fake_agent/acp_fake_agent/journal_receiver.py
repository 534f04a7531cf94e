"""Collects the journals of fake processes in memory, through a Unix socket."""

import os
import select
import socket
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

_MAX_DIRECTORY_BYTES = 70  # The path of a Unix socket may have about 100 bytes.
_READ_SIZE = 1 << 18


def create_socket_directory(prefix: str) -> Path:
    """Create a private temporary directory whose path is short enough for a Unix socket in it."""
    is_short = len(os.fsencode(tempfile.gettempdir())) < _MAX_DIRECTORY_BYTES
    return Path(tempfile.mkdtemp(prefix=prefix, dir=None if is_short else "/tmp"))


class JournalReceiver:
    """Listens at `path`. A thread receives the data, so that no writer waits for `read_lines`."""

    def __init__(self, path: str) -> None:
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(path)
        self._listener.listen(socket.SOMAXCONN)
        self._listener.setblocking(False)
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._journals: list[bytearray] = []
        self._connections: dict[socket.socket, bytearray] = {}
        self._lock = threading.Lock()
        threading.Thread(target=self._receive_until_closed, daemon=True).start()

    def read_lines(self) -> list[bytes]:
        """Return the complete lines that were written before this call, process by process."""
        with self._lock:
            if self._receive_available():
                self._wakeup_writer.send(b".")  # The thread must poll the new connections.
            return [line for data in self._journals for line in bytes(data).split(b"\n")[:-1]]

    def close(self) -> None:
        """Make the thread close all sockets and end. Do not call `read_lines` afterwards."""
        self._wakeup_writer.close()

    def _receive_until_closed(self) -> None:
        while True:
            poller = select.poll()
            with self._lock:
                self._receive_available()
                sockets = [self._listener, self._wakeup_reader, *self._connections]
                for item in sockets:
                    poller.register(item, select.POLLIN)
            is_woken = self._wakeup_reader.fileno() in dict(poller.poll())
            if is_woken and not self._wakeup_reader.recv(_READ_SIZE):
                break
        for item in sockets:
            item.close()

    def _receive_available(self) -> bool:
        """Read all pending data without blocking. Return whether a process has connected."""
        process_count = len(self._journals)
        with suppress(BlockingIOError):
            while True:
                connection = self._listener.accept()[0]
                connection.setblocking(False)
                self._journals.append(self._connections.setdefault(connection, bytearray()))
        for connection, journal in list(self._connections.items()):
            with suppress(BlockingIOError):
                # A short read has emptied the buffer. Reading on could follow a writer for ever.
                while len(data := connection.recv(_READ_SIZE)) == _READ_SIZE:
                    journal += data
                journal += data
                if not data:
                    del self._connections[connection]
                    connection.close()
        return len(self._journals) > process_count
