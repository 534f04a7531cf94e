"""The program that a client starts as its agent: `agent_shim.py SOCKET FAKE [ARGUMENT...]`.

It copies no traffic. It passes its stdin and stdout descriptors to the harness over the socket, so
that write boundaries, backpressure and EOF are those of the client's real pipes. It keeps running
to write to stderr and to exit on command. It runs without site-packages, and imports `_signal` and
`_socket` because their wrappers would double its start-up time.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import struct
import sys

LOG, EXIT, DONE = b"L", b"X", b"."
"""A command is a letter, a number and a newline. After `LOG`, that many bytes follow."""

_ACP_ARGUMENTS = {"acp", "--acp", "--experimental-acp", "--stdio"}


def main(address: str, fake: str, *arguments: str) -> int:
    """Return the exit status. Subcommands such as `agent --version` are delegated to `fake`."""
    if arguments and _ACP_ARGUMENTS.isdisjoint(arguments):
        os.execv(fake, [fake, *arguments])
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)  # Ctrl-C is for the client.
    harness = _socket.socket(_socket.AF_UNIX)
    harness.connect(address)
    harness.sendmsg([DONE], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("2i", 0, 1))])
    os.close(0)
    os.close(1)
    with open(harness.fileno(), "rb", closefd=False) as commands:
        while (command := commands.readline()).startswith(LOG):
            _write_stderr(commands.read(int(command[1:])))
            harness.sendall(DONE)
    status = int(command[1:] or 0)
    if status < 0:
        os.kill(os.getpid(), -status)
    return status


def _write_stderr(data: bytes) -> None:
    from contextlib import suppress
    from select import select

    with suppress(OSError):
        while data:
            select([], [2], [])
            with suppress(BlockingIOError):
                data = data[os.write(2, data) :]


if __name__ == "__main__":
    try:
        os._exit(main(*sys.argv[1:]))
    except OSError:  # The run is over.
        os._exit(1)
