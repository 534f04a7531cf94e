"""Transfers raw recordings from recorders to the test through a socket, never through a file.

A recorder connects at start-up, so the connection backlog is in start order. After the test, the
collector half-closes each connection, which terminates an agent that is still running.
"""

import json
import os
import pickle
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from acp_harness.cassette.normalize import Recording

_SOCKET_FILE = "socket"
_CONFIG_FILE = "plan.json"


class TimedRecording(NamedTuple):
    """A recording, and the monotonic time that its entries' times are relative to."""

    recording: Recording
    start_time: float


class Collector:
    """The server, in the test process. `directory` must be private and hold the shims in `bin`.

    `commands` maps each program name to its real command, or to the reason why it has none.
    `homes` is the substitute HOME, if the shims need one, and the real HOME.
    """

    def __init__(
        self, directory: str, commands: Mapping[str, list[str] | str], homes: Sequence[str]
    ) -> None:
        with open(os.path.join(directory, _CONFIG_FILE), "w", encoding="ascii") as file:
            json.dump({"commands": commands, "homes": homes}, file)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(os.path.join(directory, _SOCKET_FILE))
        self._listener.listen(socket.SOMAXCONN)
        self._listener.setblocking(False)

    def collect_recordings(self) -> list[TimedRecording | None]:
        """Return the recordings in start order, with None for a killed recorder. Call once."""
        connections = []
        with self._listener, suppress(BlockingIOError):
            while True:
                connections.append(self._listener.accept()[0])
        for connection in connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
        return list(map(_receive_recording, connections))


class CollectorClient:
    """A recorder's connection to the `Collector` in `directory`."""

    def __init__(self, directory: str) -> None:
        with open(os.path.join(directory, _CONFIG_FILE), encoding="ascii") as file:
            self._config = json.load(file)
        self._shim_directory = os.path.join(directory, "bin")
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(os.path.join(directory, _SOCKET_FILE))

    def fileno(self) -> int:
        return self._socket.fileno()

    def build_command(self, program: str, arguments: list[str]) -> list[str]:
        """Return the real command for the shim `program`. Raises `OSError` if there is none."""
        command: list[str] | str = self._config["commands"][program]
        if isinstance(command, str):
            raise OSError(command)
        executable, *configured = command
        if set(configured) <= set(arguments) and program != "agent":
            return [executable, *arguments]
        if configured and (configured[-1] == "acp" or configured[-1] in arguments):
            return command[:-1] + arguments
        return command if arguments[-1:] == ["acp"] else command + arguments

    def build_environment(self, environ: dict[str, str]) -> dict[str, str]:
        """Return `environ` without the PATH entry and substitute HOME that the plugin added."""
        substitute_home, home = self._config["homes"]
        restored = {name: value.replace(substitute_home, home) for name, value in environ.items()}
        if "PATH" in restored:
            directories = restored["PATH"].split(os.pathsep)
            restored["PATH"] = os.pathsep.join(
                directory_name
                for directory_name in directories
                if directory_name != self._shim_directory
            )
        return restored

    def send_recording(self, recording: TimedRecording) -> None:
        with self._socket, self._socket.makefile("wb") as stream:
            pickle.dump(recording, stream)


def _receive_recording(connection: socket.socket) -> TimedRecording | None:
    connection.setblocking(True)
    with connection, connection.makefile("rb") as stream:
        try:
            recording: TimedRecording = pickle.load(stream)
        except (EOFError, OSError, pickle.UnpicklingError):
            return None
    return recording
