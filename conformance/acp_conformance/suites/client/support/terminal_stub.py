"""The program that runs in a client's terminal: `terminal_stub.py SOCKET [ARGUMENT...]`.

It reports how it was started, and then executes one instruction per line: a string to print, or a
status to exit with. It exits when the socket closes, and runs without site-packages.
"""

import json
import os
import socket
import sys

TEST_VARIABLE = "ACP_CHECK_WORD"


def main(address: str, *arguments: str) -> int:
    """Return the exit status."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        start_info = {"args": arguments, "env": os.environ.get(TEST_VARIABLE), "cwd": os.getcwd()}
        connection.sendall(json.dumps(start_info).encode() + b"\n")
        for instruction in map(json.loads, connection.makefile("rb")):
            if isinstance(instruction, int):
                return instruction
            os.write(1, instruction.encode())
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
